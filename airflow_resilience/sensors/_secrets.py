"""Whether a sensor's arguments may be stored in a trigger."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from airflow_resilience import _redaction


def holds_known(value: Any) -> bool:
    """Whether it holds a Connection's secret, or anything else that Airflow masks."""
    if isinstance(value, Mapping):
        return any(holds_known(item) for item in value.items())
    if isinstance(value, list | tuple):
        return any(holds_known(item) for item in value)
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    return _redaction.holds_secret(text)


def looks_like_one(value: Any) -> bool:
    """Whether a name or a shape in it says "secret", as in ``?token=...`` or an Authorization header."""
    if isinstance(value, Mapping):
        return any(_redaction.is_sensitive(name) or looks_like_one(item) for name, item in value.items())
    if isinstance(value, list | tuple):
        return any(looks_like_one(item) for item in value)
    if not isinstance(value, str):
        return False
    text = " ".join(value.split())
    return _redaction.text(text) != text
