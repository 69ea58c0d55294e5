"""
### The three sensor modes

The same wait, three times. The outcome is the same in each; what differs is what the wait costs.

| mode | while it waits | right for |
|---|---|---|
| `poke` | holds a worker slot | a wait of a minute or two, polled every few seconds |
| `reschedule` (the default) | holds nothing, but each poll starts a new process | polls minutes apart |
| `deferrable=True` | is a coroutine in the triggerer | long waits and many of them, if you run a triggerer |

Enough poking sensors fill every slot, and then the task that they are waiting for cannot start.
"""

from datetime import timedelta

from airflow.sdk import DAG

from airflow_resilience.auth import BearerAuth
from airflow_resilience.notifications import ResilienceNotifier
from airflow_resilience.sensors.http import ResilientHttpSensor

ALERT = ResilienceNotifier(http_conn_id="alerts_webhook", endpoint="alerts")
EXPORT_IS_DONE = {
    "http_conn_id": "partner_api",
    "endpoint": "partner/exports/{{ run_id | urlencode }}/{{ task.task_id }}",
    "auth": BearerAuth(),
    "until": "status == 'done'",
    "fail_when": "status == 'failed'",
}

with DAG(
    "sensor_modes",
    doc_md=__doc__,
    dagrun_timeout=timedelta(hours=7),
    on_failure_callback=ALERT,
    default_args={"on_failure_callback": ALERT},
) as dag:
    ResilientHttpSensor(
        task_id="poke", mode="poke", poke_interval=5, timeout=timedelta(minutes=2), **EXPORT_IS_DONE
    )
    ResilientHttpSensor(
        task_id="reschedule",
        mode="reschedule",
        poke_interval=120,
        timeout=timedelta(hours=6),
        **EXPORT_IS_DONE,
    )
    ResilientHttpSensor(
        task_id="deferred", deferrable=True, poke_interval=15, timeout=timedelta(hours=6), **EXPORT_IS_DONE
    )
