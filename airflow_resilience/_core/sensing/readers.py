"""Read-only looks at PostgreSQL, on connections that are kept between them."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import psycopg

from airflow_resilience._core.guard.call import Call
from airflow_resilience._core.guard.guard import Guard
from airflow_resilience._core.guard.verdict import Health, Verdict
from airflow_resilience._core.postgres import failures
from airflow_resilience._core.postgres.session import Session, connect_options
from airflow_resilience.errors import ConfigError, StorageError
from airflow_resilience.policy import Policy

_T = TypeVar("_T")
_OPERATION = "sensor"
_LONGEST_TIMEOUT_MS = 2**31 - 1


class Readers:
    """It holds at most as many connections as threads use it at once.

    psycopg_pool would not do: it turns a wrong password into a timeout, and a sensor must tell them apart.
    """

    def __init__(self, parameters: Callable[[], Mapping[str, Any]]) -> None:
        self._parameters = parameters
        self._idle: list[Session] = []
        self._lock = threading.Lock()
        self._closed = False

    def read(self, guard: Guard, work: Callable[[psycopg.Connection[Any]], _T]) -> _T:
        def attempt(call: Call) -> _T:
            session = self._begin(guard.policy)
            try:
                call.answered()
                result = work(session)
                session.execute("ROLLBACK")
            except BaseException:
                session.abandon()
                if session.interruption is not None:
                    raise session.interruption from None
                raise
            self._keep(session)
            return result

        return guard.call(attempt, lambda error: _judge(error, guard.source))

    def close(self) -> None:
        with self._lock:
            idle, self._idle, self._closed = self._idle, [], True
        for session in idle:
            session.close()

    def _begin(self, policy: Policy) -> Session:
        limit = min(math.ceil(policy.attempt_timeout * 1000), _LONGEST_TIMEOUT_MS)
        while True:
            with self._lock:
                kept = self._idle.pop() if self._idle else None
            session = kept or Session.connect(**connect_options(self._parameters(), policy))
            try:
                session.execute(f"BEGIN READ ONLY; SET LOCAL statement_timeout = {limit}")
            except psycopg.Error:
                session.close()
                if kept is None:  # A kept one that has gone stale says nothing about the server.
                    raise
            else:
                return session

    def _keep(self, session: Session) -> None:
        with self._lock:
            if not self._closed:
                return self._idle.append(session)
        session.close()


def _judge(error: Exception, conn_id: str) -> Verdict:
    if isinstance(error, psycopg.errors.ReadOnlySqlTransaction):
        message = f"A sensor only reads, and this query writes to {conn_id!r}: {failures.describe(error)}."
        return Verdict(Health.UP, ConfigError(message, source=conn_id, config_key="sql"))
    if isinstance(error, psycopg.errors.QueryCanceled):  # As when a load holds a lock for long.
        message = f"PostgreSQL {conn_id!r} did not finish the query: {failures.describe(error)}."
        fields: dict[str, Any] = {"source": conn_id, "operation": _OPERATION, "sqlstate": error.sqlstate}
        return Verdict(Health.UP, StorageError(message, retryable=True, **fields))
    return failures.judge(conn_id, _OPERATION)(error)
