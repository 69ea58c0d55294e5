"""One table of cases ends alike in every mode, as Airflow runs them."""

from dataclasses import dataclass, field
from datetime import date, timedelta
from decimal import Decimal

import pytest

from airflow_resilience._core import events as event_bus
from airflow_resilience.partitions import Interval
from airflow_resilience.policy import Policy
from airflow_resilience.testing import Reply, Reset

MODES = {
    "poke": ({"mode": "poke"}, None),
    "reschedule": ({}, "marking task as UP_FOR_RESCHEDULE"),
    "deferred": ({"deferrable": True}, "Pausing task as DEFERRED"),
}
RUNNING, DONE, FAILED = {"status": "running"}, {"status": "done", "file": {"size": 1.5}}, {"status": "failed"}
UNTIL = {"until": "status == 'done'"}
SOON = {"timeout": 0.5}


@dataclass
class Case:
    #: The server's replies, or the SQL to run after each "not yet".
    steps: list
    options: dict = field(default_factory=dict)
    state: str = "success"
    error: str | None = None
    says: str = ""
    xcom: object = None


HTTP = {
    "not_found_then_there": Case([404, 404, 200]),
    "accepted_is_not_done": Case([202, 204]),
    "until_with_result": Case([RUNNING, DONE], {**UNTIL, "result": "file"}, xcom={"size": 1.5}),
    "outage": Case([503, Reset(), Reply(429, headers={"Retry-After": "0.1"}), DONE], UNTIL),
    "open_circuit": Case(
        [500, 500, DONE], {**UNTIL, "policy": Policy(failure_threshold=2, recovery_timeout=0.3)}
    ),
    "unauthorized": Case([404, 401], {"soft_fail": True}, "failed", "UpstreamError", "401"),
    "fail_when": Case(
        [RUNNING, FAILED],
        {**UNTIL, "fail_when": "status == 'failed'", "soft_fail": True, "silent_fail": True},
        "failed",
        "FailWhenError",
        '{"status":"failed"}',
    ),
    "not_json": Case([404, Reply(200, "<html>")], UNTIL, "failed", "ParseError", "not JSON"),
    "deadline": Case([RUNNING], UNTIL | SOON, "failed", "AirflowSensorTimeout", '{"status":"running"}'),
    "soft_deadline": Case([404], {**SOON, "soft_fail": True}, "skipped"),
    "never_fail": Case([404, 401], {"never_fail": True}, "skipped"),
    "silent_fail": Case([404, 401, 200], {"silent_fail": True}),
}

ADD = "INSERT INTO {t} VALUES ('2026-01-02', 'done', 0.10)"
ADD_OTHER_DAY = "INSERT INTO {t} VALUES ('2026-01-03', 'done', 0.10)"
POSTGRES = {
    "count": Case(
        [ADD_OTHER_DAY, ADD],
        {
            "sql": "SELECT count(*) FROM {t} WHERE day = %(day)s AND amount = %(amount)s",
            "parameters": {"day": date(2026, 1, 2), "amount": Decimal("0.10")},
        },
    ),
    "row_with_result": Case([ADD], {"sql": "SELECT * FROM {t}", **UNTIL, "result": "day"}, xcom="2026-01-02"),
    "row_fail_when": Case(
        [ADD],
        {"sql": "SELECT * FROM {t}", "fail_when": "amount < `1`", "soft_fail": True},
        "failed",
        "FailWhenError",
        '"amount":0.10',
    ),
    "table_dropped": Case(
        ["DROP TABLE {t}"],
        {"sql": "SELECT 1 FROM {t}", "soft_fail": True},
        "failed",
        "StorageError",
        "not exist",
    ),
    "no_row_in_time": Case(
        [], {"sql": "SELECT 1 FROM {t}", **SOON}, "failed", "AirflowSensorTimeout", "no row"
    ),
    "partition": Case(
        [ADD_OTHER_DAY, ADD],
        {"table": "{t}", "partition": {"day": Interval("{{ ds }}", date(2026, 1, 3)), "status": "done"}},
    ),
}


def run_cases(run_dag, mode, cases, build):
    from airflow.sdk import DAG, timezone

    options, sign = MODES[mode]
    shared = {"poke_interval": 0.05, "exponential_backoff": False, "retries": 2, "retry_delay": timedelta(0)}
    with DAG("modes", default_args={**shared, **options}) as dag:
        for name, case in cases.items():
            build(name, case)

    run = run_dag(dag, logical_date=timezone.datetime(2026, 1, 2))

    seen = {
        name: (run.states[name], run.tries[name], error and type(error).__name__, run.xcom(name))
        for name in cases
        for error in [run.errors.get(name)]
    }
    assert seen == {name: (case.state, 1, case.error, case.xcom) for name, case in cases.items()}
    for name, case in cases.items():
        assert case.says in str(run.errors.get(name))
        if "timeout" not in case.options:  # On a busy machine, the first poll may outlast a short one.
            signs = [each for _, each in MODES.values() if each and each in run.log(name)]
            assert signs == ([sign] if sign else []), name


@pytest.mark.parametrize("mode", MODES)
def test_http(mode, run_dag, faulty_server, add_connection):
    from airflow_resilience.sensors.http import ResilientHttpSensor

    def build(name, case):
        faulty_server.on(f"/{name}", *case.steps)
        conn_id = add_connection(name, faulty_server.url)
        ResilientHttpSensor(task_id=name, http_conn_id=conn_id, endpoint="{{ task.task_id }}", **case.options)

    run_cases(run_dag, mode, HTTP, build)

    for name, case in HTTP.items():
        if "timeout" not in case.options:
            fetches_result = mode == "deferred" and "result" in case.options
            assert len(faulty_server.received(f"/{name}")) == len(case.steps) + fetches_result, name


@pytest.mark.parametrize("mode", MODES)
def test_postgres(mode, run_dag, db, add_connection, monkeypatch):
    from airflow_resilience.sensors.postgres import PostgresPartitionSensor, PostgresSqlSensor

    left = {name: list(case.steps) for name, case in POSTGRES.items()}

    def take_a_step(event, fields):
        if event == "resilience.sensor.waiting" and left[name := fields["conn_id"]]:
            db.execute(left[name].pop(0).format(t=f"t_{name}"))

    def build(name, case):
        db.execute(f"CREATE TABLE t_{name} (day date, status text, amount numeric)")
        kind, key = (
            (PostgresSqlSensor, "sql") if "sql" in case.options else (PostgresPartitionSensor, "table")
        )
        options = {**case.options, key: case.options[key].format(t=f"t_{name}")}
        kind(task_id=name, conn_id=add_connection(name, db.uri), **options)

    monkeypatch.setattr(event_bus, "listeners", [*event_bus.listeners, take_a_step])

    run_cases(run_dag, mode, POSTGRES, build)

    assert not any(left.values())
