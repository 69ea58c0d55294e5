"""What a deferred sensor takes to the triggerer, what it leaves behind, and what cannot go."""

import asyncio
import json
import time
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path

import pytest

from airflow_resilience._core.sensing import codec
from airflow_resilience.auth import ApiKeyAuth, BearerAuth, TokenAuth
from airflow_resilience.errors import ConfigError, UpstreamError
from airflow_resilience.partitions import Interval
from airflow_resilience.policy import Policy
from tests.sensors.deferrals import (
    CONTEXT,
    defer,
    fire,
    first_event,
    http_sensor,
    partition_sensor,
    restore,
    sql_sensor,
)

V1 = json.loads((Path(__file__).parents[1] / "formats" / "sensor_triggers_v1.json").read_text())
SECRET = "canary-9e41b7"
DAY = date(2026, 1, 2)


def with_every_option(kind):
    shared = {"policy": Policy(read_timeout=7, retry_statuses=[409]), "silent_fail": True, "timeout": 900}
    conditions = {"until": "status == 'done'", "fail_when": "status == 'failed'", "result": "status"}
    if kind == "partition":
        partition = {"day": Interval.day(DAY, "America/Sao_Paulo"), "amount": Decimal("0.10")}
        return partition_sensor("jobs", partition, marker_table="loads", **shared)
    if kind == "sql":
        sql = "SELECT status FROM jobs WHERE day = %s AND amount = ANY(%s)"
        return sql_sensor(sql, parameters=(DAY, [Decimal("0.10")]), **conditions, **shared)
    request = {"request_params": {"id": [7, 8]}, "headers": {"X-Team": "sales"}, "json": {"deep": [None]}}
    auth = ApiKeyAuth(header="X-Key")
    return http_sensor(method="POST", pending_statuses=[425], auth=auth, **request, **conditions, **shared)


@pytest.fixture
def arrive(api, db, add_connection):
    """Makes true what ``with_every_option`` waits for."""
    from airflow_resilience.hooks.postgres import ResilientPostgresHook

    add_connection("api", conn_type="http", host=api.url, password=SECRET)
    api.on("/job", 425)
    db.execute("CREATE TABLE jobs (day date, amount numeric, status text)")

    def make_true():
        api.on("/job", {"status": "done"})
        partition = with_every_option("partition").partition
        rows = [{"day": DAY, "status": "done"}]
        ResilientPostgresHook("warehouse").swap_partition("jobs", rows, partition, marker_table="loads")

    return make_true


def timeless(row):
    plan = codec.loads(row[1]["plan"])
    pace = plan["pace"]
    pace["deadline"] = round(pace["deadline"] - pace.pop("started_at"))
    return row[0], row[1]["version"], {**plan, "deferred_at": None, "next_poll": None}


def test_every_option_is_stored_as_in_version_1_and_the_triggerer_asks_what_the_worker_asked(arrive, api):
    rows = {kind: defer(with_every_option(kind)) for kind in V1["triggers"]}
    arrive()

    assert {kind: timeless(row) for kind, row in rows.items()} == {
        kind: timeless(row) for kind, row in V1["triggers"].items()
    }
    assert [restore(row).serialize() for row in rows.values()] == list(rows.values())
    assert [fire(row)["outcome"] for row in [*rows.values(), *V1["triggers"].values()]] == ["met"] * 6
    asked = [(r.method, r.target, r.headers["X-Team"], r.headers["X-Key"], r.json) for r in api.requests]
    assert asked == [("POST", "/job?id=7&id=8", "sales", SECRET, {"deep": [None]})] * 3
    assert SECRET not in str(rows)


def test_version_1_events_are_understood_and_written(api):
    from airflow.providers.common.compat.sdk import AirflowSensorTimeout

    met, failed, deadline = (V1["events"][outcome] for outcome in ("met", "failed", "deadline"))
    row = defer(http_sensor())
    api.on("/job", 200)

    assert {**fire(row), "started_at": met["started_at"]} == met
    assert http_sensor().execute(CONTEXT, met) is None
    with pytest.raises(UpstreamError) as raised:
        http_sensor(soft_fail=True).execute(CONTEXT, failed)
    assert (raised.value.source, raised.value.http_status) == ("api", 401)
    with pytest.raises(AirflowSensorTimeout, match="Its last poll saw: HTTP 404"):
        http_sensor().execute(CONTEXT, deadline)
    assert len(api.requests) == 2


def test_a_trigger_of_a_newer_release_fails_its_task_and_not_the_triggerer():
    row = V1["triggers"]["http"][0], {"plan": "in another format", "version": 2}

    assert restore(row).serialize() == row
    with pytest.raises(ConfigError, match="upgrade the triggerer"):
        fire(row)


def test_the_deadline_is_kept_through_a_second_deferral_and_a_restart(api, monkeypatch):
    from airflow.providers.common.compat.sdk import AirflowSensorTimeout

    options = {"until": "done", "result": "file", "timeout": 3600}
    api.on("/job", 404, {"done": True, "file": "a"}, 503, 404)
    first = defer(http_sensor(**options))
    second = defer(http_sensor(**options), fire(first))  # The worker could not fetch the result.

    async def triggerer_that_is_stopped():
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(first_event(second), 0.2)

    asyncio.run(triggerer_that_is_stopped())
    an_hour_on = time.time() + 3600
    monkeypatch.setattr(time, "time", lambda: an_hour_on)
    event = fire(second)

    assert codec.loads(second[1]["plan"])["pace"] == codec.loads(first[1]["plan"])["pace"]
    with pytest.raises(AirflowSensorTimeout, match="It waited 1h"):
        http_sensor(**options).execute(CONTEXT, event)


def test_a_rescheduled_sensor_counts_from_its_first_poll(api):
    from types import SimpleNamespace

    from airflow.providers.common.compat.sdk import AirflowSensorTimeout

    began = datetime.now(timezone.utc) - timedelta(hours=1)
    with pytest.raises(AirflowSensorTimeout):
        http_sensor(deferrable=False).execute(
            {"ti": SimpleNamespace(get_first_reschedule_date=lambda _: began)}
        )


def test_without_a_triggerer_the_worker_makes_the_last_poll(api):
    from airflow.providers.common.compat.sdk import AirflowSkipException

    def resume(why, **options):
        return http_sensor(**options).resume_execution("__fail__", {"error": why}, CONTEXT)

    api.on("/job", {"file": "a.csv"}, 404, 401)

    assert resume("Trigger timeout", result="file") == "a.csv"
    with pytest.raises(AirflowSkipException, match="It waited 1h"):
        resume("Trigger timeout", soft_fail=True)
    with pytest.raises(UpstreamError):
        resume("Trigger timeout", soft_fail=True)
    with pytest.raises(Exception, match=r"^Trigger failure"):
        resume("Trigger failure", soft_fail=True)
    with pytest.raises(AirflowSkipException, match="never_fail"):
        resume("Trigger failure", never_fail=True)


UNDEFERRABLE = {
    "response_check": lambda **options: http_sensor(response_check=bool, **options),
    "a TokenAuth": lambda **options: http_sensor(auth=TokenAuth(fetch=str), **options),
    "type set": lambda **options: http_sensor(request_params={"id": {1}}, **options),
    "type object": lambda **options: sql_sensor("SELECT %s", parameters=[object()], **options),
    "type range": lambda **options: partition_sensor("t", {"n": range(3)}, **options),
}


@pytest.mark.parametrize("obstacle", UNDEFERRABLE)
def test_what_cannot_be_deferred_is_refused_when_the_dag_is_parsed(obstacle, monkeypatch):
    with pytest.raises(ConfigError, match=f"'wait' cannot be deferred: .*{obstacle}"):
        UNDEFERRABLE[obstacle]()

    monkeypatch.setenv("AIRFLOW__OPERATORS__DEFAULT_DEFERRABLE", "True")
    sensor = UNDEFERRABLE[obstacle](deferrable=None)
    assert (sensor.deferrable, sensor.mode) == (False, "reschedule")


def test_a_subclass_with_its_own_poke_is_not_deferred(api):
    class Twice(type(http_sensor())):
        def poke(self, context):
            return super().poke(context) and super().poke(context)

    api.on("/job", 200, 404, 200)
    options = {"task_id": "wait", "http_conn_id": "api", "endpoint": "job", "poke_interval": 0.01}

    Twice(mode="poke", **options).execute(CONTEXT)

    assert len(api.requests) == 4
    with pytest.raises(ConfigError, match="its own poke"):
        Twice(deferrable=True, **options)


@pytest.mark.parametrize(
    "options",
    [
        {"endpoint": "job?token=abc123"},
        {"endpoint": f"job/{SECRET}", "auth": BearerAuth()},
        {"request_params": {"key": "abc123"}},
        {"headers": {"Authorization": "Bearer abc123"}},
        {"method": "POST", "json": {"login": {"password": "abc123"}}},
    ],
    ids=str,
)
def test_a_request_that_holds_a_secret_is_rescheduled_rather_than_stored(
    options, api, add_connection, events
):
    from airflow_resilience._airflow.compat import AirflowRescheduleException

    add_connection("api", conn_type="http", host=api.url, password=SECRET)

    with pytest.raises(AirflowRescheduleException):
        http_sensor(**options).execute(CONTEXT)

    assert "secret" in events.named("sensor.not_deferred")[0]["reason"]
