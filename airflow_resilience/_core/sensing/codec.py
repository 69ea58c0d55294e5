"""Values as JSON text that keeps their types, which Airflow's serializers do not in every version."""

from __future__ import annotations

import datetime as dt
import json
from collections.abc import Callable, Mapping
from decimal import Decimal
from enum import Enum
from typing import Any, NoReturn
from uuid import UUID
from zoneinfo import ZoneInfo

from airflow_resilience.partitions import Interval, _Day

# tag: (type, to simpler values, from them). A subclass comes before its base.
_TAGGED: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "datetime": (dt.datetime, dt.datetime.isoformat, dt.datetime.fromisoformat),
    "date": (dt.date, dt.date.isoformat, dt.date.fromisoformat),
    "time": (dt.time, dt.time.isoformat, dt.time.fromisoformat),
    "timedelta": (dt.timedelta, lambda span: _exact_parts(span), lambda parts: dt.timedelta(*parts)),
    "zone": (ZoneInfo, lambda zone: zone.key, ZoneInfo),
    "offset": (dt.timezone, lambda zone: zone.utcoffset(None), dt.timezone),
    "day": (_Day, lambda day: [day.date, day.tz], lambda parts: _Day(*parts)),
    "interval": (Interval, lambda span: [span.start, span.end], lambda parts: Interval(*parts)),
    "tuple": (tuple, list, tuple),
    "map": (Mapping, lambda mapping: [list(item) for item in mapping.items()], dict),
    "decimal": (Decimal, str, Decimal),
    "uuid": (UUID, str, UUID),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
}


def _refuse(value: object) -> NoReturn:
    raise TypeError(f"a {type(value).__name__} cannot be stored")


def dumps(value: Any, other: Callable[[object], Any] = _refuse) -> str:
    """``other`` is given each value of a type that cannot be kept. By default it raises ``TypeError``."""
    return json.dumps(_encode(value, other))


def loads(text: str) -> Any:
    return _decode(json.loads(text))


def _encode(value: Any, other: Callable[[object], Any]) -> Any:
    """Every JSON object is a tag and its content, so no user's key can be taken for a tag."""
    if value is None or (isinstance(value, str | int | float) and not isinstance(value, Enum)):
        return value
    if isinstance(value, list):
        return [_encode(item, other) for item in value]
    for tag, (kind, to_json, _) in _TAGGED.items():
        if isinstance(value, kind):
            return {tag: _encode(to_json(value), other)}
    return other(value)


def _decode(value: Any) -> Any:
    if isinstance(value, list):
        return [_decode(item) for item in value]
    if not isinstance(value, dict):
        return value
    [(tag, content)] = value.items()
    return _TAGGED[tag][2](_decode(content))


def _exact_parts(span: dt.timedelta) -> list[int]:
    """Pendulum's durations redefine these three."""
    plain = dt.timedelta.__pos__(span)
    return [plain.days, plain.seconds, plain.microseconds]
