"""Bodies that are not in memory, in both directions."""

import asyncio
import io
import time

import aiohttp
import pytest
import requests
import tenacity

from airflow_resilience.auth import TokenAuth
from airflow_resilience.errors import CircuitOpenError, ConfigError, ResilienceError, UpstreamError
from airflow_resilience.hooks.http import ResilientHttpAsyncHook, ResilientHttpHook
from airflow_resilience.policy import Policy
from airflow_resilience.testing import Refuse, Reply, Reset

CONTENT = bytes(range(256)) * 2048
AGAIN = Reply(307, headers={"Location": "/x"})


@pytest.fixture
def one_shot(call):
    """A body that can be read only once."""

    async def pieces():
        yield b"one,"
        yield b"two"

    return pieces() if call.is_async else iter([b"one,", b"two"])


def test_a_read_that_outlives_its_attempt_takes_nothing_from_the_next(call, api):
    class Slow(io.BytesIO):
        def read(self, size=-1):
            time.sleep(0.03)
            return super().read(size)

    api.on("x", 503, 200)
    call("PUT", data=Slow(CONTENT), policy={"read_timeout": 5, "base_delay": 0, "max_attempts": 2})
    assert api.requests[-1].body == CONTENT


def test_a_file_is_sent_whole_again_from_where_it_stood(call, api, tmp_path):
    (tmp_path / "body").write_bytes(b"skipped" + CONTENT)
    api.on("x", Reset(), 503, AGAIN, 401, 200)
    with open(tmp_path / "body", "rb") as file:
        file.seek(len("skipped"))
        call("POST", data=file, idempotency_key="run 1", auth=TokenAuth(lambda _: "token-1"))
        assert not file.closed
    assert [request.body == CONTENT for request in api.requests] == [True] * 5
    assert {request.headers["Content-Length"] for request in api.requests} == {str(len(CONTENT))}


def test_a_form_with_a_file_is_the_same_on_each_attempt(call, api):
    api.on("x", 503, 200)
    call.run(call.hook("PUT"), **{"data" if call.is_async else "files": {"report": io.BytesIO(CONTENT)}})
    first, second = api.requests
    assert CONTENT in first.body and first.body == second.body


@pytest.mark.parametrize("fault", [503, 429, Reset(), AGAIN], ids=["503", "429", "reset", "307"])
def test_a_spent_stream_is_never_sent_as_an_empty_body(call, api, one_shot, fault):
    api.on("x", fault, 200)
    with pytest.raises(ResilienceError, match="cannot be sent again") as raised:
        call("PUT", data=one_shot)
    assert (raised.value.retryable, [request.body for request in api.requests]) == (False, [b"one,two"])


def test_nor_with_a_new_token(call, api, one_shot):
    api.on("x", 401, 200)
    with pytest.raises(UpstreamError, match=r"^401:"):
        call("PUT", data=one_shot, auth=TokenAuth(lambda _: "token-1"))
    assert len(api.requests) == 1


def test_a_stream_that_never_left_is_still_whole(call, api, clock, one_shot, monkeypatch):
    sleep = clock.sleep
    monkeypatch.setattr(clock, "sleep", lambda seconds: (sleep(seconds), api.up()))
    api.on("x", 201)
    api.down(Refuse())
    call("POST", data=one_shot)
    assert (clock.sleeps, [request.body for request in api.requests]) == ([1], [b"one,two"])


def test_the_callers_own_retries_rewind_or_refuse_too(api):
    retry = {"stop": tenacity.stop_after_attempt(2), "reraise": True}
    hook = ResilientHttpHook("PUT", "api")
    api.on("x", 503, 200, 503, 200)
    hook.run_with_advanced_retry(retry, "x", io.BytesIO(b"file"))
    with pytest.raises(ConfigError, match="cannot be sent again"):
        hook.run_with_advanced_retry(retry, "x", data=iter([b"once"]))
    assert [request.body for request in api.requests] == [b"file", b"file", b"once"]


def test_a_download_is_retried_up_to_its_headers_and_may_then_take_its_time(api, clock):
    api.on("x", 503, Reply(body="0123456789", drip=0.08))
    hook = ResilientHttpHook("GET", "api", policy=Policy(attempt_timeout=0.5, max_attempts=5))
    with hook.run("x", extra_options={"stream": True}) as response:
        assert response.raw.read() == b"0123456789"


def test_a_download_that_is_cut_fails_its_reader(api, clock):
    api.on("x", Reply(body=CONTENT, cut=1000))
    response = ResilientHttpHook("GET", "api").run("x", extra_options={"stream": True})
    with pytest.raises(requests.exceptions.ChunkedEncodingError):
        list(response.iter_content(512))


def test_the_headers_of_a_download_close_the_circuit(api, clock):
    api.on("x", 503, Reply(body="." * 9000, drip=1))
    hook = ResilientHttpHook("GET", "api", policy=Policy(failure_threshold=1))
    with pytest.raises(CircuitOpenError):
        hook.run("x")
    clock.now += 60
    with hook.run("x", extra_options={"stream": True}):
        assert clock.circuit().phase == "closed"


def test_an_async_download_streams_over_the_callers_session(api, clock):
    async def first_byte():
        async with aiohttp.ClientSession() as session:
            hook = ResilientHttpAsyncHook("GET", "api")
            async with await hook.run(session, "x", extra_options={"stream": True}) as response:
                return await response.content.readexactly(1)

    api.on("x", 503, Reply(body="a" + "." * 9000, drip=1))
    assert asyncio.run(first_byte()) == b"a"
