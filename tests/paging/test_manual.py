"""The recipes of docs/http-sources.md, against servers that answer in each style."""

import time
from datetime import datetime

import pytest

from airflow_resilience.testing import Reply
from tests.paging.apis import asked, by_cursor, by_offset, items, source
from tests.support.docs import run_examples


@pytest.fixture
def manual(api, add_connection, configure):
    configure(base_delay=0)
    for name in ("shop", "payments", "forge"):
        add_connection(name, host=api.url, password=f"key-of-{name}")
    return run_examples("http-sources.md")


def test_first_example(api, manual):
    api.on("/orders", by_cursor(items(5), 2))

    assert list(manual["orders"]) == items(5)


def test_stripe_style(api, manual):
    charges = [{"id": f"ch_{number:03}"} for number in range(200)]

    def answer(request):
        rest = [charge for charge in charges if charge["id"] > request.query.get("starting_after", "")]
        return {"object": "list", "data": rest[:100], "has_more": len(rest) > 100}

    api.on("/v1/charges", answer)

    assert list(manual["charges"]) == charges
    assert asked(api, "starting_after") == [None, "ch_099"]
    assert api.requests[1].headers["authorization"] == "Bearer key-of-payments"


def test_github_style(api, manual):
    resets = []

    def spent(request):
        resets.append(int(time.time()) + 2)
        return Reply(403, headers={"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": resets[0]})

    second = f"{api.url}/repositories/1/issues?page=2"
    api.on(
        "/repos/acme/shop/issues",
        Reply(json=items(2), headers={"Link": f'<{second}>; rel="next", <{second}>; rel="last"'}),
    )
    api.on(
        "/repositories/1/issues", spent, Reply(json=items(3, 2), headers={"Link": '<?page=1>; rel="prev"'})
    )

    assert list(manual["issues"]) == items(3)
    assert api.requests[-1].at >= resets[0]


def test_graphql(api, manual):
    def answer(request):
        start = int(request.json.get("variables", {}).get("after", 0))
        edges = [{"node": row} for row in items(start + 2, start)]
        info = {"endCursor": str(start + 2), "hasNextPage": start < 2}
        return {"data": {"products": {"edges": edges, "pageInfo": info}}}

    api.on("/graphql", answer, {"errors": [{"extensions": {"code": "THROTTLED"}}]}, answer)

    assert list(manual["products"]) == items(4)


def test_numbered_pages(api, manual):
    def answer(request):
        size, number = int(request.query["page_size"]), int(request.query["page"])
        return {"results": items(250)[(number - 1) * size :][:size], "pages": 3, "count": 250}

    api.on("/customers", answer)

    assert list(manual["customers"]) == items(250)


def test_incremental(api, db, manual, run_dag):
    db.execute("CREATE TABLE tickets (id int PRIMARY KEY, state text, updated_at timestamptz)")
    db.execute(
        "INSERT INTO tickets VALUES (1, 'open', '2026-01-01 09:00Z'), (2, 'open', '2026-01-01 12:00Z')"
    )
    tickets = [
        {"id": key, "state": state, "updated_at": f"2026-01-01T{at}:00+00:00"}
        for key, state, at in [
            (0, "old", "08:00"),
            (3, "late", "11:55"),
            (2, "open", "12:00"),
            (1, "closed", "13:00"),
        ]
    ]

    def answer(request):
        since = datetime.fromisoformat(request.query["updated_since"])
        return by_cursor([t for t in tickets if datetime.fromisoformat(t["updated_at"]) >= since], 2)(request)

    api.on("/tickets", answer)
    run = run_dag(manual["tickets"])

    assert run.state == "success", run.errors
    assert db.rows("SELECT id, state FROM tickets ORDER BY id") == [(1, "closed"), (2, "open"), (3, "late")]
    assert run.xcom("load")["unchanged"] == 1


def test_each(api, manual):
    api.on("/stores", {"data": items(2)})
    api.on("/stores/*/sales", by_offset(items(2)))

    assert list(manual["sales"]) == [{**row, "store_id": store} for store in (0, 1) for row in items(2)]


def test_a_paginator_of_ones_own(api, manual):
    api.on("/invoices", lambda request: items(1500)[int(request.headers["range"].split("-")[0]) :][:1000])

    assert list(manual["invoices"]) == items(1500)


@pytest.mark.parametrize(
    ("records", "body", "rows"),
    [
        ("not_null(data, `[]`)", {"data": None}, []),
        ("edges[?node].node", {"edges": [{"node": None}, {"node": {"id": 1}}]}, [{"id": 1}]),
        ("ids[].{id: @}", {"ids": [0, 1]}, [{"id": 0}, {"id": 1}]),
    ],
)
def test_the_ways_out_of_an_error(api, records, body, rows):
    api.on("/items", body)

    assert list(source(records=records)) == rows
