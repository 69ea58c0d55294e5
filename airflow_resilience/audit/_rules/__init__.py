"""The rules: each takes a DAG and yields what it finds."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from airflow_resilience.audit._dags import DagView, Hit
from airflow_resilience.audit._rules import (
    credentials,
    cross_dag,
    dag_settings,
    intervals,
    sensors,
    timeouts,
    unsafe_retry,
    wall_clock,
)

CHECKS: dict[str, Callable[[DagView], Iterator[Hit]]] = {
    "task-timeout": timeouts.task_timeout,
    "run-timeout": timeouts.run_timeout,
    "retry-budget": timeouts.retry_budget,
    "sensor-slot": sensors.sensor_slot,
    "sensor-timeout": sensors.sensor_timeout,
    "catchup": dag_settings.catchup,
    "alerts": dag_settings.alerts,
    "empty-interval": intervals.empty_interval,
    "no-interval": intervals.no_interval,
    "wall-clock": wall_clock.wall_clock,
    "unsafe-retry": unsafe_retry.unsafe_retry,
    "credentials": credentials.credentials,
    "cross-dag": cross_dag.cross_dag,
}
