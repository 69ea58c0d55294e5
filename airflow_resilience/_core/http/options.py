"""The stock hooks' ``extra_options``, read one way for both drivers."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import requests
from requests.utils import get_netrc_auth

from airflow_resilience import _validation as check
from airflow_resilience.policy import Policy

_SYNONYMS = {"verify_ssl": "verify", "proxy": "proxies"}
#: Keys of a Connection's extras that are options. Any other is a header.
NAMES = frozenset(
    [
        "stream",
        "cert",
        "proxies",
        "proxy",
        "timeout",
        "verify",
        "verify_ssl",
        "allow_redirects",
        "max_redirects",
        "trust_env",
        "check_response",
        "srv_lookup",
    ]
)
#: These change what a call returns, so a Connection sets them for the hooks' ``run`` and not for a source.
PER_CALL = {"stream": False, "check_response": True}


def merged(*layers: Mapping[str, Any] | None) -> dict[str, Any]:
    """Later layers win, under either name of an option."""
    pairs = (pair for layer in layers if layer for pair in layer.items())
    return {_SYNONYMS.get(name, name): value for name, value in pairs if value is not None}


@dataclass(frozen=True)
class Timeouts:
    connect: float
    read: float
    attempt: float

    @classmethod
    def of(cls, policy: Policy, given: object) -> Timeouts:
        """``given`` is the stock ``timeout``: seconds, or a pair for connecting and for reading."""
        if given is None:
            return cls(policy.connect_timeout, policy.read_timeout, policy.attempt_timeout)
        pair = given if isinstance(given, list | tuple) and len(given) == 2 else (given, given)
        connect, read = _seconds(pair[0], policy.connect_timeout), _seconds(pair[1], policy.read_timeout)
        # Whoever asked to wait ten minutes for an answer is not cut short by our default.
        attempt = policy.attempt_timeout
        return cls(connect, read, attempt if attempt != Policy.attempt_timeout else max(attempt, read))


@dataclass(frozen=True, repr=False)
class Route:
    """How to reach one origin, once the environment has had its say."""

    proxies: dict[str, str]
    verify: Any
    cert: Any
    netrc: tuple[str, str] | None


def route(url: str, options: Mapping[str, Any]) -> Route:
    """Reads the environment and ``.netrc``, which costs more than a request: keep the result."""
    session = requests.Session()
    session.trust_env = options.get("trust_env", True)
    proxies = options.get("proxies") or {}
    proxies = dict(proxies) if isinstance(proxies, Mapping) else {"all": str(proxies)}
    cert = options.get("cert")
    found = session.merge_environment_settings(
        url, proxies, None, options.get("verify", True), tuple(cert) if isinstance(cert, list) else cert
    )
    netrc = get_netrc_auth(url) if session.trust_env else None
    return Route(dict(found["proxies"]), found["verify"], found["cert"], netrc)


def route_key(options: Mapping[str, Any]) -> str:
    return repr([options.get(name) for name in ("proxies", "verify", "cert", "trust_env")])


def _seconds(value: object, default: float) -> float:
    if isinstance(value, str) and value.replace(".", "", 1).isdecimal():  # From a Connection's URI.
        value = float(value)
    return default if value is None else check.positive_seconds("timeout", value)
