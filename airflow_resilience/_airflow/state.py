"""This process's view of the shared state."""

from __future__ import annotations

import functools
from pathlib import Path

from airflow_resilience._airflow import settings
from airflow_resilience._core.guard.sqlite_store import SqliteStore
from airflow_resilience._core.guard.state import SharedState
from airflow_resilience._core.guard.store import MemoryStore


def shared_state() -> SharedState:
    return _local(settings.state_path())


async def async_shared_state() -> SharedState:
    return _local(settings.state_path())


@functools.cache
def _local(path: Path) -> SharedState:
    return SharedState(SqliteStore(path), MemoryStore())
