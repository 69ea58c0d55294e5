"""The example of docs/sensors.md."""

from datetime import date, datetime, timezone

from airflow_resilience.partitions import Interval
from tests.support.docs import run_examples


def test_the_page(run_dag, faulty_server, db, add_connection):
    from airflow_resilience.hooks.postgres import ResilientPostgresHook

    day = date(2026, 1, 2)
    add_connection("shop", faulty_server.url)
    faulty_server.on("/exports/2026-01-02", {"status": "done", "file": "orders.csv"})
    db.execute("CREATE TABLE orders (day date)")
    ResilientPostgresHook("warehouse").swap_partition(
        "orders", [{"day": day}] * 100, {"day": Interval.day(day)}, marker_table="loads"
    )

    run = run_dag(run_examples("sensors.md")["dag"], logical_date=datetime(2026, 1, 2, tzinfo=timezone.utc))

    assert run.states == dict.fromkeys(("export", "enough_orders", "orders_loaded"), "success")
    assert run.xcom("export") == "orders.csv"
