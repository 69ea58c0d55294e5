import subprocess
import sys
from types import SimpleNamespace

import pytest

from airflow_resilience.audit._budget import all_tries


def test_a_task_needs_a_timeout_from_somewhere(dags):
    dags.check(
        """
        from airflow.providers.standard.operators.latest_only import LatestOnlyOperator
        with DAG("bare"):
            Bash(task_id="plain", bash_command="true")  # <- task-timeout
            Bash.partial(task_id="mapped").expand(bash_command=["true"])  # <- task-timeout
            Bash(task_id="own", bash_command="true", execution_timeout=HOUR)
            EmptyOperator(task_id="never_runs")
            LatestOnlyOperator(task_id="cannot_hang")
            FileSensor(task_id="sensor", filepath="x")
            FileSensor.partial(task_id="mapped_sensor").expand(filepath=["x"])
            with TaskGroup("group", default_args={"execution_timeout": HOUR}):
                Bash(task_id="inherits", bash_command="true")

            @task
            def work(n): ...
            work(1)  # <- task-timeout
            work.expand(n=[1])  # <- task-timeout

        with DAG("defaults", default_args={"execution_timeout": HOUR}):
            Bash.partial(task_id="mapped").expand(bash_command=["true"])
            Bash(task_id="opts_out", bash_command="true", execution_timeout=None)  # <- task-timeout
        """,
        "task-timeout",
    )


def test_a_dag_needs_a_timeout_unless_it_cannot_have_one(dags):
    dags.check(
        """
        with DAG("without"): ...  # <- run-timeout
        with DAG("with", dagrun_timeout=HOUR): ...
        with DAG("cannot_hang"):
            EmptyOperator(task_id="t")

        @dag  # <- run-timeout
        def decorated(): ...
        decorated()

        @asset(schedule="@daily")
        def takes_neither_argument(): ...
        """,
        "run-timeout",
        "catchup",
    )


def test_tries_and_delays_must_fit_in_the_run(dags):
    findings = dags.check(
        """
        def work(name, minutes, **more):
            return dict(task_id=name, bash_command="true", execution_timeout=minutes * MINUTE, **more)

        with DAG("d", dagrun_timeout=HOUR, default_args={"retries": 2, "retry_delay": 15 * MINUTE}):
            Bash(**work("fits_exactly", 10))
            Bash(**work("over", 11))  # <- retry-budget
            Bash(**work("backs_off", 10, retry_exponential_backoff=True))  # <- retry-budget
            Bash(**work("capped", 10, retry_exponential_backoff=True, max_retry_delay=15 * MINUTE))
            Bash(task_id="delays_alone", bash_command="true", retries=5)  # <- retry-budget
            FileSensor(task_id="not_retried", filepath="x", timeout=3000)
            FileSensor(task_id="long_wait", filepath="x", timeout=4000)  # <- retry-budget
            FileSensor(task_id="another_rules", filepath="x")
        """,
        "retry-budget",
    )
    assert (
        "3 tries, with the delays between them, can take 1h 3m, but dagrun_timeout is 1h"
        in findings[0].message
    )


@pytest.mark.parametrize(
    ("retries", "backoff", "longest", "expected"),
    [
        (0, False, None, 100),
        (3, False, None, 430),
        (3, True, None, 470),
        (3, 3.0, 50, 490),
        (10**9, 2.0, 10, 110 * 10**9 + 100),
    ],
)
def test_the_budget_follows_airflows_delays(retries, backoff, longest, expected):
    task = SimpleNamespace(
        retries=retries, retry_delay=10, retry_exponential_backoff=backoff, max_retry_delay=longest
    )
    assert all_tries(task, 100) == expected


def test_a_sensor_may_hold_its_slot_only_briefly_or_on_purpose(dags):
    dags.check(
        """
        from airflow.providers.standard.sensors.date_time import DateTimeSensorAsync
        from airflow.providers.standard.sensors.time_delta import TimeDeltaSensor
        from airflow_resilience.sensors.http import ResilientHttpSensor
        with DAG("d"):
            FileSensor(task_id="long", filepath="x", timeout=301)  # <- sensor-slot
            FileSensor.partial(task_id="mapped").expand(filepath=["x"])  # <- sensor-slot
            FileSensor(task_id="short", filepath="x", timeout=300)
            FileSensor(task_id="cut_short", filepath="x", execution_timeout=MINUTE)
            FileSensor(task_id="stated", filepath="x", mode="poke")
            FileSensor(task_id="reschedules", filepath="x", mode="reschedule")
            FileSensor(task_id="defers", filepath="x", deferrable=True)
            DateTimeSensorAsync(task_id="always_defers", target_time=START)
            TimeDeltaSensor(task_id="a_minute", delta=MINUTE)
            TimeDeltaSensor(task_id="an_hour", delta=HOUR)  # <- sensor-slot
            ResilientHttpSensor(task_id="ours", http_conn_id="api", endpoint="x")
            ResilientHttpSensor.partial(task_id="ours_mapped", http_conn_id="api").expand(endpoint=["x"])

            @task.sensor
            def decorated(): ...
            decorated()  # <- sensor-slot

        with DAG("defaults", default_args={"mode": "reschedule"}):
            FileSensor(task_id="plain", filepath="x")
            FileSensor.partial(task_id="mapped").expand(filepath=["x"])
        """,
        "sensor-slot",
    )


SENSORS = """
    from airflow.providers.standard.sensors.time_delta import TimeDeltaSensor
    from airflow_resilience.sensors.http import ResilientHttpSensor
    with DAG("d"):
        FileSensor(task_id="default", filepath="x")  # <- sensor-timeout
        FileSensor.partial(task_id="mapped").expand(filepath=["x"])  # <- sensor-timeout
        FileSensor(task_id="a_week_on_purpose", filepath="x", timeout=timedelta(days=7))
        FileSensor.partial(task_id="mapped_with", timeout=60).expand(filepath=["x"])
        TimeDeltaSensor(task_id="ends_by_the_clock", delta=HOUR)
        ResilientHttpSensor.partial(task_id="ours", http_conn_id="api").expand(endpoint=["x"])
    """


def test_a_sensor_is_not_left_at_seven_days(dags):
    dags.check(SENSORS, "sensor-timeout")


def test_a_deployments_shorter_default_counts(dags, monkeypatch):
    """In a process of its own, since Airflow 3.1 reads the setting when it is imported."""
    monkeypatch.setenv("AIRFLOW__SENSORS__DEFAULT_TIMEOUT", "3600")
    command = [
        sys.executable,
        "-m",
        "airflow_resilience.cli",
        "audit",
        dags.write(SENSORS),
        "--select=sensor-timeout",
    ]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "0 findings in 1 DAG.\n"
