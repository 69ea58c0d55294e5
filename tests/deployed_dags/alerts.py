"""DAGs for tests/alerts/test_deployed.py. Each task is named for what goes wrong in it."""

import os
import signal
import time
from datetime import timedelta

from airflow.sdk import DAG, task
from airflow.sdk.definitions.deadline import AsyncCallback, DeadlineAlert, DeadlineReference

from airflow_resilience.notifications import ResilienceNotifier
from airflow_resilience.operators.http import ResilientHttpOperator
from airflow_resilience.operators.postgres import PostgresUpsertOperator
from airflow_resilience.policy import Policy
from airflow_resilience.sensors.http import ResilientHttpSensor

WEBHOOK = {"http_conn_id": "alerted_webhook", "endpoint": "alerts"}
MAIL = (
    "airflow.providers.smtp.notifications.smtp.SmtpNotifier",
    {
        "smtp_conn_id": "alerted_smtp",
        "to": "oncall@example.com",
        "subject": "{{ diagnosis.title }}",
        "html_content": "{{ diagnosis.html }}",
    },
)
alert = ResilienceNotifier(**WEBHOOK, via=[MAIL])
ALERTING = {"default_args": {"on_failure_callback": alert}, "on_failure_callback": alert}


def call(task_id, conn_id, endpoint=None):
    ResilientHttpOperator(
        task_id=task_id,
        http_conn_id=conn_id,
        method="GET",
        endpoint=endpoint or task_id,
        policy=Policy(base_delay=0),
    )


@task
def slow():
    time.sleep(600)


@task
def killed():
    os.kill(os.getpid(), signal.SIGKILL)


with DAG("alerted_outage", **ALERTING):
    for n in range(3):
        call(f"down_{n}", "alerted_down", "down")

with DAG("alerted_tasks", **ALERTING):
    slow.override(execution_timeout=timedelta(seconds=1))()
    killed.override(retries=1, retry_delay=timedelta(0), on_retry_callback=alert)()
    ResilientHttpSensor(
        task_id="never",
        http_conn_id="alerted_api",
        endpoint="never",
        deferrable=True,
        poke_interval=2,
        timeout=10,
    )
    call("limited", "alerted_limited")
    call("unauthorized", "alerted_api")
    PostgresUpsertOperator(
        task_id="bad_row", conn_id="alerted_db", table="orders", key=["id"], source=[{"id": "seven"}]
    )

with DAG("alerted_last_try_killed", **ALERTING):
    killed()

with DAG(
    "alerted_run",
    dagrun_timeout=timedelta(seconds=15),
    deadline=DeadlineAlert(
        reference=DeadlineReference.DAGRUN_QUEUED_AT,
        interval=timedelta(seconds=1),
        callback=AsyncCallback(ResilienceNotifier, kwargs={**WEBHOOK, "via": [MAIL]}),
    ),
    **ALERTING,
):
    ResilientHttpSensor(task_id="waits", http_conn_id="alerted_api", endpoint="never", poke_interval=600)
