"""An HttpSource under Airflow: templates, XComs, bad rows, retries and parking."""

import subprocess
import sys
from datetime import datetime, timedelta, timezone

import pytest
from airflow.sdk import DAG, task

from airflow_resilience.hooks.postgres import ResilientPostgresHook
from airflow_resilience.operators.postgres import PostgresUpsertOperator
from airflow_resilience.pagination import Cursor
from airflow_resilience.policy import Policy
from airflow_resilience.testing import Reply
from tests.paging.apis import asked, by_cursor, items, source
from tests.paging.resumed_load import TABLE

PAGED = {"records": "data", "paginator": Cursor("meta.next", param="cursor")}


@pytest.fixture
def table(db):
    db.execute(TABLE)
    return lambda: [
        {"id": key, "name": name} for key, name in db.rows("SELECT id, name FROM items ORDER BY id")
    ]


def upsert(rows, task_id="load", **options):
    return PostgresUpsertOperator(
        task_id=task_id, conn_id="warehouse", table="items", key=["id"], source=rows, **options
    )


def test_templates_and_xcoms_inside_a_source(api, table, run_dag):
    api.on("/shops/*", [{"id": 1}])
    with DAG("templated_source", params={"secret": "templated-secret"}) as dag:
        stores = task(lambda: [{"store": 7, "name": "{{ 7*7 }}"}], task_id="stores")()
        since = task(lambda: "yesterday", task_id="since")()
        nothing = task(lambda: None, task_id="nothing")()
        rows = source(
            "shops/{{ task.task_id }}/{store}",
            method="POST",
            params={"api_key": "{{ params.secret }}", "since": since},
            json={"dag": ["{{ dag.dag_id }}"]},
            headers={"X-Run": "{{ params.secret }}"},
            each=stores,
        )
        load = upsert(rows)
        upsert(source("shops/{store}", each=nothing), "no_items")

    run = run_dag(dag)

    [request] = api.requests
    assert load.upstream_task_ids == {"stores", "since"}
    assert request.target == "/shops/load/7?api_key=templated-secret&since=yesterday"
    assert (request.json, request.headers["x-run"]) == ({"dag": ["templated_source"]}, "templated-secret")
    assert table() == [{"id": 1, "name": "{{ 7*7 }}"}]
    assert "shops/load/{store}" in str(run.rendered("load"))
    assert "templated-secret" not in str(run.rendered("load")) + run.log("load")
    assert "each was given, but came out as None" in str(run.errors["no_items"])


def test_a_retried_task_goes_on_from_its_last_page(api, table, run_task):
    pages = by_cursor(items(8), 2)
    api.on("/items", pages, pages, 503, pages)
    rows = source(policy=Policy(max_attempts=1), **PAGED)

    run = run_task(upsert(rows, resume=True, retries=1, retry_delay=timedelta(0)))

    assert (run.state, run.tries["load"], table()) == ("success", 2, items(8))
    assert asked(api, "cursor") == [None, "c2", "c4", "c4", "c6"]


def test_a_parked_task_goes_on_from_its_last_page(api, table, run_task):
    pages = by_cursor(items(6), 2)
    api.on("/items", pages, pages, Reply(429, headers={"Retry-After": "2"}), pages)

    run = run_task(upsert(source(policy=Policy(max_sleep=1), **PAGED), resume=True, deferrable=True))

    assert (run.state, run.tries["load"], table()) == ("success", 1, items(6))
    assert asked(api, "cursor") == [None, "c2", "c4", "c4"]
    assert run.events("read_resumed")[0]["saved_pages"] == 2


def test_a_record_that_is_no_object_can_be_quarantined(api, db, table):
    api.on("/items", [*items(2), "junk"])

    result = ResilientPostgresHook(db.conn_id).upsert(
        "items", source(), key=["id"], quarantine="rejects", max_rejects=1
    )

    assert (result.rejected, table()) == (1, items(2))
    assert "record 3 of page 1 is text" in db.value("SELECT reason FROM rejects")


def test_building_a_source_loads_no_driver():
    program = """
import sys
from airflow_resilience.pagination import Cursor
from airflow_resilience.sources import HttpSource
repr(HttpSource("api", "a", records="data[].x", paginator=Cursor("data[-1].id", param="after")))
print(sorted({"requests", "aiohttp", "jmespath", "tenacity", "psycopg"} & set(sys.modules)))"""

    assert subprocess.check_output([sys.executable, "-c", program], text=True).splitlines()[-1] == "[]"


def test_a_run_that_is_made_anew_does_not_resume_the_deleted_one(api, table, run_dag):
    pages = by_cursor(items(4), 2)
    api.on("/items", pages, 503, pages)
    with DAG("made_anew") as dag:
        upsert(source(policy=Policy(max_attempts=1), **PAGED), resume=True)
    day = datetime(2026, 1, 1, tzinfo=timezone.utc)

    states = [run_dag(dag, logical_date=day).state for _ in range(2)]

    assert (states, asked(api, "cursor")) == (["failed", "success"], [None, "c2", None, "c2"])
