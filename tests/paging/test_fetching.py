"""Retries, prefetching, limits and credentials of a paged read."""

import gzip
import json
import threading
import traceback
import tracemalloc

import pytest

from airflow_resilience._airflow import guards
from airflow_resilience.auth import ApiKeyAuth, BearerAuth
from airflow_resilience.demo._process import wait_until
from airflow_resilience.errors import ParseError, RateLimitedError, UpstreamError
from airflow_resilience.pagination import Cursor, NextUrl, PageNumber
from airflow_resilience.policy import Policy
from airflow_resilience.testing import Raw, Reply, Reset
from tests.paging.apis import asked, by_cursor, items, source

CURSOR = Cursor("meta.next", param="cursor")


def workers():
    return [thread for thread in threading.enumerate() if thread.name == "resilience-pages"]


@pytest.mark.parametrize("method", ["GET", "POST"])
@pytest.mark.parametrize(
    "fault",
    [
        503,
        Reset(),
        Reply(json=items(9), cut=20),
        Reply(429, headers={"Retry-After": "0"}),
        Reply(202, json=[]),
        Raw(b'HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n[{"id": 1}, {"i'),
    ],
    ids=["503", "reset", "cut", "429", "not ready", "cut without a length"],
)
def test_a_failing_page_is_retried_alone(api, method, fault):
    api.on("/items", items(1), fault, fault, items(2, 1), [])

    assert list(source(method=method, paginator=PageNumber())) == items(2)
    assert asked(api, "page") == ["1", "2", "2", "2", "3"]


def test_a_page_that_keeps_failing_is_a_retryable_error(api):
    api.on("/items", items(1), 503)

    with pytest.raises(UpstreamError) as failure:
        list(source(paginator=PageNumber()))

    assert (failure.value.retryable, failure.value.http_status) == (True, 503)


GRAPHQL = {"records": "data", "fail_when": "errors", "retry_when": "errors[?code == 'THROTTLED']"}


def test_retry_when_is_judged_before_fail_when(api):
    api.on("/items", {"errors": [{"code": "THROTTLED"}]}, {"data": items(1), "errors": []})

    assert list(source(**GRAPHQL)) == items(1)


def test_retry_when_gives_up_as_the_policy_says(api):
    api.on("/items", {"errors": [{"code": "THROTTLED"}]})

    with pytest.raises(UpstreamError, match="meets retry_when") as failure:
        list(source(**GRAPHQL))

    assert failure.value.retryable
    assert len(api.requests) == 3


def test_fail_when_fails_a_page_that_also_has_records(api):
    api.on("/items", {"data": items(1), "errors": [{"message": "No access to sales", "token": "abcd1234"}]})

    with pytest.raises(UpstreamError, match="No access to sales") as failure:
        list(source(**GRAPHQL))

    assert not failure.value.retryable
    assert "abcd1234" not in str(failure.value)
    assert len(api.requests) == 1


def test_one_page_is_fetched_ahead_and_no_more(api):
    api.on("/items", by_cursor(items(20), 2))
    rows = iter(source(records="data", paginator=CURSOR))

    assert next(rows) == items(1)[0]
    wait_until(lambda: len(api.requests) >= 2, "the second page")
    rows.close()
    wait_until(lambda: not workers(), "the worker's end")
    assert asked(api, "cursor") == [None, "c2"]


def test_closing_a_read_ends_a_workers_wait(api, events):
    api.on("/items", items(1), 503)
    rows = iter(source(paginator=PageNumber(), policy=Policy(base_delay=3600, max_delay=3600)))

    next(rows)
    wait_until(lambda: events.named("retry"), "the retry")
    rows.close()

    wait_until(lambda: not workers(), "the worker's end", timeout=60)
    assert len(api.requests) == 2


def test_a_deferrable_read_sleeps_through_a_rate_limit_once_it_has_a_page(api):
    read = source(paginator=PageNumber(), policy=Policy(max_sleep=0.05))
    spent = Reply(429, headers={"Retry-After": "0.3"})
    api.on("/items", items(1), spent, items(2, 1), [], spent)

    with guards.parking_allowed():
        assert list(read) == items(2)
        with pytest.raises(RateLimitedError):
            list(read)


def test_a_page_is_limited_after_decompression_in_bounded_memory(api):
    api.on("/warm", [])
    api.on(
        "/items",
        Reply(body=gzip.compress(b"[" + b" " * 50_000_000 + b"]", 1), headers={"Content-Encoding": "gzip"}),
    )
    list(source("warm"))

    tracemalloc.start()
    try:
        with pytest.raises(ParseError, match="limit of 1,000,000 bytes"):
            list(source(max_page_bytes=1_000_000))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

    assert peak < 10_000_000
    assert len(api.requests) == 2


def test_nesting_is_limited_and_the_limit_can_be_raised(api):
    body = '[{"a":' + "[" * 299 + "]" * 299 + "}]"
    api.on("/items", Reply(body=body))

    with pytest.raises(ParseError, match=r"max_depth \(200\)"):
        list(source())
    assert list(source(max_depth=301)) == json.loads(body)


@pytest.mark.parametrize("auth", [None, BearerAuth(), ApiKeyAuth(header="X-Key"), ApiKeyAuth(param="k")])
def test_credentials_do_not_follow_a_next_link_to_another_origin(
    api, other_server, add_connection, events, auth
):
    add_connection("api", host=api.url, login="me", password="pass-word", extra={"X-Tenant": "extra-word"})
    api.on("/items", Reply(json=items(1), headers={"Link": f"<{other_server.url}/two>; rel=next"}))
    other_server.on("/two", Reply(json=items(2, 1), headers={"Link": f"<{api.url}/three>; rel=next"}))
    api.on("/three", items(3, 2))
    read = source(paginator=NextUrl(), auth=auth, headers={"X-Own": "own-word"}, params={"p": "param-word"})

    assert list(read) == items(3)
    [abroad], (first, back) = other_server.requests, api.requests
    assert abroad.target == "/two"
    assert "authorization" not in abroad.headers
    assert "-word" not in str(dict(abroad.headers))
    assert dict(back.headers) == dict(first.headers)
    assert (back.headers["x-own"], back.headers["x-tenant"]) == ("own-word", "extra-word")
    assert back.query.get("k") == first.query.get("k")
    assert events.named("next_link_to_other_origin") == [{"conn_id": "api", "origin": other_server.url}]


def test_a_connection_without_a_host_trusts_only_the_endpoints_origin(api, other_server, add_connection):
    add_connection("api", conn_type="http", password="pass-word")
    api.on("/items", Reply(json=items(1), headers={"Link": "</two>; rel=next"}))
    api.on("/two", Reply(json=items(2, 1), headers={"Link": f"<{other_server.url}/three>; rel=next"}))

    with pytest.raises(UpstreamError, match="another origin"):
        list(source(f"{api.url}/items", paginator=NextUrl(), auth=BearerAuth()))

    assert [request.headers["authorization"] for request in api.requests] == ["Bearer pass-word"] * 2
    assert not other_server.requests


def test_a_body_is_not_sent_to_another_origin(api, other_server):
    api.on("/items", Reply(json=items(1), headers={"Link": f"<{other_server.url}/two>; rel=next"}))

    with pytest.raises(UpstreamError, match="another origin"):
        list(source(method="POST", json={"login": "me"}, paginator=NextUrl()))

    assert not other_server.requests


def test_a_key_that_the_api_repeats_stays_out_of_the_error_and_the_repr(api):
    key, header = "param-" + "secret-1", "header-" + "secret-2"
    api.on("/items", Reply(body=f"unknown {key} and {header}"))
    read = source(params={"api_key": key, "day": "monday"}, headers={"X-Auth-Token": header})

    assert repr(read) == "HttpSource('api', GET items?api_key=***&day=monday)"
    with pytest.raises(ParseError) as failure:
        list(read)
    assert failure.value.snippet == "unknown *** and ***"
    assert "secret-" not in "".join(traceback.format_exception(failure.value))
