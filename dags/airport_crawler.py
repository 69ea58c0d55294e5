"""
### A crawler with any client

`@resilient` gives a function of your own the retries, the circuit and the rate limit of its Connection.
Nothing about the site is in this file: the address and the token come from the Connection, when the task
runs.

A page that does not exist is an `Err`, a fact about one item, and the crawl goes on. Anything else is
raised, since carrying on would publish a gap as if it were the truth. The file appears whole or not at
all, so a failed crawl leaves the last good one in place.
"""

import json
import os
from datetime import datetime, timedelta, timezone
from pathlib import Path

import requests
from airflow.sdk import DAG, BaseHook, task
from requests.exceptions import ChunkedEncodingError

from airflow_resilience.decorators import resilient
from airflow_resilience.errors import ValidationError
from airflow_resilience.files import atomic_path
from airflow_resilience.notifications import ResilienceNotifier
from airflow_resilience.result import Err, Ok

CODES = ["ATL", "BOS", "BQN", "LAX", "ORD", "SFO"]
MOST_MISSING = 1
OUTPUT = Path(os.environ.get("AIRFLOW_HOME", "~/airflow"), "exports", "airports.json")
ALERT = ResilienceNotifier(http_conn_id="alerts_webhook", endpoint="alerts")


def is_transient(error):
    if isinstance(error, requests.HTTPError):
        return error.response.status_code in (408, 429) or error.response.status_code >= 500
    return isinstance(error, requests.ConnectionError | requests.Timeout | ChunkedEncodingError)


@resilient("flights_api", retry_on=is_transient)
def fetch_airport(site, code):
    response = requests.get(
        f"{site.schema or 'http'}://{site.host}:{site.port or ''}/nyc/airports/{code}.json",
        params={"_shape": "array"},
        headers={"Authorization": f"Bearer {site.password}"},
        timeout=(10, 60),  # The decorator cannot interrupt your client, so set its timeouts.
    )
    if response.status_code == 404:
        return Err(f"{code} has no page.")
    response.raise_for_status()
    return Ok(response.json()[0])


with DAG(
    "airport_crawler",
    doc_md=__doc__,
    schedule="@weekly",
    start_date=datetime(2025, 1, 1, tzinfo=timezone.utc),
    catchup=False,
    max_active_runs=1,
    dagrun_timeout=timedelta(hours=1),
    on_failure_callback=ALERT,
) as dag:

    @task(retries=2, execution_timeout=timedelta(minutes=10), on_failure_callback=ALERT)
    def crawl():
        site = BaseHook.get_connection("flights_api")
        results = {code: fetch_airport(site, code) for code in CODES}
        found = {code: result.value for code, result in results.items() if isinstance(result, Ok)}
        missing = [code for code in CODES if code not in found]
        if len(missing) > MOST_MISSING:
            raise ValidationError(f"The site has no page for {', '.join(missing)}.")
        with atomic_path(OUTPUT) as draft:
            draft.write_text(json.dumps(found, indent=2))
        return {"found": len(found), "missing": missing}

    crawl()
