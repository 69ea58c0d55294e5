"""What only ``strategy="exchange"`` does."""

from functools import partial

import pytest

from airflow_resilience.checks import NotNull
from airflow_resilience.errors import ConfigError, ValidationError
from airflow_resilience.partitions import Interval

DAY = {"day": "2026-01-01"}
NEW = [{"id": 3, "note": "new"}]
BEFORE = [(1, 1, "old"), (1, 2, "old"), (2, 1, "next")]
AFTER = [(1, 3, "new"), (2, 1, "next")]
NOTHING = "CREATE FUNCTION nothing() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';"
BOTH_PATHS = pytest.mark.parametrize("checks", [[], [NotNull("id")]], ids=["copied", "staged"])


@pytest.fixture
def exchange(hook, facts):
    return partial(hook.swap_partition, "facts", strategy="exchange")


@BOTH_PATHS
def test_the_new_partition_is_whole_analyzed_and_has_no_dead_rows(db, exchange, facts, checks):
    db.execute("""
        CREATE TABLE notes (note text PRIMARY KEY); INSERT INTO notes VALUES ('old'), ('next'), ('new');
        ALTER TABLE facts ADD FOREIGN KEY (note) REFERENCES notes, ADD CHECK (id > 0),
            ADD UNIQUE (day, note, id);
        CREATE INDEX ON facts (lower(note) DESC) WHERE id > 1; CREATE VIEW everything AS TABLE facts;
        COMMENT ON TABLE facts_1 IS 'it''s ours'; GRANT SELECT ON facts_1 TO PUBLIC;
        ALTER TABLE facts_1 SET (fillfactor = 70, toast.autovacuum_enabled = false);
        ALTER DEFAULT PRIVILEGES GRANT DELETE ON TABLES TO PUBLIC""")
    shape = """
        SELECT obj_description(c.oid, 'pg_class'), relacl::text, reloptions, relpersistence,
            (SELECT reloptions FROM pg_class WHERE oid = c.reltoastrelid),
            ARRAY(SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = c.oid ORDER BY 1),
            ARRAY(SELECT split_part(indexdef, ' ON ', 2) FROM pg_indexes WHERE tablename = relname ORDER BY 1)
        FROM pg_class c WHERE relname = 'facts_1'"""
    before = db.rows(shape)
    exchange(NEW, DAY, checks=checks)
    assert (facts(), db.rows(shape)) == (AFTER, before)
    assert db.rows("SELECT ctid::text FROM facts_1") == [("(0,1)",)]
    assert db.value("SELECT count(*) FROM pg_stats WHERE tablename = 'facts_1'") == 3
    assert db.value("SELECT count(*) FROM everything") == 2
    with pytest.raises(ValidationError, match="row 1, column 'note' - violates foreign key"):
        exchange([{"id": 4, "note": "unknown"}], DAY, checks=checks)


@BOTH_PATHS
def test_an_older_snapshot_never_finds_the_partition_empty(db, exchange, checks):
    with db.connect() as reader:
        reader.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        exchange(NEW, DAY, checks=checks)
        assert reader.execute("SELECT id FROM facts WHERE day = '2026-01-01'").fetchall() == [(3,)]


@pytest.mark.parametrize(
    ("setup", "reason"),
    [
        ("CREATE PUBLICATION p FOR TABLE facts", "publication p"),
        ("CREATE PUBLICATION p FOR TABLE facts_1", "publication p"),
        ("CREATE PUBLICATION p FOR ALL TABLES", "publication p"),
        (f"{NOTHING} CREATE TRIGGER x AFTER INSERT ON facts FOR EACH ROW EXECUTE FUNCTION nothing()",
         "trigger x"),
        (f"{NOTHING} CREATE TRIGGER x AFTER INSERT ON facts_1 FOR EACH ROW EXECUTE FUNCTION nothing()",
         "trigger x"),
        ("CREATE RULE x AS ON INSERT TO facts DO ALSO NOTIFY loaded", "rule x"),
        ("CREATE VIEW v AS TABLE facts_1", "view v"),
        ("ALTER TABLE facts_1 ENABLE ROW LEVEL SECURITY", "row security"),
        ("ALTER TABLE facts_1 REPLICA IDENTITY FULL", "replica identity"),
        ("CREATE INDEX own ON facts_1 (note)", "index own"),
        ("ALTER TABLE facts_1 ADD CONSTRAINT own CHECK (id > 0)", "constraint own"),
        ("ALTER TABLE facts_1 ALTER note SET NOT NULL", "NOT NULL on note"),
        ("GRANT SELECT (id) ON facts_1 TO PUBLIC", "column grants"),
    ],
)  # fmt: skip
def test_refused_before_reading_where_it_would_lose_something(db, exchange, facts, setup, reason):
    db.execute(setup)
    rows = iter(NEW)
    with pytest.raises(ConfigError, match=f"cannot swap public.facts: .*{reason}.*Use strategy='replace'"):
        exchange(rows, DAY)
    assert (facts(), list(rows)) == (BEFORE, NEW)


def test_refused_for_what_appears_while_the_source_is_read(db, exchange, facts, tables):
    def rows():
        db.execute("CREATE INDEX own ON facts_1 (note)")
        yield from NEW

    with pytest.raises(ConfigError, match="index own"):
        exchange(rows(), DAY)
    assert (facts(), tables()) == (BEFORE, ["facts_1", "facts_2"])


@pytest.mark.parametrize("partition", [{}, {**DAY, "id": 3}, {"day": Interval("2026-01-01", "2026-01-03")}])
def test_refused_unless_the_bounds_are_one_partition(exchange, facts, tables, partition):
    with pytest.raises(ConfigError, match="not exactly one of its partitions"):
        exchange([{**NEW[0], **DAY}], partition)
    assert (facts(), tables()) == (BEFORE, ["facts_1", "facts_2"])


def test_refused_for_a_plain_table(hook, facts):
    with pytest.raises(ConfigError, match="not partitioned"):
        hook.swap_partition("facts_1", NEW, DAY, strategy="exchange")


def test_it_needs_ownership_and_keeps_the_owner(db, role, facts):
    owner = f"{role.name}_owner"
    db.execute(f"""
        CREATE ROLE {owner}; GRANT CREATE ON SCHEMA public TO {owner}; GRANT ALL ON facts TO {role.name};
        ALTER TABLE facts OWNER TO {owner}; ALTER TABLE facts_1 OWNER TO {owner}""")
    with pytest.raises(ConfigError, match="does not own it"):
        role.hook.swap_partition("facts", NEW, DAY, strategy="exchange")
    db.execute(f"GRANT {owner} TO {role.name}")
    role.hook.swap_partition("facts", NEW, DAY, strategy="exchange")
    assert facts() == AFTER
    assert db.value("SELECT tableowner FROM pg_tables WHERE tablename = 'facts_1'") == owner


def test_old_orphaned_builds_are_cleared_away(db, exchange, tables):
    now = db.value("SELECT extract(epoch FROM now())::bigint")
    stamps = {
        "a": f"{now - 7200} built",
        "b": f"{now - 7200} created",
        "busy": "1 created",
        "recent": f"{now} built",
    }
    for name, stamp in stamps.items():
        build = f"_resilience_build_v1_{name}"
        db.execute(f"CREATE TABLE {build} (); COMMENT ON TABLE {build} IS '{stamp}'")
    with db.connect() as builder:
        builder.execute("LOCK TABLE _resilience_build_v1_busy")
        exchange(NEW, DAY)
    assert tables() == ["_resilience_build_v1_busy", "_resilience_build_v1_recent", "facts_1", "facts_2"]


@pytest.mark.parametrize("delivered", [False, True])
@pytest.mark.parametrize("transaction", range(1, 5), ids=["create", "build", "attach", "tidy"])
def test_each_commit_may_be_lost(postgres_proxy, exchange, facts, tables, transaction, delivered):
    postgres_proxy.cut(delivered=delivered, skip=transaction)
    assert exchange(iter(NEW), DAY).inserted == 1
    assert (postgres_proxy.cuts, facts(), tables()) == (1, AFTER, ["facts_1", "facts_2"])
