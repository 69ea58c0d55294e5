"""Getting a token: OAuth 2's client credentials grant (RFC 6749), and what a failed login means."""

from __future__ import annotations

import base64
import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote_plus, urlencode

import aiohttp
import requests

from airflow_resilience import _redaction
from airflow_resilience._core.http import stock_errors, urls, verdicts
from airflow_resilience._core.http.credentials import is_sendable
from airflow_resilience._core.http.faults import Fault, Kind, network_fault
from airflow_resilience._core.http.request import Request
from airflow_resilience.auth import OAuth2ClientCredentials
from airflow_resilience.errors import RateLimitedError, ResilienceError
from airflow_resilience.policy import Policy

_LARGEST_ANSWER = 1 << 20
_CHECK_CREDENTIALS = "The login failed: check the Connection's credentials and the auth settings."
_NETWORK_ERRORS = (
    ConnectionError,
    TimeoutError,
    requests.ConnectionError,
    requests.Timeout,
    requests.exceptions.ChunkedEncodingError,
    aiohttp.ClientConnectionError,
    aiohttp.ClientPayloadError,
)


def token_request(auth: OAuth2ClientCredentials, connection: Any) -> Request:
    form = {**auth.params, "grant_type": "client_credentials"}
    headers = {"Accept": "application/json", "Content-Type": "application/x-www-form-urlencoded"}
    if auth.scopes:
        form["scope"] = " ".join(auth.scopes)
    if auth.client_auth == "body":
        form.update(client_id=connection.login, client_secret=connection.password)
    else:  # Section 2.3.1: each is form-encoded first, unlike in plain Basic authentication.
        pair = f"{quote_plus(connection.login)}:{quote_plus(connection.password)}"
        _redaction.register(encoded := base64.b64encode(pair.encode()).decode())
        headers["Authorization"] = f"Basic {encoded}"
    return Request(
        "POST",
        auth.token_url,
        data=urlencode(form).encode(),
        headers=headers,
        options={"allow_redirects": False, "stream": False},  # A redirect would carry the secret along.
        idempotent=True,
        addressed=True,
        max_bytes=_LARGEST_ANSWER,
    )


def read_token(body: bytes) -> tuple[str, float | None]:
    """The token and its lifetime (section 5.1). No message quotes the body, which may hold one."""
    try:
        answer = json.loads(body)
    except (ValueError, RecursionError):
        answer = None
    token = answer.get("access_token") if isinstance(answer, dict) else None
    if not isinstance(token, str) or not is_sendable(token):
        raise Fault(Kind.GARBLED, "The answer is not JSON with an access_token in it")
    # Section 7.1. Some gateways spell it "BearerToken".
    if str(answer.get("token_type") or "bearer").lower() not in ("bearer", "bearertoken"):
        raise Fault(Kind.GARBLED, "The answer's token is not of the Bearer type", advice="Use TokenAuth.")
    try:
        lifetime = float(answer.get("expires_in"))  # Some servers send it as text.
    except (TypeError, ValueError, OverflowError):
        return token, None
    return token, lifetime if 0 < lifetime < math.inf else None


@contextmanager
def asking(base_url: str, auth: OAuth2ClientCredentials) -> Iterator[None]:
    """A fault in here is the token endpoint's, and the request that waits for it was not sent."""
    try:
        yield
    except Fault as fault:
        fault.request, fault.arrived = ("POST", urls.join(base_url, auth.token_url)), False
        fault.attributes.pop("response", None)  # check_response=False must not return it as the answer.
        if fault.kind is Kind.REFUSED:
            fault.advice = _CHECK_CREDENTIALS
        raise


@contextmanager
def fetching() -> Iterator[None]:
    """Sorts what ``TokenAuth.fetch`` raises, whichever client it uses."""
    try:
        yield
    except Exception as error:
        if isinstance(error, ResilienceError) and error._circuit:  # A guarded call, which had its attempts.
            stock_errors.forget_attributes(error)  # Its response is no answer to the waiting request.
            raise
        fault = _fetch_fault(error)
        fault.what = f"TokenAuth's fetch failed with {fault.what}"
        raise fault from None


def _fetch_fault(error: Exception) -> Fault:
    if isinstance(error, ResilienceError):
        waits = Kind.THROTTLED if isinstance(error, RateLimitedError) else Kind.TRANSIENT
        kind = waits if error.retryable else Kind.REFUSED
        return Fault(kind, error.message.rstrip("."), retry_after=error.retry_after)
    response = getattr(error, "response", None)
    status = getattr(response, "status_code", getattr(error, "status", None))
    headers = getattr(error if response is None else response, "headers", None) or {}
    if isinstance(status, int) and (fault := verdicts.status_fault(status, None, headers, Policy())):
        fault.what, fault.arrived = f"status {status}", False
        return fault
    fault = network_fault(error, sent=False)
    if not isinstance(error, _NETWORK_ERRORS):
        fault.kind, fault.advice = Kind.UNSENDABLE, "Check that function."
    return fault
