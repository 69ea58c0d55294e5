"""A sensor's way to a triggerer and back, step by step, through Airflow's own storage."""

import asyncio
import pkgutil
from types import SimpleNamespace

import pytest

CONTEXT = {"ti": SimpleNamespace(get_first_reschedule_date=lambda _: None)}
QUICK = {"task_id": "wait", "deferrable": True, "poke_interval": 0.02, "exponential_backoff": False}


def http_sensor(**options):
    from airflow_resilience.sensors.http import ResilientHttpSensor

    return ResilientHttpSensor(**{**QUICK, "http_conn_id": "api", "endpoint": "job", **options})


def sql_sensor(sql, **options):
    from airflow_resilience.sensors.postgres import PostgresSqlSensor

    return PostgresSqlSensor(**{**QUICK, "conn_id": "warehouse", "sql": sql, **options})


def partition_sensor(table, partition, **options):
    from airflow_resilience.sensors.postgres import PostgresPartitionSensor

    return PostgresPartitionSensor(conn_id="warehouse", table=table, partition=partition, **QUICK | options)


def defer(sensor, event=None, context=CONTEXT):
    """The class path and the arguments of its trigger."""
    from airflow.providers.common.compat.sdk import TaskDeferred

    with pytest.raises(TaskDeferred) as deferral:
        sensor.execute(context, event)
    return deferral.value.trigger.serialize()


def restore(row):
    from airflow.models.trigger import Trigger

    path, arguments = row
    return pkgutil.resolve_name(path)(**Trigger(path, arguments).kwargs)


async def first_event(row):
    [event] = [event async for event in restore(row).run()]
    return event.payload


def fire(row):
    return asyncio.run(first_event(row))


async def until(condition):
    for _ in range(3000):
        if condition():
            return
        await asyncio.sleep(0.02)
    raise AssertionError("never true")
