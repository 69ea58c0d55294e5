"""What the stock hook documents, against it and against ours; then where ours differs on purpose."""

import pickle
import traceback
from types import SimpleNamespace

import pytest
import sqlalchemy
from airflow.providers.postgres.hooks import postgres as stock
from airflow.providers.postgres.hooks.postgres import PostgresHook

from airflow_resilience._airflow.compat import AirflowNotFoundException, Connection
from airflow_resilience.demo._postgres import free_port
from airflow_resilience.errors import CircuitOpenError, ConfigError, StorageError
from airflow_resilience.hooks.postgres import ResilientPostgresHook
from airflow_resilience.policy import Policy

driver = __import__("psycopg" if stock.USE_PSYCOPG3 else "psycopg2")


@pytest.fixture(params=[PostgresHook, ResilientPostgresHook])
def kind(request):
    return request.param


@pytest.fixture
def connect(db, add_connection):
    """Define ``warehouse`` anew, straight to the server, with these extras."""
    db.execute("CREATE TABLE pets (id int PRIMARY KEY, name text); INSERT INTO pets VALUES (1, 'Rex')")

    def define(conn_id="warehouse", password=db.server.password, port=db.server.port, **extra):
        fields = {"host": "127.0.0.1", "port": port, "login": "postgres", "schema": db.name}
        return add_connection(conn_id, conn_type="postgres", password=password, extra=extra, **fields)

    define()
    return define


def pets(db):
    return db.rows("SELECT * FROM pets ORDER BY id")


def test_ways_to_name_the_connection(kind, connect, db):
    connect("postgres_default")
    given = Connection(
        conn_id="unlisted",
        host="127.0.0.1",
        port=db.server.port,
        login="postgres",
        password=db.server.password,
    )
    hooks = [kind(), kind("warehouse"), kind(postgres_conn_id="warehouse")]
    hooks += [kind("warehouse", database="postgres"), kind(connection=given)]
    names = [hook.get_first("SELECT current_database()")[0] for hook in hooks]
    assert names == [db.name] * 3 + ["postgres"] * 2


def test_reading(kind, connect, db):
    hook = kind("warehouse")
    assert hook.get_records("SELECT * FROM pets WHERE name = %(name)s", {"name": "Rex"}) == [(1, "Rex")]
    assert [column[0] for column in hook.last_description] == ["id", "name"]
    assert hook.get_first("SELECT * FROM pets WHERE id = %s", [2]) is None
    assert hook.get_df("SELECT * FROM pets").to_dict("records") == [{"id": 1, "name": "Rex"}]
    assert hook.get_table_primary_key("pets") == ["id"]
    assert hook.get_uri().endswith(db.uri.partition("://")[2])
    assert hook.test_connection() == (True, "Connection successfully tested")


def test_run_is_one_transaction_unless_autocommit(kind, connect, db):
    hook, statements = kind("warehouse"), ["INSERT INTO pets VALUES (2, 'Tom')", "SELECT 1 / 0"]
    with pytest.raises(driver.errors.DivisionByZero):
        hook.run(statements)
    assert pets(db) == [(1, "Rex")]
    with pytest.raises(driver.errors.DivisionByZero):
        hook.run(statements, autocommit=True)
    assert pets(db) == [(1, "Rex"), (2, "Tom")]
    both = hook.run(
        "SELECT 1; SELECT 2", handler=lambda c: c.fetchone(), split_statements=True, return_last=False
    )
    assert both == [(1,), (2,)]


def test_insert_rows_and_replace(kind, connect, db):
    hook = kind("warehouse")
    hook.insert_rows("pets", [(2, "Tom"), (3, None)], target_fields=["id", "name"], commit_every=1)
    hook.insert_rows("pets", [(1, "Max")], target_fields=["id", "name"], replace=True, replace_index="id")
    assert pets(db) == [(1, "Max"), (2, "Tom"), (3, None)]


@pytest.mark.skipif(not hasattr(PostgresHook, "upsert_rows"), reason="older providers have no such method")
def test_upsert_rows(kind, connect, db):
    rows = [(1, "Max"), (2, "Tom")]
    kind("warehouse").upsert_rows("pets", rows, target_fields=["id", "name"], conflict_fields=["id"])
    assert pets(db) == rows


def test_the_servers_notices_are_logged_on_request(kind, connect, monkeypatch):
    hook, logged = kind("warehouse", enable_log_db_messages=True), []
    monkeypatch.setattr(hook, "_log", SimpleNamespace(info=lambda *line: logged.append(line), debug=print))
    hook.run("DO $$ BEGIN RAISE NOTICE 'hel%', 'lo'; END $$")
    assert "hello" in str(logged)


def test_bulk_files(kind, connect, db, tmp_path):
    hook, path = kind("warehouse"), tmp_path / "pets.tsv"
    hook.bulk_dump("pets", str(path))
    assert path.read_text() == "1\tRex\n"
    path.write_text("2\tTom\n")
    hook.bulk_load("pets", str(path))
    hook.copy_expert("COPY pets TO STDOUT CSV", str(path))
    assert path.read_text() == "1,Rex\n2,Tom\n"


def test_extras_and_options(kind, connect):
    connect(cursor="namedtuplecursor", application_name="mine", keepalives_idle=77)
    hook = kind("warehouse", options="-c work_mem=5MB")
    row = hook.get_first("SELECT current_setting('application_name') app, current_setting('work_mem') mem")
    assert (row.app, row.mem) == ("mine", "5MB")
    with hook.get_conn() as connection:
        assert (type(connection), connection) == (type(PostgresHook("warehouse").get_conn()), hook.conn)
        assert not connection.autocommit


def test_error_classes(kind, connect):
    with pytest.raises(AirflowNotFoundException):
        kind("undefined").get_conn()
    with pytest.raises(driver.errors.UniqueViolation):
        kind("warehouse").run("INSERT INTO pets VALUES (1, 'again')")
    for fields in ({"password": "not-the-password"}, {"port": free_port()}):
        connect(**fields)
        with pytest.raises(driver.OperationalError):
            kind("warehouse").get_conn()
        with pytest.raises(sqlalchemy.exc.OperationalError):
            kind("warehouse").get_sqlalchemy_engine().connect()
        assert kind("warehouse").test_connection()[0] is False
    connect("typo", no_such_option=1)
    with pytest.raises(driver.ProgrammingError):
        kind("typo").get_conn()


@pytest.mark.parametrize(
    "read", [lambda hook: hook.get_first("SELECT 7")[0], lambda hook: hook.get_df("SELECT 7").iloc[0, 0]]
)
def test_ours_retries_connecting(read, postgres_proxy, hook, events):
    postgres_proxy.refuse(2)
    assert read(hook) == 7
    assert len(events.named("retry")) == 2


def test_ours_never_repeats_an_inherited_write(connect, postgres_proxy, hook, db):
    postgres_proxy.cut(delivered=True)
    with pytest.raises(driver.OperationalError):
        hook.run("INSERT INTO pets SELECT max(id) + 1, 'new' FROM pets")
    assert (pets(db), postgres_proxy.connections) == ([(1, "Rex"), (2, "new")], 1)


def test_our_failures_to_connect_are_typed_and_pickle(connect):
    hook = ResilientPostgresHook(connect("gone", port=free_port()))
    wrong = ResilientPostgresHook(connect("wrong", password="not-the-password"))
    for each, error in ((hook, StorageError), (hook, CircuitOpenError), (wrong, ConfigError)):
        with pytest.raises(error) as raised:
            each.get_conn()
        copy = pickle.loads(pickle.dumps(raised.value))
        assert isinstance(copy, driver.OperationalError)
        assert (copy.to_dict(), copy.retryable) == (raised.value.to_dict(), error is not ConfigError)
        assert each.connection.password not in "".join(traceback.format_exception(raised.value))


def test_our_timeouts_yield_to_the_connections_own(connect):
    connect(keepalives_idle=77)
    hook = ResilientPostgresHook("warehouse", policy=Policy(connect_timeout=4))
    with hook.get_conn() as inherited:
        theirs = inherited.info.get_parameters() if stock.USE_PSYCOPG3 else inherited.get_dsn_parameters()
    for parameters in (theirs, hook.run_transaction(lambda ours: ours.info.get_parameters())):
        assert (parameters["connect_timeout"], parameters["keepalives_idle"]) == ("4", "77")


def test_an_unknown_extra_is_refused_by_transactions_too(connect):
    with pytest.raises(ConfigError, match="Did you mean 'sslmode'"):
        ResilientPostgresHook(connect(sslmod="require")).run_transaction(lambda _: None)
    hook = ResilientPostgresHook(connect(prepare_threshold=None, sqlalchemy_query={}))
    assert hook.run_transaction(lambda ours: ours.execute("SELECT 1").fetchone()) == (1,)


def test_transactions_go_where_the_inherited_methods_go(connect, db):
    connect(cursor="dictcursor", application_name="mine", iam=True, password="unused")

    class WithTokens(ResilientPostgresHook):
        def get_iam_token(self, conn):
            return conn.login, db.server.password, conn.port

    hook = WithTokens("warehouse", database="postgres", options="-c work_mem=5MB")
    sql = "SELECT current_database() a, current_setting('application_name') b, current_setting('work_mem') c"
    assert hook.run_transaction(lambda ours: ours.execute(sql).fetchone()) == ("postgres", "mine", "5MB")
    assert dict(hook.get_first(sql)) == {"a": "postgres", "b": "mine", "c": "5MB"}
