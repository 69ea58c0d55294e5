"""How long a task's tries can take in all."""

from __future__ import annotations

from datetime import timedelta
from typing import Any

_AIRFLOWS_LONGEST_DELAY = 86400.0
_GROWING_DELAYS = 1000  # Any later one is taken to equal the last of these.


def seconds(value: object) -> float | None:
    if isinstance(value, timedelta):
        return value.total_seconds()
    return float(value) if isinstance(value, int | float) else None


def all_tries(task: Any, timeout: float) -> float:
    """Seconds if every try runs into ``timeout``, with the shortest delays that Airflow would choose."""
    retries = task.retries or 0
    delay = seconds(task.retry_delay) or 0.0
    backoff = task.retry_exponential_backoff
    factor = 2.0 if backoff is True else float(backoff or 1)
    if factor == 1:
        return (retries + 1) * timeout + retries * delay
    longest = min(seconds(task.max_retry_delay) or _AIRFLOWS_LONGEST_DELAY, _AIRFLOWS_LONGEST_DELAY)
    delay, waited = min(delay, longest), 0.0
    for _ in range(min(retries, _GROWING_DELAYS)):
        waited += delay
        delay = min(delay * factor, longest)
    return float((retries + 1) * timeout + waited + max(0, retries - _GROWING_DELAYS) * delay)
