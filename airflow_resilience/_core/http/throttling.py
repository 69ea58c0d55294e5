"""How long a server says to wait, in the many ways that servers say it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from datetime import datetime, timezone
from email.utils import parsedate_to_datetime

from airflow_resilience._core.guard.breaker import LONGEST_PAUSE

_QUOTA_PREFIXES = ("X-RateLimit-", "X-Rate-Limit-", "RateLimit-")
_MILLISECOND_HEADERS = ("Retry-After-Ms", "X-Ms-Retry-After-Ms")
_NUMBER = r"\d{1,20}(?:\.\d{1,20})?"
_DURATION_PART = re.compile(rf"({_NUMBER})(ms|s|m|h)")
_UNIT_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_QUOTA_FIELD = re.compile(rf"\b(r|remaining|t|reset)=({_NUMBER})")
# No wait is 30 years long, so larger numbers are Unix times.
_EPOCH_SECONDS, _EPOCH_MILLISECONDS = 1e9, 1e12


def is_throttled(status: int, headers: Mapping[str, str]) -> bool:
    if status != 403:
        return status == 429
    return "Retry-After" in headers or any(remaining == 0 for remaining, _ in _quotas(headers))


def announced_wait(status: int, headers: Mapping[str, str], now: float) -> float | None:
    """Seconds, up to an hour, or ``None`` if nothing readable lies ahead. ``headers`` ignores case."""
    now = _date(headers.get("Date", "")) or now  # The server's times are on the server's clock.
    waits = [(_number(headers.get(name, "")) or 0) / 1000 for name in _MILLISECOND_HEADERS]
    waits.append(_wait(headers.get("Retry-After", ""), now))
    if is_throttled(status, headers):
        # A quota with calls left is not the one that refused this call.
        resets = (_wait(reset, now) for remaining, reset in _quotas(headers) if not remaining)
        waits.append(max(resets, default=0.0))
    return next((min(wait, LONGEST_PAUSE) for wait in waits if wait > 0), None)


def _quotas(headers: Mapping[str, str]) -> Iterator[tuple[float | None, str]]:
    """The calls left and the reset time of each quota that the headers describe."""
    for prefix in _QUOTA_PREFIXES:
        for suffix in ("", "-Requests", "-Tokens"):
            reset = headers.get(f"{prefix}Reset-After") or headers.get(f"{prefix}Reset{suffix}", "")
            remaining = _number(headers.get(f"{prefix}Remaining{suffix}", ""))
            if remaining is not None or (reset and not suffix):
                yield remaining, reset
    combined = headers.get("RateLimit", "")  # '"day";r=0;t=30, ...' or "limit=9, remaining=0, reset=30"
    for quota in combined.split(",") if ";" in combined else [combined]:
        fields = dict(_QUOTA_FIELD.findall(quota))
        yield _number(fields.get("r", fields.get("remaining", ""))), fields.get("t", fields.get("reset", ""))


def _wait(text: str, now: float) -> float:
    text = text.strip()[:100]
    if (number := _number(text)) is not None:
        if number >= _EPOCH_MILLISECONDS:
            return number / 1000 - now
        return number - now if number >= _EPOCH_SECONDS else number
    if not _DURATION_PART.sub("", text):
        return sum(float(amount) * _UNIT_SECONDS[unit] for amount, unit in _DURATION_PART.findall(text))
    return (_date(text) or now) - now


def _number(text: str) -> float | None:
    first = text.partition(",")[0].strip()  # A header that was sent twice arrives joined.
    return float(first) if re.fullmatch(_NUMBER, first) else None


def _date(text: str) -> float | None:
    for parse in (parsedate_to_datetime, datetime.fromisoformat):
        try:
            moment = parse(re.sub("Z$", "+00:00", text))
        except (ValueError, OverflowError):
            continue
        return moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp()
    return None
