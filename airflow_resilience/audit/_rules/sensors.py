"""sensor-slot and sensor-timeout."""

from __future__ import annotations

from collections.abc import Iterator

from airflow_resilience._airflow.compat import conf
from airflow_resilience._durations import show
from airflow_resilience.audit._budget import seconds
from airflow_resilience.audit._code import function_of
from airflow_resilience.audit._dags import DagView, Hit
from airflow_resilience.audit._tasks import TaskView

_SHORT_WAIT = 300.0
_SEVEN_DAYS = 7 * 86400.0
_WAITS_FOR_THE_CLOCK = ("TimeSensor", "DateTimeSensor", "TimeDeltaSensor", "WaitSensor")


def sensor_slot(dag: DagView) -> Iterator[Hit]:
    for task in filter(is_sensor, dag.tasks):
        if holds_slot(task) and not task.states("mode") and (held := _longest_hold(task)) > _SHORT_WAIT:
            yield Hit(f"It may hold a worker slot for {show(held)} while it waits.", task)


def sensor_timeout(dag: DagView) -> Iterator[Hit]:
    for task in filter(is_sensor, dag.tasks):
        if not task.states("timeout") and _timeout(task) >= _SEVEN_DAYS and not _ends_by_itself(task):
            yield Hit(
                f"It has no timeout of its own, so it waits for {show(_timeout(task))} before it fails.", task
            )


def is_sensor(task: TaskView) -> bool:
    return task.is_a("BaseSensorOperator")


def holds_slot(task: TaskView) -> bool:
    # No mode is the default of this provider's sensors, which then reschedule or defer.
    if task.value("mode") in ("reschedule", None) or task.value("start_from_trigger") is True:
        return False
    if (deferrable := task.value("deferrable")) is not None:
        return not deferrable
    execute = function_of(getattr(task.operator_class, "execute", None))
    return execute is None or "defer" not in execute.__code__.co_names  # Some sensors always defer.


def _ends_by_itself(task: TaskView) -> bool:
    counts_polls = task.value("deferrable") is True and bool(
        task.value("max_retries") or task.value("max_attempts")
    )
    return counts_polls or task.is_a(*_WAITS_FOR_THE_CLOCK)


def _timeout(task: TaskView) -> float:
    if task.value("timeout") is None:
        return float(conf.getfloat("sensors", "default_timeout"))
    return seconds(task.value("timeout")) or 0.0


def _longest_hold(task: TaskView) -> float:
    limits = [_timeout(task), seconds(task.task.execution_timeout)]
    if task.is_a("TimeSensor"):
        limits.append(86400.0)
    if task.is_a("TimeDeltaSensor"):
        limits.append(seconds(task.value("delta")))
    if task.is_a("WaitSensor"):
        wait = task.value("time_to_wait")
        limits.append(wait * 60 if isinstance(wait, int) else seconds(wait))
    return min(limit for limit in limits if limit is not None)
