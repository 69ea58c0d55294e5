"""Events as Airflow metrics."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from airflow_resilience._airflow.compat import Stats

_TAGS = ("conn_id", "circuit", "table")  # Any other field has too many values for a tag.


def count(event: str, fields: Mapping[str, Any]) -> None:
    Stats.incr(event, tags={name: str(fields[name]) for name in _TAGS if name in fields})
