"""One client for all the triggers of an event loop that poll one Connection."""

from __future__ import annotations

import asyncio
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any, ClassVar, Generic, TypeVar

from airflow_resilience._airflow.compat import Connection
from airflow_resilience._airflow.connections import MissingConnection, get_async_connection
from airflow_resilience._airflow.guards import async_guard_for
from airflow_resilience._core import events
from airflow_resilience._core.guard.guard import Guard
from airflow_resilience._core.sensing.pace import for_one_poll
from airflow_resilience._core.sensing.sighting import Sighting
from airflow_resilience.errors import ConfigError, ResilienceError
from airflow_resilience.policy import Policy

_C = TypeVar("_C")
_LOOK_UP_AGAIN_AFTER = 60.0  # A lookup is a round trip to Airflow's API server.
_FIELDS = ("conn_type", "host", "port", "schema", "login", "password", "extra")


class Dependency(ABC, Generic[_C]):
    most_at_once: ClassVar[int]

    def __init__(self, conn_id: str) -> None:
        self.conn_id = conn_id
        self.triggers = 0
        # Taken before the guard is asked, so that those in the queue see a circuit that has opened.
        self._turns = asyncio.Semaphore(self.most_at_once)
        self._lock = asyncio.Lock()
        self._client: _C | None = None
        self._polls: Counter[_C] = Counter()
        self._guards: dict[Policy | None, Guard] = {}
        self._fields: list[Any] = []
        self._looked_up_at = -_LOOK_UP_AGAIN_AFTER

    @abstractmethod
    async def _open(self, connection: Connection) -> _C: ...

    @abstractmethod
    async def _ask(self, client: _C, guard: Guard, question: Any) -> Sighting: ...

    @abstractmethod
    async def _close(self, client: _C) -> None: ...

    async def poll(self, question: Any, policy: Policy | None, limit: float) -> Sighting:
        async with self._turns:
            began = time.monotonic()
            used, guard = await self._current(policy, since=began - _LOOK_UP_AGAIN_AFTER)
            try:
                return await self._lend(used, for_one_poll(guard, limit), question)
            except ResilienceError as error:
                if error.retryable:
                    raise
                # A password that was rotated since the last lookup must not fail the task.
                client, guard = await self._current(policy, since=began)
                if client is used:
                    raise
            return await self._lend(client, for_one_poll(guard, limit), question)

    async def close(self) -> None:
        await self._replace(None)

    async def _current(self, policy: Policy | None, since: float) -> tuple[_C, Guard]:
        async with self._lock:
            if self._client is None or self._looked_up_at < since:
                await self._look_up()
            if policy not in self._guards:
                self._guards[policy] = await async_guard_for(self.conn_id, policy)
            assert self._client is not None
            return self._client, self._guards[policy]

    async def _look_up(self) -> None:
        try:
            connection = await get_async_connection(self.conn_id)
        except Exception as error:  # Airflow reports its own API server's outage as a missing Connection.
            if self._client is None and isinstance(error, MissingConnection):
                raise _workers_only(self.conn_id) from error
            if self._client is None:
                raise
            events.warn("sensor.lookup_failed", conn_id=self.conn_id, error=str(error))
        else:
            fields = [getattr(connection, name) for name in _FIELDS]
            if self._client is None or fields != self._fields:
                await self._replace(await self._open(connection))
            self._fields, self._guards = fields, {}
        self._looked_up_at = time.monotonic()

    async def _lend(self, client: _C, guard: Guard, question: Any) -> Sighting:
        self._polls[client] += 1
        try:
            return await self._ask(client, guard, question)
        finally:
            self._polls[client] -= 1
            await self._close_if_retired(client)

    async def _replace(self, client: _C | None) -> None:
        before, self._client = self._client, client
        if before is not None:
            await self._close_if_retired(before)

    async def _close_if_retired(self, client: _C) -> None:
        if client is not self._client and not self._polls[client]:
            del self._polls[client]
            await self._close(client)


def _workers_only(conn_id: str) -> ConfigError:
    message = f"The triggerer does not find the Connection {conn_id!r}. Define it there as on the workers."
    return ConfigError(message, source=conn_id, config_key="conn_id")


_in_use: dict[tuple[object, ...], Dependency[Any]] = {}


@asynccontextmanager
async def sharing(
    key: tuple[object, ...], build: Callable[[], Dependency[Any]]
) -> AsyncIterator[Dependency[Any]]:
    """The last trigger to leave closes it."""
    key = (asyncio.get_running_loop(), *key)
    if key not in _in_use:
        _in_use[key] = build()
    dependency = _in_use[key]
    dependency.triggers += 1
    try:
        yield dependency
    finally:
        dependency.triggers -= 1
        if not dependency.triggers:
            await _in_use.pop(key).close()
