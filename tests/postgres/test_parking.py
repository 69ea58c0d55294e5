"""A deferrable load waits out an outage without spending a try, and then loads exactly the right rows."""

from datetime import date

import pytest
from airflow.sdk import DAG

from airflow_resilience._core.guard import parking
from airflow_resilience.errors import OutcomeUnknownError, StorageError
from airflow_resilience.operators.postgres import PostgresPartitionSwapOperator, PostgresUpsertOperator
from airflow_resilience.pagination import PageNumber
from airflow_resilience.policy import Policy
from airflow_resilience.sources import HttpSource

PATIENT = {"task_id": "load", "conn_id": "warehouse", "table": "items", "deferrable": True}
ONCE = Policy(max_attempts=1)
TABLES = "CREATE TABLE items (id int PRIMARY KEY, n int, day date); CREATE TABLE days (id int, day date)"


@pytest.fixture
def items(db, monkeypatch):
    monkeypatch.setattr(parking, "SHORTEST_PARK", 0.05)
    db.execute(f"{TABLES}; INSERT INTO items VALUES (1, 1)")
    return lambda: dict(db.rows("SELECT id, n FROM items"))


@pytest.fixture(params=["upsert", "swap"])
def load(request):
    if request.param == "upsert":
        return lambda **options: PostgresUpsertOperator(key=["id"], **PATIENT, **options)
    return lambda **options: PostgresPartitionSwapOperator(partition={}, **PATIENT, **options)


def page(number):
    return [{"id": number, "n": number * 10}]


def test_an_outage_of_the_target(load, items, postgres_proxy, run_task):
    postgres_proxy.refuse(3)
    run = run_task(load(source=lambda _: iter(page(1))))
    assert (run.state, run.tries, len(run.events("parked"))) == ("success", {"load": 1}, 1)
    assert (items(), run.xcom("load")["read"]) == ({1: 10}, 1)


@pytest.mark.parametrize(("resume", "asked"), [(False, "121234"), (True, "12234")])
def test_an_outage_of_the_source_half_way(resume, asked, load, items, api, run_task):
    def pages(request):
        number = int(request.query["page"])
        return 503 if len(api.requests) == 2 else page(number) if number < 4 else []

    api.on("/items", pages)
    run = run_task(
        load(source=HttpSource("api", "items", paginator=PageNumber(), policy=ONCE), resume=resume)
    )
    assert (run.state, run.tries, len(run.events("parked"))) == ("success", {"load": 1}, 1)
    assert "".join(request.query["page"] for request in api.requests) == asked
    assert (items(), run.xcom("load")["read"]) == ({1: 10, 2: 20, 3: 30}, 3)


def test_an_outage_that_lasts_fails_the_try(load, items, postgres_proxy, run_task):
    postgres_proxy.refuse(100)
    run = run_task(load(source=page(1), policy=ONCE, outage_timeout=0.01))
    assert isinstance(run.errors["load"], StorageError)
    assert ("outlasted outage_timeout" in str(run.errors["load"]), items()) == (True, {1: 1})


def test_a_sum_whose_commit_is_in_doubt_is_neither_parked_nor_retried(items, postgres_proxy, run_task):
    def rows(_):
        yield from page(1)
        postgres_proxy.cut(delivered=True)

    adding = {"update": {"n": "old.n + new.n"}, "retries": 1}
    run = run_task(PostgresUpsertOperator(key=["id"], source=rows, **adding, **PATIENT))
    assert isinstance(run.errors["load"], OutcomeUnknownError)
    assert (run.tries, run.events("parked"), items()) == ({"load": 1}, [], {1: 11})


def test_a_mapped_load_parks_and_keeps_its_own_rows(items, postgres_proxy, run_dag):
    postgres_proxy.refuse(1)
    with DAG("mapped") as dag:
        PostgresUpsertOperator.partial(key=["id"], policy=ONCE, **PATIENT).expand(source=[page(1), page(2)])
    run = run_dag(dag)
    assert (run.errors, len(run.events("parked")), items()) == ({}, 1, {1: 10, 2: 20})


def test_a_resumed_swap_does_not_overwrite_one_that_began_while_it_was_parked(items, api, hook, run_task):
    def overtaken(_):
        hook.swap_partition("items", page(9), {}, marker_table="marks")
        return 503

    api.on("/items", page(1), overtaken, [])
    source = HttpSource("api", "items", paginator=PageNumber(), policy=ONCE)
    run = run_task(
        PostgresPartitionSwapOperator(
            source=source, partition={}, resume=True, marker_table="marks", **PATIENT
        )
    )
    assert (run.state, len(run.events("parked")), items()) == ("success", 1, {9: 90})


def test_under_a_real_scheduler_and_triggerer(deployment, db, postgres_proxy, faulty_server):
    db.execute(f"{TABLES}; INSERT INTO days VALUES (7, '2026-01-01'), (8, '2026-01-02')")
    deployment.add_connection("parked_direct", db.uri)
    deployment.add_connection("parked_proxied", postgres_proxy.uri(db.name))
    deployment.add_connection("parked_api", faulty_server.url)
    faulty_server.on("/items", page(1), page(2), 503)
    postgres_proxy.refuse(1000)

    run = deployment.trigger("parked_loads", logical_date="2026-01-02T00:00:00Z")
    waiting = {"deferred", "failed"}
    for task_id in ("upsert", "swap"):
        deployment.wait_until(lambda task_id=task_id: run.states.get(task_id) in waiting, "a load to park")
    assert db.rows("SELECT id FROM items UNION ALL SELECT id FROM days ORDER BY id") == [(7,), (8,)]
    faulty_server.on("/items", lambda request: page(3) if request.query["page"] == "3" else [])
    postgres_proxy.forget()

    assert (deployment.wait(run).state, run.tries) == ("success", {"upsert": 1, "swap": 1})
    assert db.rows("SELECT * FROM items ORDER BY id") == [(n, n * 10, date(2026, 1, 2)) for n in (1, 2, 3)]
    assert db.rows("SELECT * FROM days ORDER BY day") == [(7, date(2026, 1, 1)), (1, date(2026, 1, 2))]
    assert (run.xcom("upsert")["inserted"], run.xcom("swap")["deleted"]) == (3, 1)
    assert all(run.events("woken", task_id) for task_id in ("upsert", "swap"))
