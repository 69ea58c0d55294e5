import asyncio
import copy
import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest

from airflow_resilience._airflow.guards import parking_allowed
from airflow_resilience._core.http import sockets
from airflow_resilience.errors import RateLimitedError
from airflow_resilience.hooks.http import ResilientHttpAsyncHook, ResilientHttpHook
from airflow_resilience.operators.http import ResilientHttpOperator
from airflow_resilience.testing import Reply


def connections(server):
    return [request.connection for request in server.requests]


def test_one_socket_serves_calls_retries_and_redirects_until_close(api, clock):
    api.on("x", Reply(503, "busy"), Reply(302, "moved", headers={"Location": "/x"}), 200)
    hook = ResilientHttpHook("GET", "api")
    hook.run("x"), hook.run("x")
    hook.close()
    hook.run("x")
    assert connections(api) == [1, 1, 1, 1, 2]


def test_an_async_session_keeps_its_socket(api, clock):
    async def twice():
        async with ResilientHttpAsyncHook("GET", "api", idempotent=True).session() as session:
            await session.run("x"), await session.run("x")

    api.on("x", Reply(503, "busy"), 200)
    asyncio.run(twice())
    assert connections(api) == [1, 1, 1]


def test_a_socket_that_the_server_closed_costs_no_attempt(api, clock):
    api.on("x", 201)
    hook = ResilientHttpHook("POST", "api")
    hook.run("x")
    api.drop_connections()
    assert (hook.run("x").status_code, connections(api), clock.sleeps) == (201, [1, 2], [])


@pytest.mark.parametrize(("idempotent", "used"), [(False, [1, 2]), (True, [1, 1])])
def test_what_cannot_be_repeated_avoids_a_socket_that_may_be_closing(api, monkeypatch, idempotent, used):
    monkeypatch.setattr(sockets, "SAFE_IDLE", 0.0)
    api.on("x", 201)
    hook = ResilientHttpHook("POST", "api", idempotent=idempotent)
    hook.run("x"), hook.run("x")
    assert connections(api) == used


@pytest.mark.filterwarnings("ignore:.*use of fork")
def test_a_forked_child_does_not_share_its_parents_socket(api):
    api.on("x", 200)
    hook = ResilientHttpHook("GET", "api")
    hook.run("x")
    child = multiprocessing.get_context("fork").Process(target=hook.run, args=["x"])
    child.start()
    child.join()
    hook.run("x")
    assert (child.exitcode, connections(api)) == (0, [1, 2, 1])


def test_threads_get_their_own_answers_over_few_sockets(api):
    api.on("x", lambda request: [request.query["n"], request.headers["X-N"]])
    hook = ResilientHttpHook("GET", "api")
    hook.run("x", {"n": "first"}, {"X-N": "first"})
    numbers = [str(n) for n in range(160)]
    with ThreadPoolExecutor(16) as threads:
        answers = list(threads.map(lambda n: hook.run("x", {"n": n}, {"X-N": n}).json(), numbers))
    assert answers == [[n, n] for n in numbers]
    assert max(connections(api)) <= 16


def test_a_hook_that_was_used_can_be_copied_and_carries_no_password(call, api, add_connection):
    add_connection("api", conn_type="http", host=api.url, login="ann", password="kept-out")
    api.on("x", 200)
    hook = call.hook(**{} if call.is_async else {"tcp_keep_alive": False})  # Its adapter cannot be copied.
    call.run(hook)
    assert b"kept-out" not in pickle.dumps(hook)
    for twin in (copy.deepcopy(hook), pickle.loads(pickle.dumps(hook))):
        assert call.run(twin).status == 200


def test_a_deferrable_read_keeps_its_place_and_its_socket_through_a_long_wait(api, clock):
    long_wait = Reply(429, headers={"Retry-After": 900})
    api.on("x", long_wait, [1], long_wait, [2])
    with parking_allowed(), pytest.raises(RateLimitedError):
        ResilientHttpHook("GET", "api").run("x")
    clock.now += 900
    operator = ResilientHttpOperator(
        task_id="read",
        http_conn_id="api",
        method="GET",
        endpoint="x",
        deferrable=True,
        pagination_function=lambda response: {"data": {"page": 2}} if response.json() == [1] else None,
    )
    assert operator.execute({}) == ["[1]", "[2]"]
    assert (clock.sleeps, connections(api)[1:]) == ([900], [2, 2, 2])
