"""A wrong argument, table or grant is named before the source is read."""

import hashlib

import pytest

from airflow_resilience.checks import RowCount
from airflow_resilience.errors import ConfigError, StorageError, ValidationError


@pytest.fixture(autouse=True)
def table(db):
    db.execute("""
        CREATE TABLE t (id int PRIMARY KEY, a varchar(3), twice int GENERATED ALWAYS AS (id * 2) STORED);
        INSERT INTO t VALUES (1, 'old'); CREATE VIEW v AS TABLE t""")


def stored(db):
    return db.rows("SELECT id, a FROM t ORDER BY id")


@pytest.mark.parametrize(
    ("option", "cases"),
    {
        "table": [
            ("absent", "absent does not exist"), ("nowhere.t", "does not exist"), ('"T"', "does not exist"),
            ("v", "not a table"), ("t; DROP TABLE t", "must be a name"), ("a.b.c", "must be a name"),
            ("", "must be a name"), ("t\0", "must be a name"), (None, "must be a name"),
            ("t" * 64, "63 bytes"),
        ],
        "key": [([], "at least one"), (["id", "id"], "different"), ("ID", "no column of public.t"),
            (None, "list")],
        "update": [(["b"], "no column"), (["twice"], "generated"), ({"a": ""}, "SQL"), (5, "list")],
        "version_column": [("b", "no column"), ("", "no column"), (["a"], "no column")],
        "touch": [("a", "timestamp or date"), ("b", "no column")],
        "transform": [("upper", "a function")],
        "columns": [([], "at least one"), (["id", "b"], "no column"), ({"id": "a["}, r"a\["),
            ({"id": 1}, "JMESPath")],
        "constants": [({"b": 1}, "no column"), ({"a": "long"}, "too long"), ({"id": "x"}, "invalid input"),
            ([1], "mapping")],
        "checks": [(RowCount(min=1), "a list"), (["id > 0"], "a list"),
            ([RowCount(max_drop=0.5)], "for swaps")],
        "quarantine": [("bad", "go together")],
        "max_rejects": [(5, "go together")],
        "marker_table": [("t", "cannot serve as marker_table"), ("a b", "must be a name"),
            ("nowhere.m", "does not exist")],
    }.items(),
    ids=lambda each: each if isinstance(each, str) else "",
)  # fmt: skip
def test_a_bad_option(db, hook, option, cases):
    rows = iter([{"id": 2}])
    for value, reason in cases:
        with pytest.raises(ConfigError, match=reason):
            hook.upsert(**{"table": "t", "rows": rows, "key": "id", option: value})
    assert (stored(db), list(rows)) == ([(1, "old")], [{"id": 2}])


def test_other_bad_arguments(db, hook):
    for arguments, reason in [
        *(
            ({"quarantine": "bad", "max_rejects": limit}, "max_rejects must be")
            for limit in (-1, 1.5, "5", True)
        ),
        *(({"rows": rows}, "rows must be") for rows in (None, "text", {"id": 1}, 5)),
        ({"quarantine": "t", "max_rejects": 1}, "cannot serve as quarantine"),
        ({"strategy": "truncate"}, "strategy must be"),
        ({"allow_empty": "False"}, "allow_empty must be"),
        ({"columns": ["id", "a"], "constants": {"a": "x"}}, "has a constant value too"),
    ]:
        with pytest.raises(ConfigError, match=reason):
            hook.swap_partition(**{"table": "t", "rows": [], "partition": {}, **arguments})
    assert stored(db) == [(1, "old")]


def test_rows_that_are_no_mappings(db, hook):
    with pytest.raises(ValidationError, match="row 1 - it is a tuple, not a mapping"):
        hook.upsert("t", [(2, "new")], key="id")


def test_plain_grants_suffice_and_each_missing_one_is_named(db, role):
    db.execute(f"REVOKE TEMP ON DATABASE {db.name} FROM PUBLIC; REVOKE CREATE ON SCHEMA public FROM PUBLIC")
    rows = [{"id": 1, "a": "new"}, {"id": 2, "a": "new"}]
    for grant in ("TEMP", "SELECT", "INSERT", "UPDATE"):
        with pytest.raises(ConfigError, match=f"needs the {grant} grant"):
            role.hook.upsert("t", rows, key="id")
        db.execute(f"GRANT {grant} ON {f'DATABASE {db.name}' if grant == 'TEMP' else 't'} TO {role.name}")
    role.hook.upsert("t", rows, key="id")
    with pytest.raises(ConfigError, match=r"needs the DELETE grant on public.t"):
        role.hook.swap_partition("t", [{"a": "x"}], {"id": 2})
    db.execute(f"GRANT DELETE ON t TO {role.name}")
    role.hook.swap_partition("t", [{"a": "x"}], {"id": 2})
    with pytest.raises(ValidationError, match="row 1, column 'id'"):
        role.hook.upsert("t", [{"id": "x"}], key="id")
    with pytest.raises(ConfigError, match="permission denied for schema public"):
        role.hook.upsert("t", rows, key="id", marker_table="marks")
    assert stored(db) == [(1, "new"), (2, "x")]


def test_a_sequence_that_cannot_be_advanced_is_logged(db, role, events):
    db.execute(f"CREATE TABLE s (id serial PRIMARY KEY); GRANT ALL ON s TO {role.name}")
    role.hook.upsert("s", [{"id": 5}], key="id")
    assert (db.rows("TABLE s"), events.named("sequence_not_advanced")[0]["sequence"]) == (
        [(5,)],
        "public.s_id_seq",
    )


def test_text_too_long_for_its_index(db, hook):
    db.execute("CREATE TABLE wide (id int PRIMARY KEY, a text UNIQUE)")
    noise = "".join(hashlib.sha256(bytes(n)).hexdigest() for n in range(100))
    with pytest.raises(ValidationError, match=r"row 2.*index row size"):
        hook.upsert("wide", [{"id": 1, "a": ""}, {"id": 2, "a": noise}], key="id")
    assert db.rows("TABLE wide") == []


def test_only_the_first_faults_are_shown_and_no_secret(db, hook):
    db.execute("CREATE TABLE users (id int PRIMARY KEY, password varchar(5), api_key uuid)")
    for fields in ({"password": "hunter2-x"}, {"api_key": "hunter2-x"}):
        with pytest.raises(ValidationError) as raised:
            hook.upsert("users", [{"id": n, **fields} for n in range(100)], key="id")
        assert [fault["row"] for fault in raised.value.details] == list(range(1, 11))
        assert "hunter2" not in f"{raised.value} {raised.value.details}"


def test_a_statement_timeout_is_no_bad_row(db, hook):
    db.execute(f"""
        CREATE TABLE slow (id int PRIMARY KEY CHECK (pg_sleep(60)::text = ''));
        ALTER DATABASE {db.name} SET statement_timeout = '2s'""")
    with pytest.raises(StorageError, match="statement timeout"):
        hook.upsert("slow", [{"id": 1}], key="id", quarantine="bad", max_rejects=1)
    assert db.rows("TABLE slow") == db.rows("TABLE bad") == []
