"""Ways in which Airflow's templating and mapping could give a green task with the wrong rows."""

from datetime import date, datetime, timezone
from types import MappingProxyType

import pendulum
import pytest
from airflow.sdk import DAG, task, task_group
from airflow.timetables.interval import CronDataIntervalTimetable

from airflow_resilience.checks import SqlCheck
from airflow_resilience.errors import ConfigError
from airflow_resilience.operators.postgres import PostgresPartitionSwapOperator, PostgresUpsertOperator
from airflow_resilience.partitions import Interval
from airflow_resilience.sources import HttpSource, SqlSource, TableSource

TARGET = {"conn_id": "warehouse", "table": "items"}
UPSERT = {**TARGET, "key": ["id"]}
NEW_YEAR = datetime(2026, 1, 1, tzinfo=timezone.utc)


@pytest.fixture
def items(db):
    db.execute("CREATE TABLE items (id int PRIMARY KEY, name text, day date, at timestamptz)")
    return lambda: dict(db.rows("SELECT id, name FROM items"))


def upsert(task_id, **options):
    return PostgresUpsertOperator(task_id=task_id, **{**UPSERT, **options})


def returning(value, task_id):
    return task(lambda: value, task_id=task_id)()


def refusals(run):
    """The option that each failed task names. None of them was tried again."""
    assert all(isinstance(error, ConfigError) for error in run.errors.values()), run.errors
    assert {run.tries.get(name, run.tries.get((name, 0))) for name in run.errors} == {1}
    return {name: error.config_key for name, error in run.errors.items()}


def test_only_sql_is_read_from_a_file(items, api, run_dag, tmp_path):
    (tmp_path / "dump.sql").write_text("SELECT count(*) = {{ 1 }} FROM staging")
    api.on("/dump.sql", lambda request: [{"id": 1, "name": request.query["file"]}])
    with DAG("files", template_searchpath=[str(tmp_path)], default_args={"retries": 1}) as dag:
        upsert("http", source=HttpSource("api", "dump.sql", params={"file": "dump.sql"}))
        upsert("constant", source=[{"id": 2}], constants={"name": "dump.sql"}, checks=[SqlCheck("dump.sql")])
        upsert("absent", source=SqlSource("absent.sql"))
    run = run_dag(dag)
    assert (refusals(run), items()) == ({"absent": "sql"}, {1: "dump.sql", 2: "dump.sql"})


def test_plain_text_stays_as_it_is_and_any_mapping_is_rendered(items, run_dag):
    with DAG("native", render_template_as_native_obj=True) as dag:
        upsert("number", source=[{"id": 1}], constants={"name": "1.10"})
        upsert("line", source=[{"id": 2}], constants={"name": "line\n"})
        upsert("frozen", source=[{"id": 3}], constants=MappingProxyType({"name": "{{ ds }}"}))
    assert run_dag(dag, logical_date=NEW_YEAR).errors == {}
    assert items() == {1: "1.10", 2: "line\n", 3: "2026-01-01"}


def test_an_xcom_that_is_absent_does_not_become_a_default(items, run_dag):
    with DAG("nothing", default_args={"retries": 1}) as dag:
        nothing = returning(None, "nothing")
        upsert("other_database", source=SqlSource("SELECT 1 AS id", conn_id=nothing))
        upsert("null_filter", source=TableSource("items", {"name": nothing}))
        upsert("null_in_list", source=TableSource("items", {"name": ["a", nothing]}))
        upsert("unchecked", source=[{"id": 1}], checks=nothing)
        PostgresPartitionSwapOperator(
            task_id="run_interval", source=[], partition={"at": Interval(nothing, nothing)}, **TARGET
        )
        upsert("a_value", source=SqlSource("SELECT 2 AS id, %s::text AS name", [nothing]))
    assert refusals(run_dag(dag)) == {
        "other_database": "conn_id",
        "null_filter": "where",
        "null_in_list": "where",
        "unchecked": "checks",
        "run_interval": "start",
    }
    assert items() == {2: None}


def test_a_template_that_nothing_renders_is_refused(items, run_dag):
    def by_run(_):
        return TableSource("items", {"name": "{{ run_id }}"})

    with DAG("unrendered", default_args={"retries": 1}) as dag:
        upsert("called", source=by_run)
        mapped = PostgresUpsertOperator.partial(task_id="mapped", **UPSERT)
        mapped.expand(source=returning([1], "one").map(by_run))
        upsert("update", source=[{"id": 1}], update={"name": "'{{ ds }}'"})
        upsert("columns", source=[{"id": 1}], columns={"id": "id", "name": "'{{ ds }}'"})
        upsert("array", source=lambda _: SqlSource("SELECT 2 AS id, '{{a,b}}'::text[]::text AS name"))
    run = run_dag(dag, logical_date=NEW_YEAR)
    assert refusals(run) == {"called": "source", "mapped": "source", "update": "update", "columns": "columns"}
    assert items() == {2: "{{a,b}}"}


def test_xcom_data_inside_a_source_is_never_rendered(items, run_dag):
    def named(number, name):
        return SqlSource(f"SELECT {number} AS id, %s::text AS name", [name])

    trap = "{{ 7*7 }}"
    with DAG("data") as dag:
        names = returning([trap], "names")
        upsert("direct", source=named(1, returning(trap, "name")))
        mapped = PostgresUpsertOperator.partial(task_id="mapped", **UPSERT)
        mapped.expand(source=names.map(lambda name: named(2, name)))
        task_group(group_id="group")(lambda name: upsert("load", source=named(3, name))).expand(name=names)
    assert run_dag(dag).errors == {}
    assert items() == dict.fromkeys((1, 2, 3), trap)


def test_each_mapped_task_gets_the_shared_xcom_and_its_own_partition(db, items, run_dag):
    db.execute("CREATE TABLE copies (id int, name text); CREATE TABLE picked (LIKE items INCLUDING ALL)")
    db.execute("INSERT INTO items (id) SELECT generate_series(1, 5)")
    with DAG("mapped") as dag:
        PostgresPartitionSwapOperator.partial(
            task_id="swap",
            conn_id="warehouse",
            table="copies",
            source=returning([{"id": 7}], "rows"),
            marker_table="marks",
        ).expand(partition=[{"name": "{{ ds }}"}, {"name": "b"}])
        ids = task(lambda n: n * 2, task_id="double").expand(n=[1, 2])
        upsert("pick", table="picked", source=TableSource("items", {"id": ids}))
    run = run_dag(dag, logical_date=NEW_YEAR)
    assert run.errors == {}
    assert db.rows("SELECT * FROM copies ORDER BY name") == [(7, "2026-01-01"), (7, "b")]
    assert db.rows("SELECT map_index FROM marks ORDER BY 1") == [(0,), (1,)]
    assert [run.xcom(("swap", index))["inserted"] for index in (0, 1)] == [1, 1]
    assert db.rows("SELECT id FROM picked ORDER BY id") == [(2,), (4,)]


def test_a_run_in_another_zone_swaps_its_own_day_of_23_hours(db, items, run_dag):
    """Berlin's 29 March 2026 begins on the 28th in UTC, and the server is in a third zone."""
    db.execute(f"""
        ALTER DATABASE {db.name} SET TimeZone = 'America/Los_Angeles';
        CREATE TABLE by_run (LIKE items); CREATE TABLE by_day (LIKE items); CREATE TABLE dates (LIKE items);
        INSERT INTO items (id, at)
        SELECT n, timestamptz '2026-03-28 23:00Z' + n * interval '1h' FROM generate_series(-2, 25) n""")
    day = Interval.day("{{ data_interval_start }}", tz="Europe/Berlin")
    daily = CronDataIntervalTimetable("@daily", "Europe/Berlin")
    with DAG("berlin", schedule=daily, start_date=pendulum.datetime(2026, 1, 1, tz="Europe/Berlin")) as dag:
        for name, table, source, partition in [
            ("by_run", "by_run", TableSource("items", {"at": Interval()}), {"at": Interval()}),
            ("by_day", "by_day", TableSource("items", {"at": day}), {"at": day}),
            ("dates", "dates", [{"id": 1, "day": "2026-03-29"}], {"day": day}),
            ("not_midnight", "dates", [{"id": 2, "day": "2026-03-28"}], {"day": Interval()}),
        ]:
            PostgresPartitionSwapOperator(
                task_id=name, conn_id="warehouse", table=table, source=source, partition=partition
            )
    run = run_dag(dag, logical_date=pendulum.datetime(2026, 3, 30, 12, tz="UTC"))
    assert refusals(run) == {"not_midnight": "partition"}
    for table in ("by_run", "by_day"):
        assert db.rows(f"SELECT id FROM {table} ORDER BY id") == [(n,) for n in range(23)]
    assert db.rows("SELECT id, day FROM dates") == [(1, date(2026, 3, 29))]
