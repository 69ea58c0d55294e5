"""One breaker for separate processes, with the default SQLite store and the real clock."""

import asyncio
import multiprocessing
import os
import time
from collections import Counter
from multiprocessing.connection import wait

import pytest

from airflow_resilience._airflow.state import shared_state
from airflow_resilience.errors import CircuitOpenError, UpstreamError
from airflow_resilience.hooks.http import ResilientHttpHook
from airflow_resilience.policy import Policy

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork")

# Forked, as Airflow's task processes are: importing it anew would take each of them seconds.
FORK = multiprocessing.get_context("fork")
ANSWERED, FAILED, REFUSED = 0, 10, 11
RECOVERY = 3600


@pytest.fixture(autouse=True)
def warm(other_server, add_connection, configure):
    configure(recovery_timeout=RECOVERY)
    other_server.on("x", 200)
    ResilientHttpHook("GET", add_connection("warm", other_server.url)).run("x")


def call_and_exit(policy, ready):
    hook = ResilientHttpHook("GET", "api", policy=policy())
    ready()
    try:
        hook.run("x")
    except CircuitOpenError:
        raise SystemExit(REFUSED) from None
    except UpstreamError:
        raise SystemExit(FAILED) from None


def outcomes(count, at_a_time, policy=Policy, ready=int):
    """Yields the exit code of each process as it ends."""
    running = {}
    try:
        while count or running:
            while count and len(running) < at_a_time:
                process = FORK.Process(target=call_and_exit, args=(policy, ready))
                process.start()
                running[process.sentinel], count = process, count - 1
            for sentinel in wait(running):
                running[sentinel].join()
                yield running.pop(sentinel).exitcode
    finally:
        for process in running.values():
            process.kill()
            process.join()


@pytest.fixture
def recovered(api, monkeypatch):
    """The circuit has opened, and its recovery time has passed."""
    api.down(503)
    with pytest.raises(CircuitOpenError):
        ResilientHttpHook("GET", "api", policy=Policy(max_attempts=9, base_delay=0)).run("x")
    api.requests.clear()
    monkeypatch.setattr(shared_state().stores[0], "_clock", lambda: time.time() + RECOVERY)


def test_64_processes_send_a_dead_api_at_most_13_requests(api):
    api.down(503)
    ended = Counter(outcomes(64, 8))
    assert ended[REFUSED] + ended[FAILED] == 64
    assert 5 <= len(api.requests) <= 13


def test_with_a_breaker_each_they_would_send_192(api):
    api.down(503)
    ended = Counter(outcomes(64, 8, lambda: Policy(circuit=f"own-{os.getpid()}", base_delay=0)))
    assert (ended, len(api.requests)) == ({FAILED: 64}, 192)


def test_16_callers_at_once_send_one_probe_to_an_api_that_is_still_dead(api, recovered):
    ended = Counter(outcomes(16, 16, ready=FORK.Barrier(16, timeout=120).wait))
    assert (ended, len(api.requests)) == ({REFUSED: 16}, 1)


def test_and_one_to_an_api_that_is_back_which_then_lets_everyone_in(api, recovered):
    ended = []

    async def once_the_others_have_ended(_):
        while len(ended) + len(api.requests) < 16:  # noqa: ASYNC110 (another thread fills them)
            await asyncio.sleep(0.01)
        return 200

    api.up()
    api.on("x", once_the_others_have_ended, 200)
    for outcome in outcomes(16, 16, ready=FORK.Barrier(16, timeout=120).wait):
        ended.append(outcome)
    assert (Counter(ended), len(api.requests)) == ({REFUSED: 15, ANSWERED: 1}, 1)
    assert list(outcomes(4, 4)) == [ANSWERED] * 4
