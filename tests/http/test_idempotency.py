import io
import json
import uuid
from datetime import date
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

import pytest
import requests
from airflow.sdk import DAG, task

from airflow_resilience._airflow.compat import task_context
from airflow_resilience.auth import BearerAuth
from airflow_resilience.errors import ConfigError, UpstreamError
from airflow_resilience.hooks.http import ResilientHttpHook
from airflow_resilience.testing import Reset

STORED = json.loads((Path(__file__).parents[1] / "formats" / "idempotency_keys_v1.json").read_text())
#: What the fixture names but JSON cannot hold.
BODIES = {
    "bytes": lambda: {"data": b"\x00\xff"},
    "file": lambda: {"data": io.BytesIO(b"id\n1\n")},
    "upload": lambda: {"files": {"report": ("a.csv", io.BytesIO(b"id\n1\n"), "text/csv")}},
    "typed form": lambda: {"data": {"day": date(2026, 1, 2), "amount": Decimal("1.50"), "tags": {"b", "a"}}},
    "mixed keys": lambda: {"json": {1: "a", "b": 2}},
}


@pytest.fixture
def api(api):
    api.on("*", 201)
    return api


def keys(api):
    return [request.headers.get("Idempotency-Key") for request in api.requests]


def running(retries=0, **identity):
    ti = {"dag_id": "orders", "task_id": "charge", "run_id": "run 1", "map_index": -1, **identity}
    return task_context({"ti": SimpleNamespace(**ti), "task": SimpleNamespace(retries=retries)})


@pytest.mark.parametrize("case", STORED["cases"], ids=lambda case: case["name"])
def test_version_1_keys_never_change(api, case):
    """A task that is retried after an upgrade must send the key that it sent before."""
    hook = ResilientHttpHook(case["method"], "api", idempotency_key=case["scope"])
    with running(**case.get("task", {})):
        hook.run(**case["request"], **BODIES.get(case["name"], dict)())
    assert keys(api) == [case["key"]]


def test_both_hooks_send_the_stored_key_on_every_attempt(call, api):
    case = STORED["cases"][0]
    api.on("*", Reset(), 503, 201)
    call(case["method"], idempotency_key=case["scope"], **case["request"])
    assert keys(api) == [case["key"]] * 3
    assert uuid.UUID(case["key"]).version == 4


def test_whatever_tells_requests_apart_changes_the_key(call, api, add_connection):
    add_connection("twin", api.url)
    changes = [
        {},
        {"idempotency_key": "run 2"},
        {"conn_id": "twin"},
        {"method": "PATCH"},
        {"endpoint": "y"},
        {"endpoint": "x?page_token=2"},
        {"headers": {"X-Account": "2"}},
        *({"json": body} for body in ({"a": 1}, {"a": "1"}, {"a": True}, {"a": 1.0}, [["a", 1]])),
        *({"json": body} for body in ([1, 2], [2, 1], {"api_key": "a"}, {"api_key": "b"})),
        {"data": {"a": 1}},
        {"data": b"a"},
        {"data": io.BytesIO(b"b")},
    ]
    for change in changes:
        call(**{"method": "POST", "idempotency_key": "run 1", **change})
    assert len(set(keys(api))) == len(changes)


def test_order_credentials_and_tracing_do_not(call, api, add_connection):
    for n, (query, body) in enumerate([("a=1&b=2", {"a": 1, "b": 2}), ("b=2&a=1", {"b": 2, "a": 1})]):
        add_connection("api", conn_type="http", host=api.url, password=f"password-{n}")
        headers = dict.fromkeys(["X-Api-Key", "X-Request-Id", "traceparent", "Date"], f"value-{n}")
        endpoint = f"x?{query}&access_token=token-{n}"
        call("POST", endpoint, json=body, headers=headers, auth=BearerAuth(), idempotency_key="run 1")
    assert keys(api)[0] == keys(api)[1] is not None


def test_an_upload_is_known_by_its_name_and_content_and_not_its_boundary(call, api, tmp_path):
    hook = call.hook("POST", idempotency_key="run 1")
    for name, content in (("a.csv", "one"), ("a.csv", "one"), ("b.csv", "one"), ("a.csv", "two")):
        (tmp_path / name).write_text(content)
        with open(tmp_path / name, "rb") as file:
            call.run(hook, **{"data" if call.is_async else "files": {"report": file}})
        assert f"\r\n{content}\r\n".encode() in api.requests[-1].body
    assert [keys(api).index(key) for key in keys(api)] == [0, 0, 2, 3]


def test_true_is_the_task_instance(call, api):
    others = [{"dag_id": "b"}, {"task_id": "b"}, {"run_id": "b"}, {"map_index": 0}]
    for identity in ({}, {"try_number": 2}, {"map_index": None}, *others):
        with running(**identity):
            call("POST", idempotency_key=True)
    assert [keys(api).index(key) for key in keys(api)] == [0, 0, 0, 3, 4, 5, 6]


def test_a_task_that_is_retried_has_one_effect(api, run_dag):
    with DAG("keyed") as dag:

        @task(retries=1, retry_delay=0)
        def charge(ti=None):
            ResilientHttpHook("POST", "api", idempotency_key=True).run("charges", json={"order": 7})
            if ti.try_number == 1:
                raise RuntimeError("The worker is lost.")

        charge()
    run_dag(dag)
    first, second = keys(api)
    assert first == second is not None


def test_the_callers_own_key_is_sent_as_it_is_under_any_header(call, api):
    call("POST", idempotency_key="run 1", headers={"idempotency-key": "mine"})
    call("POST", idempotency_key="run 1", idempotency_header="X-Once")
    call("PUT", idempotency_key="run 1")
    assert keys(api) == ["mine", None, None]
    assert uuid.UUID(api.requests[1].headers["X-Once"])


def test_a_request_prepared_by_hand_gets_a_key_too(api):
    hook = ResilientHttpHook("POST", "api", idempotency_key="run 1")
    session = hook.get_conn()
    for order in (1, 1, 2):
        request = requests.Request("POST", hook.url_from_endpoint("x"), json={"order": order})
        hook.run_and_check(session, session.prepare_request(request), {})
    assert [keys(api).index(key) for key in keys(api)] == [0, 0, 2]


def test_a_409_is_waited_out_only_while_an_earlier_attempt_may_be_running(call, api, clock):
    api.on("*", Reset(), 409, 201, 409)
    assert call("POST", idempotency_key="run 1").status == 201
    with pytest.raises(UpstreamError, match=r"^409:") as raised:
        call("POST", idempotency_key="run 2")
    assert (raised.value.retryable, len(api.requests)) == (False, 4)


@pytest.mark.parametrize(
    "arguments",
    [
        {"idempotency_key": True},
        {"idempotency_key": ""},
        {"idempotency_key": "{{ run_id }}"},
        {"idempotency_key": 7},
        {"idempotent": "False"},
        {"idempotency_key": "run 1", "data": iter([b"once"])},
        {"idempotency_key": "run 1", "data": {"a": object()}},
    ],
)
def test_a_key_that_would_be_wrong_is_refused(call, api, arguments):
    with pytest.raises(ConfigError, match="idempoten"):
        call("POST", **arguments)
    assert api.requests == []


@pytest.mark.parametrize(
    ("retries", "arguments", "warnings"),
    [(2, {}, 1), (0, {}, 0), (2, {"idempotency_key": True}, 0), (2, {"idempotent": True}, 0)],
)
def test_an_unkeyed_post_in_a_task_with_retries_warns_once(call, api, events, retries, arguments, warnings):
    hook = call.hook("POST", **arguments)
    with running(retries):
        call.run(hook), call.run(hook)
    assert len(events.named("unkeyed_write")) == warnings
