"""Many triggers on one event loop, and what they share."""

import asyncio

from airflow_resilience.auth import BearerAuth
from airflow_resilience.testing import Reply
from airflow_resilience.triggers import _dependency
from tests.sensors.deferrals import defer, fire, first_event, http_sensor, sql_sensor, until

SESSIONS = """
    SELECT pid FROM pg_stat_activity
    WHERE datname = current_database() AND application_name = 'airflow-resilience'"""


def start(row, count):
    return [asyncio.create_task(first_event(row)) for _ in range(count)]


async def outcomes(triggers):
    return {event["outcome"] for event in await asyncio.gather(*triggers)}


def test_triggers_share_four_database_connections_and_replace_those_that_are_cut(db, events):
    db.execute("CREATE TABLE arrivals (id int)")
    row = defer(sql_sensor("SELECT count(*) FROM arrivals", poke_interval=0.2))
    db.wait_for(f"SELECT NOT EXISTS ({SESSIONS})")

    async def triggerer():
        triggers = start(row, 40)
        await until(lambda: len(events.named("sensor.waiting")) > 40)
        held = db.rows(f"SELECT pg_terminate_backend(pid) FROM ({SESSIONS}) AS ours")
        db.execute("INSERT INTO arrivals VALUES (1)")
        return len(held), await outcomes(triggers)

    held, ended = asyncio.run(triggerer())

    assert 1 <= held <= 4
    assert ended == {"met"}
    db.wait_for(f"SELECT NOT EXISTS ({SESSIONS})")
    assert _dependency._in_use == {}


def test_a_cancelled_trigger_leaves_no_query_running(db):
    db.execute("CREATE TABLE arrivals (id int)")
    row = defer(sql_sensor("SELECT pg_sleep(600) IS NULL FROM arrivals"))
    db.execute("INSERT INTO arrivals VALUES (1)")

    async def triggerer():
        [trigger] = start(row, 1)
        await until(lambda: db.rows(f"{SESSIONS} AND wait_event = 'PgSleep'"))
        trigger.cancel()
        await asyncio.wait([trigger])

    asyncio.run(triggerer())

    db.wait_for(f"SELECT NOT EXISTS ({SESSIONS})")


def polls_sent_of(count, row, api, events):
    """How many requests arrive while 100 triggers poll ``count`` times."""

    async def triggerer():
        triggers = start(row, 100)
        await until(lambda: len(events.named("sensor.waiting")) > count)
        for trigger in triggers:
            trigger.cancel()
        await asyncio.wait(triggers, timeout=30)
        assert all(trigger.cancelled() for trigger in triggers)

    asyncio.run(triggerer())
    return len(api.requests) - 1


def test_an_open_circuit_stops_all_their_polls(api, events):
    row = defer(http_sensor())
    api.down(503)

    assert 5 <= polls_sent_of(300, row, api, events) <= 5 + 32


def test_one_retry_after_holds_them_all_back(api, events):
    row = defer(http_sensor())
    api.down(Reply(429, headers={"Retry-After": 600}))

    assert 1 <= polls_sent_of(100, row, api, events) <= 32
    assert min(event["wait"] for event in events.named("sensor.waiting")[1:]) > 500


def test_a_password_that_is_rotated_meanwhile_fails_no_task(api, add_connection):
    def rotate(_request):
        add_connection("api", conn_type="http", host=api.url, password="the-new-one")
        return 404

    add_connection("api", conn_type="http", host=api.url, password="the-old-one")
    api.on("/job", 404, rotate, lambda request: 200 if "new" in request.headers["Authorization"] else 401)

    assert fire(defer(http_sensor(auth=BearerAuth())))["outcome"] == "met"


def test_a_connection_that_only_the_workers_have_is_named(api, monkeypatch, run_dag):
    row = defer(http_sensor())
    monkeypatch.delenv("AIRFLOW_CONN_API")

    event = fire(row)

    assert (event["outcome"], event["error"]["class"]) == ("failed", "ConfigError")
    assert event["error"]["message"].startswith("The triggerer does not find the Connection 'api'")
