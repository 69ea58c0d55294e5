"""Where the deferred PostgreSQL sensors wait."""

from __future__ import annotations

import asyncio
import contextvars
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Any

from airflow_resilience._airflow.compat import Connection
from airflow_resilience._airflow.libpq import connect_parameters
from airflow_resilience._core.guard.guard import Guard
from airflow_resilience._core.sensing.postgres import PartitionQuestion, SqlQuestion
from airflow_resilience._core.sensing.sighting import Sighting
from airflow_resilience.triggers._dependency import Dependency, sharing
from airflow_resilience.triggers._polling import PollingTrigger

if TYPE_CHECKING:
    from airflow_resilience._core.sensing.readers import Readers

__all__: list[str] = []


class _Database(Dependency["Readers"]):
    """Runs a worker's own code, in threads of its own: a slow query must not take the loop's shared ones."""

    most_at_once = 4

    def __init__(self, conn_id: str) -> None:
        super().__init__(conn_id)
        self._threads = ThreadPoolExecutor(self.most_at_once, "resilience-sensor")

    async def close(self) -> None:
        await super().close()
        self._threads.shutdown(wait=False)

    async def _open(self, connection: Connection) -> Readers:
        return await asyncio.to_thread(_readers, connection)

    async def _ask(
        self, client: Readers, guard: Guard, question: SqlQuestion | PartitionQuestion
    ) -> Sighting:
        from airflow_resilience._core.postgres.session import cancel_statement

        running: list[Any] = []

        def work(connection: Any) -> Sighting:
            running.append(connection)
            try:
                return question.ask(connection)
            finally:
                running.clear()

        in_context = contextvars.copy_context().run  # It tells Airflow whose log an event belongs in.
        try:
            return await asyncio.wrap_future(
                self._threads.submit(lambda: in_context(client.read, guard, work))
            )
        except asyncio.CancelledError:
            for connection in list(running):
                await asyncio.to_thread(cancel_statement, connection)
            raise

    async def _close(self, client: Readers) -> None:
        client.close()


def _readers(connection: Connection) -> Readers:
    """Importing the driver would hold up the event loop."""
    from airflow_resilience._core.sensing.readers import Readers

    parameters = connect_parameters(connection)
    return Readers(lambda: parameters)


class _PostgresTrigger(PollingTrigger):
    def _dependency(self) -> AbstractAsyncContextManager[Dependency[Any]]:
        conn_id = self._question.conn_id
        return sharing(("postgres", conn_id), lambda: _Database(conn_id))


class SqlSensorTrigger(_PostgresTrigger):
    question_type = SqlQuestion


class PartitionSensorTrigger(_PostgresTrigger):
    question_type = PartitionQuestion
