"""
### One DAG after another: an event, a wait or a trigger

`airports_publish` loads a dated copy of the airports. Three DAGs follow it, each in another way.

| as | who knows whom | right when |
|---|---|---|
| an event | both know only the asset | the consumer should run whenever there is new data: start here |
| a wait | the consumer knows the table | the consumer has its own schedule and needs one particular day |
| a trigger | the producer knows the consumer | one team owns both, and there are arguments to pass |

The checks run inside the load, and only a task that succeeds emits its asset. The marker that the sensor
reads is written in the load's own transaction. So no consumer ever starts on data that failed validation.
"""

from datetime import datetime, timedelta, timezone

from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.sdk import DAG, Asset, task

from airflow_resilience.auth import BearerAuth
from airflow_resilience.checks import NotNull, RowCount
from airflow_resilience.hooks.postgres import ResilientPostgresHook
from airflow_resilience.notifications import ResilienceNotifier
from airflow_resilience.operators.postgres import PostgresPartitionSwapOperator
from airflow_resilience.pagination import NextUrl
from airflow_resilience.sensors.postgres import PostgresPartitionSensor
from airflow_resilience.sources import HttpSource

TABLE = "CREATE TABLE IF NOT EXISTS airports (as_of date, faa text, name text, PRIMARY KEY (as_of, faa))"
AIRPORTS = Asset("airports")
ALERT = ResilienceNotifier(http_conn_id="alerts_webhook", endpoint="alerts")
COMMON = {
    "doc_md": __doc__,
    "start_date": datetime(2025, 1, 1, tzinfo=timezone.utc),
    "catchup": False,
    "max_active_runs": 1,
    "dagrun_timeout": timedelta(hours=6),
    "on_failure_callback": ALERT,
    "default_args": {"retries": 1, "execution_timeout": timedelta(minutes=10), "on_failure_callback": ALERT},
}


@task
def create_table():
    # IF NOT EXISTS alone fails where two DAGs run it at once.
    ResilientPostgresHook("warehouse").run(["SELECT pg_advisory_xact_lock(hashtext('airports'))", TABLE])


@task
def count_airports(day=None):
    sql = "SELECT count(*) FROM airports WHERE as_of = coalesce(%s::date, (SELECT max(as_of) FROM airports))"
    return ResilientPostgresHook("warehouse").get_first(sql, parameters=[day])[0]


with DAG("airports_publish", schedule="@daily", **COMMON) as publish:
    load = PostgresPartitionSwapOperator(
        task_id="validate_and_swap",
        conn_id="warehouse",
        table="airports",
        partition={"as_of": "{{ ds }}"},
        source=HttpSource(
            "flights_api",
            "nyc/airports.json",
            params={"_shape": "objects", "_size": 1000},
            auth=BearerAuth(),
            records="rows",
            paginator=NextUrl("next_url"),
        ),
        columns=["faa", "name"],
        checks=[RowCount(min=1000), NotNull("name")],
        marker_table="load_markers",
        outlets=[AIRPORTS],
        deferrable=True,
    )
    trigger = TriggerDagRunOperator(
        task_id="trigger_consumer",
        trigger_dag_id="airports_on_trigger",
        conf={"day": "{{ ds }}"},
        trigger_run_id="after__{{ run_id }}",  # So that a retry of this task starts no second run.
        reset_dag_run=True,
    )
    create_table() >> load >> trigger

with DAG("airports_on_event", schedule=[AIRPORTS], **COMMON) as on_event:
    count_airports()  # Such a run has no date, and may stand for several events: read the latest.

with DAG("airports_on_wait", schedule="@daily", **COMMON) as on_wait:
    published = PostgresPartitionSensor(
        task_id="day_is_published",
        conn_id="warehouse",
        table="airports",
        partition={"as_of": "{{ ds }}"},
        marker_table="load_markers",
        poke_interval=30,
        timeout=timedelta(hours=2),
        deferrable=True,
    )
    create_table() >> published >> count_airports("{{ ds }}")  # To a sensor, a missing table is a typo.

with DAG("airports_on_trigger", schedule=None, **COMMON) as on_trigger:
    count_airports("{{ dag_run.conf['day'] }}")
