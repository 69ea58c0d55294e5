"""State in an SQLite file, shared by one host's processes."""

from __future__ import annotations

import json
import sqlite3
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tenacity

from airflow_resilience._core.guard.per_process import PerProcess
from airflow_resilience._core.guard.store import (
    TABLE,
    Document,
    Stored,
    StoreUnavailable,
    decode,
    new_revision,
)

_BUSY_TIMEOUT = 5.0


class SqliteStore:
    def __init__(self, path: Path, clock: Callable[[], float] = time.time) -> None:
        self.label = f"SQLite file {path}"
        self._path = path
        self._clock = clock
        self._connection = PerProcess(self._connect)

    def load(self, key: str) -> Stored:
        rows, _ = self._run(f"SELECT document, revision FROM {TABLE} WHERE key = ?", key)
        raw, revision = rows[0] if rows else (None, None)
        return Stored(decode(raw), revision, self._clock())

    def save(self, key: str, document: Document, revision: str | None) -> bool:
        values = (json.dumps(document), new_revision(), key)
        if revision is None:
            insert = f"INSERT OR IGNORE INTO {TABLE} (document, revision, key) VALUES (?, ?, ?)"
            return self._run(insert, *values)[1] == 1
        update = f"UPDATE {TABLE} SET document = ?, revision = ? WHERE key = ? AND revision = ?"
        return self._run(update, *values, revision)[1] == 1

    def keys(self, prefix: str) -> list[str]:
        rows, _ = self._run(f"SELECT key FROM {TABLE} WHERE instr(key, ?) = 1 ORDER BY key", prefix)
        return [key for (key,) in rows]

    def delete(self, key: str, revision: str) -> None:
        self._run(f"DELETE FROM {TABLE} WHERE key = ? AND revision = ?", key, revision)

    def _run(self, statement: str, *values: str) -> tuple[list[Any], int]:
        try:
            with self._connection.use() as connection:
                cursor = connection.execute(statement, values)
                return cursor.fetchall(), cursor.rowcount
        except (sqlite3.Error, OSError) as error:
            raise StoreUnavailable(str(error)) from error

    # Processes that switch a new file to WAL at once are told "locked" without the busy timeout.
    @tenacity.retry(
        retry=tenacity.retry_if_exception_message(match=".*locked"),
        wait=tenacity.wait_random(0.005, 0.05),
        stop=tenacity.stop_after_delay(_BUSY_TIMEOUT),
        reraise=True,
    )
    def _connect(self) -> sqlite3.Connection:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        connection = sqlite3.connect(self._path, _BUSY_TIMEOUT, isolation_level=None, check_same_thread=False)
        try:
            # WAL lets readers pass a writer; NORMAL risks only the last writes on power loss.
            connection.execute("PRAGMA journal_mode = WAL")
            connection.execute("PRAGMA synchronous = NORMAL")
            connection.execute(
                f"CREATE TABLE IF NOT EXISTS {TABLE} "
                "(key TEXT PRIMARY KEY, revision TEXT NOT NULL, document TEXT NOT NULL)"
            )
        except sqlite3.Error:
            connection.close()
            raise
        return connection
