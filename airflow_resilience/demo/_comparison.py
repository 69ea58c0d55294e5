"""Compares loaded tables with the source's own files, which neither Datasette nor the DAG has touched."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, timezone

import psycopg
from psycopg import sql

from airflow_resilience.demo import _nycflights

_Rows = Counter[tuple[str, ...]]


@dataclass(frozen=True)
class Comparison:
    table: str
    expected: _Rows
    found: _Rows

    @property
    def missing(self) -> _Rows:
        return self.expected - self.found

    @property
    def unexpected(self) -> _Rows:
        return self.found - self.expected

    @property
    def equal(self) -> bool:
        return self.expected == self.found


def compare(uri: str, table: str, source: Iterable[Mapping[str, str]]) -> Comparison:
    """Every value of every row, in the columns that the table has."""
    with psycopg.connect(uri) as connection:
        cursor = connection.execute(sql.SQL("SELECT * FROM {}").format(sql.Identifier(table)))
        columns = [column.name for column in cursor.description or ()]
        found = Counter(tuple(map(_as_in_the_file, row)) for row in cursor)
    return Comparison(table, Counter(tuple(row[name] for name in columns) for row in source), found)


def flights_on(days: Collection[str]) -> Iterable[Mapping[str, str]]:
    """Days are UTC dates, as ``2013-01-01``."""
    return (flight for flight in _nycflights.records("flights") if flight["time_hour"][:10] in days)


def _as_in_the_file(value: object) -> str:
    if isinstance(value, datetime):
        return value.astimezone(timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")
    return _nycflights.NULL if value is None else str(value)
