"""State in a PostgreSQL that all hosts share, on the database's clock.

Each operation is one round trip holding one whole transaction, with no session state and no prepared
statement, so it is safe behind PgBouncer and a frozen client can hold no lock.
"""

from __future__ import annotations

import json
import select
import time
from collections.abc import Mapping
from typing import Any

import psycopg
from psycopg import pq, sql
from psycopg.pq.abc import PGconn, PGresult

from airflow_resilience._core.guard.per_process import PerProcess
from airflow_resilience._core.guard.store import (
    TABLE,
    Document,
    Stored,
    StoreUnavailable,
    decode,
    new_revision,
)

_TIMEOUT = 5
# Losing the last moments of state in a crash is harmless; waiting for the disk on each call is not.
_BEGIN = (
    "BEGIN ISOLATION LEVEL READ COMMITTED; "
    f"SET LOCAL statement_timeout = '{_TIMEOUT - 1}s'; SET LOCAL synchronous_commit = off; "
)
# IF NOT EXISTS alone fails when two sessions race.
_CREATE = (
    f"SELECT pg_advisory_xact_lock(hashtext('{TABLE}')); "
    f"CREATE TABLE IF NOT EXISTS {TABLE} "
    "(key text PRIMARY KEY, revision text NOT NULL, document text NOT NULL)"
)
_LOAD = (
    "SELECT document, revision, extract(epoch FROM clock_timestamp()), "
    "current_setting('transaction_read_only') "
    f"FROM (SELECT) AS clock LEFT JOIN {TABLE} ON key = {{}}"
)
_INSERT = f"INSERT INTO {TABLE} (document, revision, key) VALUES ({{}}, {{}}, {{}}) ON CONFLICT DO NOTHING"
_UPDATE = f"UPDATE {TABLE} SET document = {{}}, revision = {{}} WHERE key = {{}} AND revision = {{}}"
_KEYS = f'SELECT key FROM {TABLE} WHERE starts_with(key, {{}}) ORDER BY key COLLATE "C"'
_DELETE = f"DELETE FROM {TABLE} WHERE key = {{}} AND revision = {{}}"


class PostgresStore:
    """Holds one connection per process, however many tasks or triggers use it."""

    def __init__(self, label: str, parameters: Mapping[str, Any] | None = None) -> None:
        self.label = label
        #: For libpq. The owner replaces them when the Connection changes.
        self.parameters = parameters
        self.why_no_parameters = "its Connection has not been looked up"
        self._connection = PerProcess(self._connect)

    def load(self, key: str) -> Stored:
        result = self._run(_LOAD, key)
        raw, revision, now, read_only = (result.get_value(0, column) for column in range(4))
        if read_only == b"on":  # Its state is frozen, so reading it would mislead.
            raise StoreUnavailable("the database is read-only")
        return Stored(decode(raw), None if revision is None else revision.decode(), float(now or 0))

    def save(self, key: str, document: Document, revision: str | None) -> bool:
        values = (json.dumps(document), new_revision(), key)
        result = self._run(_INSERT, *values) if revision is None else self._run(_UPDATE, *values, revision)
        return result.command_tuples == 1

    def keys(self, prefix: str) -> list[str]:
        result = self._run(_KEYS, prefix)
        return [(result.get_value(row, 0) or b"").decode() for row in range(result.ntuples)]

    def delete(self, key: str, revision: str) -> None:
        self._run(_DELETE, key, revision)

    def _run(self, statement: str, *values: str) -> PGresult:
        query = sql.SQL(f"{_BEGIN}{statement}; COMMIT").format(*map(sql.Literal, values))
        try:
            try:
                return self._send(query)
            except psycopg.errors.UndefinedTable:
                self._send(sql.SQL(f"{_BEGIN}{_CREATE}; COMMIT"))
                return self._send(query)
        except (psycopg.Error, OSError) as error:
            raise StoreUnavailable(str(error).partition("\n")[0]) from None

    def _send(self, query: sql.Composable) -> PGresult:
        reused = self._connection.is_open
        try:
            with self._connection.use() as connection:
                results = _exchange(connection.pgconn, query.as_bytes(connection))
                for result in results:
                    if result.status == pq.ExecStatus.FATAL_ERROR:
                        raise psycopg.errors.error_from_result(result)
                return results[-2]
        except psycopg.OperationalError as error:
            if not reused or isinstance(error, psycopg.errors.QueryCanceled):
                raise
        return self._send(query)  # An idle connection was dropped: that is no outage yet.

    def _connect(self) -> psycopg.Connection[Any]:
        if self.parameters is None:
            raise StoreUnavailable(self.why_no_parameters)
        parameters = {
            "application_name": "airflow-resilience state",
            "connect_timeout": _TIMEOUT,
            **self.parameters,
        }
        return psycopg.connect(**{**parameters, "client_encoding": "utf8", "autocommit": True})


def _exchange(connection: PGconn, query: bytes) -> list[PGresult]:
    """Send and receive under our own deadline, since a frozen server enforces no statement_timeout."""
    deadline = time.monotonic() + _TIMEOUT
    connection.send_query(query)
    while connection.flush():
        _wait(connection, select.POLLOUT, deadline)
    results: list[PGresult] = []
    while True:
        while connection.is_busy():
            _wait(connection, select.POLLIN, deadline)
            connection.consume_input()
        if (result := connection.get_result()) is None:
            return results
        results.append(result)


def _wait(connection: PGconn, event: int, deadline: float) -> None:
    poller = select.poll()
    poller.register(connection.socket, event)
    if not poller.poll(max(0.0, deadline - time.monotonic()) * 1000):
        raise TimeoutError(f"no answer in {_TIMEOUT} s")
