"""
### A POST that takes effect once

When an answer is lost, you cannot tell whether the request was applied. Sending it again may pay twice.

- **The API honours `Idempotency-Key`.** With `idempotency_key=True` every attempt, retry and clear of the
  task sends the same key, so the request can be repeated until an answer arrives.
- **It does not.** Then the hook does not repeat the request, and raises `OutcomeUnknownError`. Reconcile:
  put a reference of your own into the request, and look for it before you send and after you lose an
  answer.
"""

import json
from datetime import timedelta

from airflow.sdk import DAG, task

from airflow_resilience.auth import BearerAuth
from airflow_resilience.errors import OutcomeUnknownError
from airflow_resilience.hooks.http import ResilientHttpHook
from airflow_resilience.notifications import ResilienceNotifier
from airflow_resilience.operators.http import ResilientHttpOperator

ALERT = ResilienceNotifier(http_conn_id="alerts_webhook", endpoint="alerts")


def find_refund(reference):
    partner = ResilientHttpHook("GET", "partner_api", auth=BearerAuth())
    return next(iter(partner.run("partner/refunds", {"reference": reference}).json()), None)


def send_refund(reference, cents):
    partner = ResilientHttpHook("POST", "partner_api", auth=BearerAuth())
    try:
        return partner.run("partner/refunds", json={"reference": reference, "cents": cents}).json()
    except OutcomeUnknownError:
        if refund := find_refund(reference):
            return refund
        raise  # It may still be on its way. Clear the task later: it looks before it sends.


with DAG(
    "idempotent_post",
    doc_md=__doc__,
    max_active_runs=1,  # Two runs at once could both look, find nothing and send.
    dagrun_timeout=timedelta(hours=4),
    on_failure_callback=ALERT,
    default_args={"execution_timeout": timedelta(minutes=5), "on_failure_callback": ALERT},
) as dag:
    ResilientHttpOperator(
        task_id="issue_voucher",
        http_conn_id="partner_api",
        endpoint="partner/vouchers",
        method="POST",
        headers={"Content-Type": "application/json"},
        data=json.dumps({"booking": "B-1042", "cents": 5000}),
        auth=BearerAuth(),
        idempotency_key=True,
        response_filter=lambda response: response.json()["id"],
        deferrable=True,
        retries=2,
    )

    @task(retries=0)
    def refund(booking, cents):
        reference = f"refund-{booking}"
        return (find_refund(reference) or send_refund(reference, cents))["id"]

    refund("B-1042", 12900)
