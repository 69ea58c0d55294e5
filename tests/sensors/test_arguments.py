"""What the sensors make of their arguments."""

from datetime import date, datetime, timezone

import pytest

from airflow_resilience.errors import ConfigError
from airflow_resilience.partitions import Interval
from airflow_resilience.policy import Policy
from tests.sensors.deferrals import CONTEXT, http_sensor, partition_sensor, sql_sensor

POKE = {"deferrable": False, "mode": "poke"}


@pytest.mark.parametrize(
    ("default_deferrable", "options", "expected"),
    [
        (False, {}, (False, "reschedule")),
        (False, {"mode": "poke"}, (False, "poke")),
        (True, {}, (True, "reschedule")),
        (True, {"mode": "poke"}, (False, "poke")),
        (True, {"deferrable": False}, (False, "reschedule")),
    ],
)
def test_holding_a_slot_is_an_explicit_choice(default_deferrable, options, expected, monkeypatch):
    monkeypatch.setenv("AIRFLOW__OPERATORS__DEFAULT_DEFERRABLE", str(default_deferrable))

    sensor = http_sensor(**{"deferrable": None, **options})

    assert (sensor.deferrable, sensor.mode, sensor.timeout) == (*expected, 3600)


@pytest.mark.parametrize(
    ("key", "build"),
    [
        ("mode", lambda: http_sensor(mode="deferred")),
        ("endpoint", lambda: http_sensor(endpoint=None)),
        ("method", lambda: http_sensor(method="DELETE")),
        ("method", lambda: http_sensor(method="HEAD", until="done")),
        ("until", lambda: http_sensor(until="status = 'done'")),
        ("fail_when", lambda: http_sensor(fail_when=bool)),
        ("response_check", lambda: http_sensor(response_check=bool, until="done")),
        ("pending_statuses", lambda: http_sensor(pending_statuses=404)),
        ("pending_statuses", lambda: http_sensor(pending_statuses=[429])),
        ("poke_interval", lambda: http_sensor(poke_interval=0)),
        ("timeout", lambda: http_sensor(timeout=float("inf"))),
        ("policy", lambda: http_sensor(policy={"max_attempts": 1})),
        ("auth", lambda: http_sensor(auth=("user", "password"), deferrable=False)),
        ("sql", lambda: sql_sensor(["SELECT 1"])),
        ("parameters", lambda: sql_sensor("SELECT %s", parameters=1)),
        ("partition", lambda: partition_sensor("t", "2026-01-02")),
    ],
)
def test_bad_ones_are_refused_when_the_dag_is_parsed(key, build):
    with pytest.raises(ConfigError) as refused:
        build()

    assert refused.value.config_key == key


def test_response_check_sees_only_answers_and_may_push_a_value(api):
    from airflow.sdk import PokeReturnValue

    seen = []

    def check(response, ti):
        seen.append((response.text, ti))
        return PokeReturnValue(response.json()["n"] == 2, xcom_value="two")

    api.on("/job", 404, 503, {"n": 1}, {"n": 2})

    assert http_sensor(response_check=check, **POKE).execute(CONTEXT) == "two"
    assert seen == [('{"n": 1}', CONTEXT["ti"]), ('{"n": 2}', CONTEXT["ti"])]


def test_an_endpoint_from_another_task_is_polled_and_a_missing_one_is_not_taken_for_the_root(run_dag, api):
    from airflow.sdk import DAG, task

    api.on("/", 200)
    api.on("/jobs/7", 404, 200)
    with DAG("handed_over") as dag:
        http_sensor(task_id="known", endpoint=task(lambda: "jobs/7", task_id="submit")())
        http_sensor(task_id="lost", endpoint=task(lambda: None, task_id="forget")(), soft_fail=True)
        http_sensor(task_id="blank", endpoint="{{ dag_run.conf.get('job', '') }}")

    run = run_dag(dag)

    assert run.states["known"] == "success"
    assert {name: error.config_key for name, error in run.errors.items()} == dict.fromkeys(
        ("lost", "blank"), "endpoint"
    )
    assert [request.path for request in api.requests] == ["/jobs/7"] * 2


def is_met(sensor, **context):
    return bool(sensor.poke({**CONTEXT, **context}))


def test_which_first_cells_are_true(db):
    true = ["1", "true", "'yes'", "0.5", "now()", "ARRAY[0]"]
    false = ["0", "false", "NULL", "''", "'0'", "'False'", "0.0", "'NaN'::float", "1 WHERE false"]

    assert [cell for cell in true + false if is_met(sql_sensor(f"SELECT {cell}"))] == true


@pytest.mark.parametrize(
    "sql",
    ["SELECT nextval('n')", "DELETE FROM t RETURNING true", "SELECT 1; COMMIT; DELETE FROM t"],
)
def test_a_query_cannot_write(db, sql):
    from airflow.providers.common.compat.sdk import AirflowFailException

    db.execute("CREATE SEQUENCE n; CREATE TABLE t AS SELECT 1 AS id")

    with pytest.raises(AirflowFailException):
        sql_sensor(sql, **POKE).execute(CONTEXT)

    assert db.rows("SELECT id, is_called FROM t, n") == [(1, False)]


def test_a_query_that_a_lock_holds_up_is_not_yet(db):
    from airflow.providers.common.compat.sdk import AirflowSensorTimeout

    db.execute("CREATE TABLE t AS SELECT 1 AS id")
    with db.connect() as load, pytest.raises(AirflowSensorTimeout, match="did not finish the query"):
        load.execute("LOCK t")
        sql_sensor("TABLE t", timeout=0, policy=Policy(attempt_timeout=0.1), **POKE).execute(CONTEXT)


def test_a_marker_counts_an_empty_load_and_not_a_stray_row(db):
    from airflow_resilience.hooks.postgres import ResilientPostgresHook

    start, end = (datetime(2026, 1, day, tzinfo=timezone.utc) for day in (2, 3))
    db.execute("CREATE TABLE t (day date); INSERT INTO t VALUES ('2026-01-02')")

    def by_row_and_by_marker():
        sensors = (partition_sensor("t", {"day": Interval()}, marker_table=m) for m in (None, "loads"))
        return [is_met(sensor, data_interval_start=start, data_interval_end=end) for sensor in sensors]

    assert by_row_and_by_marker() == [True, False]
    ResilientPostgresHook("warehouse").swap_partition(
        "t", [], {"day": Interval.day(date(2026, 1, 2))}, allow_empty=True, marker_table="loads"
    )
    assert by_row_and_by_marker() == [False, True]
    with pytest.raises(ConfigError, match="interval"):
        is_met(partition_sensor("t", {"day": Interval()}))


def test_parsing_a_dag_again_makes_no_new_version_of_it():
    from airflow.sdk import DAG
    from airflow.serialization.serialized_objects import LazyDeserializedDAG

    from airflow_resilience.notifications import ResilienceNotifier

    def parse():
        alert = ResilienceNotifier("pager")
        with DAG("stable", default_args={"on_failure_callback": alert, "policy": Policy(jitter=0)}) as dag:
            http_sensor(task_id="api", json={"id": 1})
            partition_sensor("t", {"day": Interval.day("{{ ds }}")})
        return dag

    first, second = parse(), parse()

    assert LazyDeserializedDAG.from_dag(first).data == LazyDeserializedDAG.from_dag(second).data
