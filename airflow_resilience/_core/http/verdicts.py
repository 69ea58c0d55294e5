"""The HTTP rows of the retry table: from a fault to the guard's verdict and the user's error."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from airflow_resilience import _redaction
from airflow_resilience._core.guard.verdict import Health, Verdict
from airflow_resilience._core.http import throttling, urls
from airflow_resilience._core.http.faults import Fault, Kind
from airflow_resilience.errors import (
    ConfigError,
    OutcomeUnknownError,
    ParseError,
    RateLimitedError,
    ResilienceError,
    UpstreamError,
)
from airflow_resilience.policy import Policy


@dataclass(frozen=True)
class _Rule:
    health: Health
    retryable: bool
    error: type[ResilienceError]
    advice: str


_RULES = {
    Kind.TRANSIENT: _Rule(Health.DOWN, True, UpstreamError, "Try again once the service is back."),
    Kind.THROTTLED: _Rule(Health.THROTTLED, True, RateLimitedError, "Try again later, or set a rate_limit."),
    Kind.BUSY: _Rule(Health.UP, True, UpstreamError, "An earlier attempt may still be running there."),
    Kind.REFUSED: _Rule(Health.UP, False, UpstreamError, "Repeating it will not help: check the request."),
    Kind.GARBLED: _Rule(Health.UP, False, ParseError, "Repeating it will not help."),
    Kind.INSECURE: _Rule(
        Health.UNKNOWN,
        False,
        UpstreamError,
        "Check the server's certificate, and the Connection's scheme, verify and cert.",
    ),
    Kind.UNSENDABLE: _Rule(Health.UNKNOWN, False, ConfigError, "Check the request and the Connection."),
}
_ADVICE = {
    401: "Check the Connection's credentials.",
    403: "Check the Connection's credentials and what they permit.",
    404: "Check the endpoint and the Connection's host.",
}
_MAY_HAVE_TAKEN_EFFECT = (
    "It may have taken effect, so it was not repeated: check on the server before running it again. "
    "Set idempotency_key, or idempotent=True, where a repeat is safe."
)
BODY_IS_SPENT = "Its body is a stream that cannot be sent again: pass bytes or a seekable file."


def status_fault(status: int, reason: str | None, headers: Mapping[str, str], policy: Policy) -> Fault | None:
    """``None`` for a success."""
    what = f"{status}:{(reason or '')[:100]}"
    if throttling.is_throttled(status, headers):
        kind = Kind.THROTTLED
    elif status == 408 or 500 <= status <= 599 or status in policy.retry_statuses:
        kind = Kind.TRANSIENT
    elif 200 <= status <= 299:
        return None
    else:
        return Fault(Kind.REFUSED, what, status=status, advice=_ADVICE.get(status))
    arrived = kind is Kind.TRANSIENT and status != 408  # A 408 says that the request never came in whole.
    return Fault(kind, what, arrived, status, throttling.announced_wait(status, headers, time.time()))


def on_fault(fault: Fault, error: ResilienceError) -> Verdict:
    return Verdict(_RULES[fault.kind].health, error)


def error_for(
    fault: Fault, source: str, request: tuple[str, str], *, in_doubt: bool, body_spent: bool = False
) -> ResilienceError:
    """``in_doubt``: a request that is not safe to repeat may have taken effect."""
    rule = _RULES[fault.kind]
    kind, retryable, advice = rule.error, rule.retryable, fault.advice or rule.advice
    if in_doubt:
        kind, retryable, advice = OutcomeUnknownError, False, _MAY_HAVE_TAKEN_EFFECT
    elif retryable and body_spent:
        retryable, advice = False, BODY_IS_SPENT
    method, url = fault.request or request
    fields: dict[str, Any] = (
        {"url": url, "http_status": fault.status} if issubclass(kind, UpstreamError) else {}
    )
    # Handlers written for the stock hooks look for "404:Not Found" at the start.
    message = f"{fault.what} ({source!r}, {method} {urls.without_query(url)[:500]}). {advice}"
    if fault.said:
        message += f" The server said: {_redaction.text(fault.said, 300)}"
    return kind(message, source=source, retryable=retryable, retry_after=fault.retry_after, **fields)


def on_own_error(error: ResilienceError) -> Verdict:
    """For an error that the caller's code raised inside an attempt."""
    if isinstance(error, RateLimitedError):
        return Verdict(Health.THROTTLED, error)
    return Verdict(Health.DOWN if error.retryable and isinstance(error, UpstreamError) else Health.UP, error)
