"""1,000 deferred sensors on one event loop, against the stock triggers. Name cases to run only those.

Ours start at once, as after a triggerer's restart. The stock ones, which would all poll in the same instant,
are started evenly over one interval. Both log at INFO, to nowhere, and read their Connection from the
environment: in a triggerer, each stock poll would also ask Airflow for it.
"""

import asyncio
import functools
import gc
import multiprocessing
import os
import pkgutil
import socket
import statistics
import sys
import tempfile
import time
from contextlib import contextmanager
from types import SimpleNamespace

os.environ["AIRFLOW__LOGGING__LOGGING_LEVEL"] = "INFO"

import psutil
import psycopg
from aiohttp import web
from airflow.providers.common.compat.sdk import TaskDeferred
from airflow.providers.common.sql.triggers.sql import SqlSensorTrigger
from airflow.providers.http.triggers.http import HttpSensorTrigger

from airflow_resilience._core import events
from airflow_resilience.demo._postgres import PostgresServer
from airflow_resilience.sensors.http import ResilientHttpSensor
from airflow_resilience.sensors.postgres import PostgresSqlSensor
from benchmarks.measure import table

TRIGGERS = 1000
INTERVAL = 5
SECONDS = 12
TICK = 0.01
MOST_LAG_MS = 100
MOST_DATABASE_CONNECTIONS = 4
QUERY = "SELECT count(*) FROM arrivals"
#: name: (what the table calls it, the API's status)
CASES = {"404": ("HTTP, 404", 404), "429": ("HTTP, 429", 429), "sql": ("SQL, no row yet", None)}
MEASURES = ("lag p99 ms", "worst ms", "longest GC ms", "added MiB", "polls sent", "of a core", "connections")

processes = multiprocessing.get_context("fork")
status, polls, sockets = (processes.RawValue("i") for _ in range(3))


def serve(listener):
    seen = set()

    async def answer(request):
        polls.value += 1
        sockets.value += request.transport not in seen
        seen.add(request.transport)
        return web.Response(status=status.value, headers={"Retry-After": "2"} if status.value == 429 else {})

    app = web.Application()
    app.router.add_get("/job", answer)
    web.run_app(app, sock=listener, print=None, access_log=None, backlog=TRIGGERS)


class CountedSqlTrigger(SqlSensorTrigger):
    def _poll(self):
        rows = super()._poll()
        polls.value += 1
        return rows


def count_our_query(event, _fields):
    polls.value += event == "resilience.sensor.waiting"


def deferred(case):
    """The class path and the arguments that a real sensor hands to Airflow."""
    shared = {"task_id": "wait", "deferrable": True, "poke_interval": INTERVAL, "exponential_backoff": False}
    if case == "sql":
        sensor = PostgresSqlSensor(conn_id="warehouse", sql=QUERY, **shared)
    else:
        sensor = ResilientHttpSensor(http_conn_id="api", endpoint="job", **shared)
    try:
        sensor.execute({"ti": SimpleNamespace(get_first_reschedule_date=lambda _: None)})
    except TaskDeferred as deferral:
        return deferral.trigger.serialize()
    raise AssertionError("the sensor did not defer")


async def first_event(build, delay):
    await asyncio.sleep(delay)
    async for event in build().run():
        return event.payload


async def watch(build, spread, finish):
    me, lags = psutil.Process(), []
    memory, cpu, end = me.memory_info().rss, time.process_time(), time.monotonic() + SECONDS
    tasks, collections = [], []
    gc.callbacks.append(lambda *_: collections.append(1000 * time.monotonic()))  # At each start and stop.
    while (now := time.monotonic()) < end:
        if len(tasks) < TRIGGERS:  # A triggerer, too, lets the loop run between them.
            batch = range(len(tasks), len(tasks) + 50)
            tasks += [asyncio.create_task(first_event(build, spread * n / TRIGGERS)) for n in batch]
        await asyncio.sleep(TICK)
        lags.append(1000 * (time.monotonic() - now - TICK))
    figures = {
        "lag": statistics.quantiles(lags, n=100, method="inclusive")[-1],
        "worst": max(lags),
        "gc": max(stop - start for start, stop in zip(collections[::2], collections[1::2], strict=False)),
        "cpu": time.process_time() - cpu,
        "memory": (me.memory_info().rss - memory) / 2**20,
        "polls": polls.value,
        "sockets": sockets.value,
    }
    assert not any(task.done() for task in tasks), "a trigger stopped waiting"
    if finish:
        finish()
        outcomes = await asyncio.wait_for(asyncio.gather(*tasks), 60)
        assert [event["outcome"] for event in outcomes] == ["met"] * TRIGGERS
    return figures


def ours(case, serialized):
    def finish():
        status.value = 200
        if case == "sql":
            with psycopg.connect(os.environ["AIRFLOW_CONN_WAREHOUSE"], application_name="bench") as database:
                database.execute("INSERT INTO arrivals VALUES (1)")

    path, arguments = serialized
    if case == "sql":
        events.listeners.append(count_our_query)
    return watch(functools.partial(pkgutil.resolve_name(path), **arguments), 0, finish)


def stock(case, _serialized):
    def build():
        if case == "sql":
            return CountedSqlTrigger(sql=QUERY, conn_id="warehouse", poke_interval=INTERVAL)
        return HttpSensorTrigger("job", "api", poke_interval=INTERVAL)

    return watch(build, INTERVAL, None)


def apart(work, meanwhile=lambda: None):
    """The result of ``work`` in a process of its own, with circuits of its own and no output."""
    results, sender = processes.Pipe(duplex=False)

    def child():
        for stream in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        try:
            sender.send(work())
        except Exception as error:
            sender.send(RuntimeError(repr(error)))

    with tempfile.TemporaryDirectory() as home:
        os.environ["AIRFLOW__RESILIENCE__STATE_PATH"] = f"{home}/state.db"
        process = processes.Process(target=child)
        process.start()
        sender.close()
        while not results.poll(0.1):
            meanwhile()
        result = results.recv()
        process.kill()
        process.join()
    if isinstance(result, Exception):
        raise result
    return result


def measure(contender, case, serialized, database):
    others = """
        SELECT pid FROM pg_stat_activity
        WHERE backend_type = 'client backend' AND application_name <> 'bench'"""
    held = []

    def work():
        loop = asyncio.new_event_loop()  # Never closed: cancelling a thousand spinning triggers takes long.
        return loop.run_until_complete(contender(case, serialized))

    database.execute("TRUNCATE arrivals")
    status.value, polls.value, sockets.value = CASES[case][1] or 0, 0, 0
    figures = apart(work, lambda: held.append(len(database.execute(others).fetchall())))
    return {**figures, "held": max(held)}


@contextmanager
def servers():
    with socket.create_server(("127.0.0.1", 0)) as listener, PostgresServer() as postgres:
        api = processes.Process(target=serve, args=(listener,), daemon=True)
        api.start()
        os.environ["AIRFLOW_CONN_API"] = f"http://127.0.0.1:{listener.getsockname()[1]}"
        os.environ["AIRFLOW_CONN_WAREHOUSE"] = postgres.uri()
        with psycopg.connect(postgres.uri(), autocommit=True, application_name="bench") as database:
            database.execute("CREATE TABLE arrivals (id int)")
            yield database
        api.kill()


def row(case, name, figures):
    connections = f"{figures['held']} at most at once" if case == "sql" else f"{figures['sockets']:,} opened"
    numbers = (f"{figures[key]:,.0f}" for key in ("lag", "worst", "gc", "memory", "polls"))
    return CASES[case][0], name, *numbers, f"{figures['cpu'] / SECONDS:.0%}", connections


def ratios(case, mine, theirs):
    cost = (theirs["cpu"] / theirs["polls"]) / (mine["cpu"] / mine["polls"])
    per_poll = "" if case == "429" else f"{cost:.1f}x"  # Most of ours are rightly never sent.
    return CASES[case][0], *(f"{theirs[key] / mine[key]:.1f}x" for key in ("lag", "polls")), per_poll


def main(cases):
    with servers() as database:
        status.value = 404
        serialized = apart(lambda: {case: deferred(case) for case in cases})
        time.sleep(1.3 * INTERVAL)  # Until their next poll is overdue.
        results = {
            case: [measure(contender, case, serialized[case], database) for contender in (ours, stock)]
            for case in cases
        }
    print(f"{TRIGGERS:,} triggers that poll every {INTERVAL} s, watched for {SECONDS} s.")
    print(f"Lag is how late a {1000 * TICK:g} ms sleep wakes. GC is Python's garbage collector.\n")
    table(
        ("answer", "triggers", *MEASURES),
        [row(case, *each) for case in cases for each in zip(("ours", "stock"), results[case], strict=True)],
    )
    table(("stock / ours", "lag p99", "polls sent", "CPU a poll"), [ratios(c, *results[c]) for c in cases])
    lag, held = (max(mine[key] for mine, _ in results.values()) for key in ("lag", "held"))
    if lag >= MOST_LAG_MS or held > MOST_DATABASE_CONNECTIONS:
        sys.exit(
            f"Missed: lag {lag:.0f} ms (under {MOST_LAG_MS}), "
            f"{held} database connections (at most {MOST_DATABASE_CONNECTIONS})"
        )


if __name__ == "__main__":
    main(sys.argv[1:] or list(CASES))
