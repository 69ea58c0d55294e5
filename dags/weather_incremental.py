"""
### API to table: an incremental upsert with quarantine

Each run asks only for what is newer than the table, less an overlap that picks up late corrections. The
overlap costs nothing, since an upsert does not write unchanged rows. The watermark is read from the table
itself and a load is whole or absent, so the two cannot disagree after a failure.

A bad row goes to `weather_rejects` with its reason, and does not hold up the rest: this feed really has a
wind of 1,048 mph. More than `max_rejects` of them means that the feed is broken, and then nothing is
loaded.
"""

from datetime import datetime, timedelta, timezone

from airflow.sdk import DAG, task

from airflow_resilience.auth import BearerAuth
from airflow_resilience.hooks.postgres import ResilientPostgresHook
from airflow_resilience.notifications import ResilienceNotifier
from airflow_resilience.operators.postgres import PostgresUpsertOperator
from airflow_resilience.pagination import NextUrl
from airflow_resilience.result import Err, Ok
from airflow_resilience.sources import HttpSource

TABLE = """
CREATE TABLE IF NOT EXISTS weather (
    origin text, time_hour timestamptz, temp numeric, wind_speed numeric, visib numeric,
    PRIMARY KEY (origin, time_hour)
)
"""
OVERLAP = timedelta(days=1)
ALERT = ResilienceNotifier(http_conn_id="alerts_webhook", endpoint="alerts")


def plausible(row):
    return Err("wind_speed is over 250 mph") if (row["wind_speed"] or 0) > 250 else Ok(row)


with DAG(
    "weather_incremental",
    doc_md=__doc__,
    schedule="@hourly",
    start_date=datetime(2025, 1, 1, tzinfo=timezone.utc),
    catchup=False,  # The watermark does the catching up.
    max_active_runs=1,
    dagrun_timeout=timedelta(hours=4),
    on_failure_callback=ALERT,
    default_args={"retries": 1, "execution_timeout": timedelta(minutes=10), "on_failure_callback": ALERT},
) as dag:

    @task
    def watermark():
        warehouse = ResilientPostgresHook("warehouse")
        warehouse.run(TABLE)
        (latest,) = warehouse.get_first("SELECT max(time_hour) AT TIME ZONE 'UTC' FROM weather")
        return f"{latest - OVERLAP:%Y-%m-%dT%H:%M:%SZ}" if latest else "2013-01-01T00:00:00Z"

    PostgresUpsertOperator(
        task_id="upsert_weather",
        conn_id="warehouse",
        table="weather",
        key=["origin", "time_hour"],
        source=HttpSource(
            "flights_api",
            "nyc/weather.json",
            params={"time_hour__gte": watermark(), "_shape": "objects", "_size": 10_000},
            auth=BearerAuth(),
            records="rows",
            paginator=NextUrl("next_url"),
            total="filtered_table_rows_count",
        ),
        transform=plausible,
        columns=["origin", "time_hour", "temp", "wind_speed", "visib"],
        quarantine="weather_rejects",
        max_rejects=10,
        deferrable=True,
    )
