"""One structured log line and one metric for each thing worth knowing."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping
from typing import Any

import structlog

from airflow_resilience import _redaction

Listener = Callable[[str, Mapping[str, Any]], None]

#: Each is told every event's name and redacted fields. The Airflow layer adds its metrics here.
listeners: list[Listener] = []

# Airflow's task log keeps structlog's fields and drops the standard library's ``extra``.
_log = structlog.get_logger("airflow_resilience")


def emit(name: str, /, *, level: int = logging.INFO, **fields: Any) -> None:
    """Report ``resilience.<name>``."""
    event = f"resilience.{name}"
    safe = _redaction.value(fields)
    _log.log(level, event, **safe)
    for listener in listeners:
        try:
            listener(event, safe)
        except Exception as error:
            _log.warning("resilience.listener_failed", error=_redaction.text(repr(error)))


def warn(name: str, /, **fields: Any) -> None:
    emit(name, level=logging.WARNING, **fields)
