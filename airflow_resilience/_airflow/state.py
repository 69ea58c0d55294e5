"""This process's view of the shared state, as the settings describe it."""

from __future__ import annotations

import asyncio
import functools
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from weakref import WeakKeyDictionary

from airflow_resilience._airflow import settings
from airflow_resilience._airflow.compat import conf
from airflow_resilience._airflow.connections import get_async_connection, get_connection
from airflow_resilience._airflow.libpq import connect_parameters
from airflow_resilience._core import events
from airflow_resilience._core.guard.sqlite_store import SqliteStore
from airflow_resilience._core.guard.state import SharedState
from airflow_resilience._core.guard.store import MemoryStore

_LOOK_UP_AGAIN_AFTER = 60.0  # So that a triggerer notices a rotated password.


def shared_state() -> SharedState:
    """For tasks: falls back to this host's file and then to memory, and never fails."""
    if (conn_id := settings.option("state_conn_id")) is None:
        return _local(settings.state_path())
    fleet = _fleet(conn_id, settings.state_path())
    if fleet.needs_lookup():
        with fleet.lookup():
            fleet.store.parameters = connect_parameters(get_connection(conn_id))
    return fleet.state


async def async_shared_state() -> SharedState:
    """As ``shared_state``, for an event loop."""
    if (conn_id := settings.option("state_conn_id")) is None:
        return _local(settings.state_path())
    fleet = _fleet(conn_id, settings.state_path())
    async with fleet.locks.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
        if fleet.needs_lookup():
            with fleet.lookup():
                fleet.store.parameters = connect_parameters(await get_async_connection(conn_id))
    return fleet.state


def strict_state() -> SharedState:
    """For tools: the configured store alone, raising ``StoreUnavailable`` rather than show another."""
    if settings.option("state_conn_id") is None:
        return SharedState(_file(settings.state_path()))
    return SharedState(shared_state().stores[0])


def executor_spans_hosts() -> bool:
    executors = (conf.get("core", "executor", fallback="") or "").split(",")
    return any(name.strip() and "LocalExecutor" not in name for name in executors)


class _Fleet:
    """The PostgreSQL store, and when its Connection was last looked up."""

    def __init__(self, conn_id: str, path: Path) -> None:
        from airflow_resilience._core.guard.postgres_store import PostgresStore

        self.store = PostgresStore(f"PostgreSQL Connection {conn_id!r}")
        self.state = SharedState(self.store, _file(path), MemoryStore())
        self.locks: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Lock] = WeakKeyDictionary()
        self._fresh_until = 0.0

    def needs_lookup(self) -> bool:
        return time.monotonic() >= self._fresh_until

    @contextmanager
    def lookup(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Reported by the store when it is next used.
            self.store.why_no_parameters = str(error)
        self._fresh_until = time.monotonic() + _LOOK_UP_AGAIN_AFTER


_fleet = functools.cache(_Fleet)
_file = functools.cache(SqliteStore)


@functools.cache
def _local(path: Path) -> SharedState:
    if executor_spans_hosts():
        advice = "Each host has its own circuits and quotas. Set [resilience] state_conn_id to share them."
        events.warn("state.not_shared", advice=advice)
    return SharedState(_file(path), MemoryStore())
