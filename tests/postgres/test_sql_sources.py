"""SQL sources give every row, with every value as it is, inside the server and from another."""

from datetime import date, datetime, timedelta
from decimal import Decimal

import pytest

from airflow_resilience.errors import ConfigError, StorageError, ValidationError
from airflow_resilience.hooks.postgres import ResilientPostgresHook
from airflow_resilience.partitions import Interval
from airflow_resilience.sources import SqlSource, TableSource
from tests.support.postgres_fixtures import Database

AWKWARD = r"""
    CREATE TYPE mood AS ENUM ('ok', 'not ok');
    CREATE TABLE awkward (
        id int PRIMARY KEY, words text, amount numeric, ratio float8, small float4, day date, at timestamptz,
        naive timestamp, clock time, span interval, doc jsonb, raw json, bytes bytea, tags text[],
        days date[], mood mood, uid uuid, address inet, flag bool, during int4range
    )"""
ORDINARY = r"""
    INSERT INTO awkward VALUES
    (1, E'tab\t line\n\r \\N \\b \b\f\013 ação', 1.10, 0.1::float8 + 0.2, 0.1, '2026-02-01',
     '2026-02-01 03:04:05.000006+00', '2026-02-01 03:04', '03:04', '1 day 02:00', '{"n": 1.10}',
     '[1]', '\x005c0a', '{"a,b",NULL,"NULL",""}', '{2026-02-01}', 'not ok', gen_random_uuid(), '10.0.0.1/8',
     true, '[1,5)'),
    (2, '', 123456789012345678901234567890.123456789, 'infinity', 1e-30, 'infinity', '-infinity',
     '0044-03-15 BC', '24:00', '1 mon -1 day', '{"n": 0.12345678901234567890123}', NULL, '', '{}',
     '{infinity}', NULL, NULL, NULL, false, 'empty');
    INSERT INTO awkward (id, span) VALUES (3, NULL), (4, '36 hours'), (5, '-1 day -02:00')"""
# Python has one None and one str, so these survive only where no transform looks at the rows.
BEYOND_PYTHON = r"""
    INSERT INTO awkward (id, doc, raw, tags, ratio) VALUES
    (6, 'null', '{"a":  1, "a": 2}', '[2:3]={a,b}', 'NaN'), (7, '"123"', '"text"', NULL, '-0'),
    (8, '42', 'true', NULL, NULL)"""


@pytest.fixture
def other(db, postgres_admin, add_connection):
    """A second database, set to print values in ways that the first would misread."""
    name = f"{db.name}_other"
    postgres_admin.execute(f"CREATE DATABASE {name}")
    database = Database(db.server, name)
    for setting in ("DateStyle = 'SQL, DMY'", "IntervalStyle = sql_standard", "extra_float_digits = -5"):
        database.execute(f"ALTER DATABASE {name} SET {setting}")
    database.execute(f"ALTER DATABASE {name} SET TimeZone = 'Asia/Kolkata'")
    add_connection("other", database.uri)
    yield database
    database.connection.close()
    postgres_admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def staging(db):
    db.execute("""
        CREATE TABLE "Staging %" (id int, "100%" text, day date, load_id text);
        INSERT INTO "Staging %" VALUES
            (1, 'a', '2026-01-01', 'run''1'), (2, NULL, '2026-01-02', 'run''1'),
            (3, 'c', '2026-01-03', 'run2');
        CREATE TABLE target (id int PRIMARY KEY, "100%" text, day date)""")
    return '"Staging %"'


@pytest.mark.parametrize("transform", [None, dict])
def test_no_value_changes_between_servers(transform, db, other, hook):
    for each in (db, other):
        each.execute(AWKWARD)
    other.execute(ORDINARY if transform else f"{ORDINARY}; {BEYOND_PYTHON}")
    hook.upsert("awkward", TableSource("awkward", conn_id="other"), key=["id"], transform=transform)
    everything = "SELECT awkward::text FROM awkward ORDER BY id"
    assert db.rows(everything) == other.rows(everything)


def test_alone_it_gives_python_values_or_exact_text(other):
    other.execute(f"{AWKWARD}; {ORDINARY}")
    first, second = SqlSource("SELECT day, span, doc FROM awkward WHERE id < %s ORDER BY id", [3], "other")
    assert first == {"day": date(2026, 2, 1), "span": timedelta(hours=26), "doc": {"n": Decimal("1.10")}}
    assert (second["day"], second["span"]) == ("infinity", "1 mon -1 days")


@pytest.mark.parametrize("conn_id", [None, "warehouse"])
def test_on_the_same_connection_rows_never_leave_the_server(conn_id, db, postgres_proxy, hook):
    db.execute("CREATE TABLE target (id int PRIMARY KEY, word text)")
    sent = []
    postgres_proxy.on_request = sent.append
    source = SqlSource(
        "SELECT n AS id, md5(n::text) AS word FROM generate_series(1, %(n)s) n", {"n": 5000}, conn_id
    )
    assert hook.upsert("target", source, key=["id"]).inserted == 5000
    assert db.value("SELECT count(*) FROM target WHERE word = md5(id::text)") == 5000
    assert db.value("SELECT md5('1')").encode() not in b"".join(sent)
    assert len(b"".join(sent)) < 5000 * 32


@pytest.mark.parametrize(
    ("where", "ids"),
    [
        (None, [1, 2, 3]),
        ({"load_id": "run'1"}, [1, 2]),
        ({"load_id": "run'1", "100%": None}, [2]),
        ({"day": "2026-01-03"}, [3]),
        ({"day": ["2026-01-01", "2026-01-03"]}, [1, 3]),
        ({"100%": ["a", None]}, [1, 2]),
        ({"id": []}, []),
        ({"id": range(2, 9)}, [2, 3]),
        ({"day": [date(2026, 1, 1), "2026-01-02T00:00:00Z"]}, [1, 2]),
        ({"day": Interval("2026-01-01", "2026-01-03")}, [1, 2]),
        ({"day": Interval.day("2026-01-02", tz="America/Sao_Paulo")}, [2]),
    ],
)
def test_where(where, ids, staging):
    assert sorted(row["id"] for row in TableSource(staging, where, conn_id="warehouse")) == ids


@pytest.mark.parametrize(
    "day", ["02/01/2026", "2026-01-01 23:00:00+00:00", datetime(2026, 1, 2, 3), ["2026-01-01", "today"]]
)
def test_a_date_that_the_server_would_guess_at_or_cut_is_refused(day, staging):
    with pytest.raises(ConfigError, match=r"In where, .* for 'day'"):
        list(TableSource(staging, {"day": day}, conn_id="warehouse"))


def test_a_named_connection_means_its_own_database_wherever_the_hook_points(db, other):
    for each, name in ((db, "named"), (other, "the hook's")):
        each.execute("CREATE TABLE origin (name text); CREATE TABLE target (name text PRIMARY KEY)")
        each.execute("INSERT INTO origin VALUES (%s)", [name])
    hook = ResilientPostgresHook("warehouse", database=other.name)
    hook.upsert("target", TableSource("origin", conn_id="warehouse"), key="name")
    assert other.rows("TABLE target") == [("named",)]
    hook.swap_partition("target", TableSource("origin"), {})
    assert other.rows("TABLE target") == [("the hook's",)]


@pytest.mark.parametrize("conn_id", [None, "alias"])
def test_the_column_that_picks_a_load_need_not_be_in_the_target(conn_id, db, hook, staging, add_connection):
    add_connection("alias", db.uri)
    hook.upsert("target", TableSource(staging, where={"load_id": "run2"}, conn_id=conn_id), key=["id"])
    assert db.rows("TABLE target") == [(3, "c", date(2026, 1, 3))]
    with pytest.raises((ValidationError, ConfigError), match="load_id"):
        hook.upsert("target", TableSource(staging, conn_id=conn_id), key=["id"])
    hook.upsert("target", TableSource(staging, columns=["id"], conn_id=conn_id), key=["id"])
    assert db.rows('SELECT id, "100%" FROM target ORDER BY id') == [(1, None), (2, None), (3, "c")]


def test_a_transform_in_a_joined_transaction_reads_its_rows_and_leaves_its_settings(db, hook, staging):
    def work(connection):
        connection.execute(f"INSERT INTO {staging} VALUES (9); SET LOCAL IntervalStyle = iso_8601")
        source = SqlSource(f"SELECT id FROM {staging} WHERE id > 3")
        hook.upsert(
            "target", source, key=["id"], transform=lambda row: {"id": -row["id"]}, connection=connection
        )
        return connection.execute("SHOW IntervalStyle").fetchone()

    assert hook.run_transaction(work) == ("iso_8601",)
    assert db.rows("SELECT id FROM target") == [(-9,)]


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT ';%' AS a;",
        "SELECT ';%' AS a -- it's the end;",
        "/* ; */ WITH q AS (SELECT $x$;%$x$ AS a) SELECT * FROM q ; -- done\n",
        r"""SELECT right(E'\';%', 2) AS "a" """,
    ],
)
def test_sql_as_people_end_it(sql, db):
    assert list(SqlSource(sql, conn_id="warehouse")) == [{"a": ";%"}]


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        (SqlSource("SELECT 1; SELECT 2", conn_id="warehouse"), "exactly one query"),
        (SqlSource("-- nothing", conn_id="warehouse"), "exactly one query"),
        (SqlSource("SELECT 1 AS a, 2 AS a", conn_id="warehouse"), "more than one column named 'a'"),
        (SqlSource("SELECT %s", "1", conn_id="warehouse"), "list or a mapping"),
        (SqlSource("SELECT 1"), "needs a conn_id"),
        (TableSource("t; DROP TABLE t", conn_id="warehouse"), "a name as in SQL"),
        (TableSource("t", where="id = 1", conn_id="warehouse"), "use SqlSource"),
        (TableSource("t", columns="id", conn_id="warehouse"), "list of column names"),
        (TableSource("pg_class", {"relname": Interval()}, conn_id="warehouse"), "absent interval"),
        (TableSource("no_such_table", conn_id="warehouse"), "no_such_table"),
    ],
)
def test_bad_arguments(source, complaint, db):
    with pytest.raises(ConfigError, match=complaint):
        list(source)


@pytest.mark.parametrize("transform", [None, dict])
def test_a_read_that_dies_half_way_starts_over_and_is_never_short(transform, db, other, hook):
    db.execute("CREATE TABLE target (id int PRIMARY KEY, word text)")
    other.execute("""
        CREATE SEQUENCE deaths;
        CREATE FUNCTION fragile(n int, times int) RETURNS int LANGUAGE plpgsql AS $$ BEGIN
            IF n = 15000 THEN IF nextval('deaths') <= times THEN
                PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(30);
            END IF; END IF;
            RETURN n;
        END $$""")
    sql = "SELECT fragile(n, %s) AS id, md5(n::text) AS word FROM generate_series(1, 20000) n"
    with pytest.raises(StorageError, match="'other' is unavailable"):
        hook.upsert("target", SqlSource(sql, [3], "other"), key=["id"], transform=transform)
    assert db.value("SELECT count(*) FROM target") == 0

    result = hook.upsert("target", SqlSource(sql, [4], "other"), key=["id"], transform=transform)
    assert (result.read, result.duplicates) == (20000, 0)
    assert db.value("SELECT count(*) FROM target WHERE word = md5(id::text)") == 20000


def test_a_slow_consumer_holds_no_connection_and_a_replica_can_be_read(db, other):
    other.execute(f"ALTER DATABASE {other.name} SET default_transaction_read_only = on")
    rows = iter(SqlSource("SELECT generate_series(1, 3000) AS n", conn_id="other"))
    assert next(rows) == {"n": 1}
    db.wait_for("SELECT count(*) = 1 FROM pg_stat_activity WHERE datname = %s AND usename > ''", [other.name])
    assert [row["n"] for row in rows] == list(range(2, 3001))


def test_a_day_of_timestamps_is_midnight_to_midnight_in_its_zone(db):
    db.execute("""
        CREATE VIEW hours AS
        SELECT n, timestamptz '2026-01-01Z' + n * interval '1h' AS at FROM generate_series(0, 48) n""")
    source = TableSource(
        "hours", {"at": Interval.day("2026-01-01", tz="America/Sao_Paulo")}, conn_id="warehouse"
    )
    assert [row["n"] for row in source] == list(range(3, 27))
