"""One paged read for each item."""

import asyncio
import random
import time

import pytest

from airflow_resilience.errors import ConfigError, UpstreamError, ValidationError
from airflow_resilience.pagination import Cursor
from airflow_resilience.policy import Policy
from tests.paging.apis import by_cursor, items, source

PAGED = {"records": "data", "paginator": Cursor("meta.next", param="cursor"), "total": "meta.total"}


def test_an_items_fields_join_the_rows_of_all_its_pages(api):
    api.on("/stores/1/sales", by_cursor(items(3), 2))
    api.on("/stores/2/sales", by_cursor([], 2))
    api.on("/stores/3/sales", by_cursor(items(3), 2))
    stores = [{"store": number, "region": "{{ 7*7 }}"} for number in (1, 2, 3)]

    assert list(source("stores/{store}/sales", each=stores, **PAGED)) == [
        {**row, "store": store, "region": "{{ 7*7 }}"} for store in (1, 3) for row in items(3)
    ]


def test_values_stay_one_segment_of_the_path(api):
    api.on("/stores/*", [])

    assert list(source("stores/{id}/sales?near={id}", each=["../a b/é?x=1&y#z%2F{id}"])) == []
    escaped = "..%2Fa%20b%2F%C3%A9%3Fx%3D1%26y%23z%252F%7Bid%7D"
    assert api.requests[0].target == f"/stores/{escaped}/sales?near={escaped}"


def test_placeholders_in_parameters_and_in_the_body(api):
    api.on("/items", [{"n": 1}])
    body = {"query": "{ store {id} }", "variables": {"id": "{id}"}}
    params = {"filter": "store eq {id}", "fields": "owner{name}"}

    assert list(source(method="POST", params=params, json=body, each=[{"id": 7}])) == [{"n": 1, "id": 7}]
    assert api.requests[0].query == {"filter": "store eq 7", "fields": "owner{name}"}
    assert api.requests[0].json == {"query": "{ store {id} }", "variables": {"id": 7}}


@pytest.mark.parametrize("bad", [{"id": None}, {"id": ""}, {"id": ".."}, {"id": "."}])
def test_an_item_that_would_name_another_resource_is_refused_before_any_request(api, bad):
    with pytest.raises(ValidationError, match="Item 2 of each"):
        list(source("stores/{id}/sales", each=[{"id": 1}, bad]))

    assert not api.requests


def test_an_item_that_lacks_a_field_is_not_asked_for_with_the_bare_placeholder(api):
    with pytest.raises(ValidationError, match=r"Item 2 of each cannot fill \{day\}"):
        list(source("stores/{id}", params={"q": "day eq {day}"}, each=[{"id": 1, "day": 5}, {"id": 2}]))


@pytest.mark.parametrize(
    ("endpoint", "each"),
    [
        ("stores", [{"id": 1}]),
        ("stores/{id}", [{"store_id": 1}]),
        ("stores/{a}/{b}", [1]),
        ("stores/{id}", "[1, 2]"),
        ("stores/{id}", {"id": 1}),
        ("stores/{id}", [[1]]),
    ],
)
def test_items_that_do_not_fit_the_placeholders(api, endpoint, each):
    with pytest.raises(ConfigError) as refused:
        list(source(endpoint, each=each))

    assert refused.value.config_key == "each"


def test_a_field_that_both_have_is_never_overwritten(api):
    api.on("/stores/7", [{"id": "7"}])
    api.on("/stores/8", [{"id": 100}])

    assert list(source("stores/{id}", each=[7])) == [{"id": "7"}]
    assert list(source("stores/{id}", each=[8], each_prefix="store_")) == [{"id": 100, "store_id": 8}]
    with pytest.raises(ConfigError, match="different values for 'id'"):
        list(source("stores/{id}", each=[8]))


def test_items_may_come_from_another_source(api):
    api.on("/stores", [{"store": "a"}, {"store": "b"}])
    api.on("/stores/*", lambda request: [{"path": request.path}])

    assert list(source("stores/{store}", each=source("stores"))) == [
        {"path": "/stores/a", "store": "a"},
        {"path": "/stores/b", "store": "b"},
    ]


def test_no_items_are_no_rows(api):
    assert list(source("stores/{id}", each=[])) == []


def test_concurrency_is_reached_and_never_passed(api):
    flying, peak, full = set(), [0], asyncio.Event()

    async def answer(request):
        flying.add(request.target)
        peak[0] = max(peak[0], len(flying))
        if len(flying) == 3:
            full.set()
        if request.target != "/stores/0":
            await asyncio.wait_for(full.wait(), 60)
            await asyncio.sleep(0.01)
        flying.remove(request.target)
        return by_cursor(items(2), 1)(request)

    api.on("/stores/*", answer)
    rows = list(source("stores/{store}", each=range(8), concurrency=3, **PAGED))

    assert sorted((row["store"], row["id"]) for row in rows) == [(s, n) for s in range(8) for n in range(2)]
    assert peak == [3]


def test_the_order_of_rows_does_not_depend_on_timing(api):
    chance = random.Random(1)

    async def answer(request):
        await asyncio.sleep(chance.random() / 50)
        return by_cursor(items(int(request.path[-1]) % 3 + 1), 1)(request)

    api.on("/stores/*", answer)
    read = source("stores/{store}", each=range(8), concurrency=4, **PAGED)

    assert list(read) == list(read)


def test_concurrent_reads_share_the_rate_limit(api):
    api.on("/stores/*", [])
    began = time.time()

    list(source("stores/{store}", each=range(11), concurrency=8, policy=Policy(rate_limit="25/s")))

    assert api.requests[-1].at - began >= 10 / 25 - 0.01


def test_one_item_that_fails_fails_the_read(api):
    api.on("/stores/*", lambda request: 404 if request.path == "/stores/3" else items(1))

    with pytest.raises(UpstreamError, match="stores/3"):
        list(source("stores/{store}", each=range(6), concurrency=3))
