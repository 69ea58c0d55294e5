"""What an ``auth`` adds to a request, and how long a token is kept."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from airflow_resilience import _redaction
from airflow_resilience._core.http import urls
from airflow_resilience.auth import ApiKeyAuth, Auth, BearerAuth, OAuth2ClientCredentials, TokenAuth
from airflow_resilience.errors import ConfigError

_LONGEST_MARGIN = 60.0


@dataclass(frozen=True, repr=False)
class Credential:
    #: A header's name, or with ``in_query`` a parameter's.
    name: str
    value: str
    in_query: bool = False
    renewable: bool = False
    good_until: float = math.inf

    @property
    def headers(self) -> dict[str, str]:
        return {} if self.in_query else {self.name: self.value}

    def added_to(self, url: str) -> str:
        return urls.with_parameter(url, self.name, self.value) if self.in_query else url

    def removed_from(self, url: str) -> str:
        """Servers copy the query into their redirects, which may lead anywhere."""
        return urls.without_parameter(url, self.name, self.value) if self.in_query else url


class Credentials:
    """The credential in force for one Connection. The drivers fetch tokens, one at a time."""

    def __init__(self, auth: Auth, connection: Any, clock: Callable[[], float] = time.monotonic) -> None:
        self.auth = auth
        self.connection = connection
        self.now = clock
        self._current: Credential | None = None
        if isinstance(auth, BearerAuth):
            self._current = Credential("Authorization", f"{auth.scheme} {self._password()}".lstrip())
        elif isinstance(auth, ApiKeyAuth):
            self._current = Credential(auth.header or auth.param or "", self._password(), not auth.header)
        elif isinstance(auth, OAuth2ClientCredentials) and not (connection.login and connection.password):
            raise self._lacks("login (the client's id) and password (its secret)")

    def current(self) -> Credential | None:
        """``None`` if a token must be fetched first."""
        credential = self._current
        return credential if credential is not None and credential.good_until > self.now() else None

    def reject(self, credential: Credential | None) -> None:
        """Forget a token that was refused, unless another caller has replaced it since."""
        if self._current is credential:
            self._current = None

    def keep(self, fetched: object, asked_at: float) -> Credential:
        """``fetched`` is a token, or a token and its lifetime."""
        token, lifetime = fetched if isinstance(fetched, tuple) and len(fetched) == 2 else (fetched, None)
        seconds = lifetime.total_seconds() if isinstance(lifetime, timedelta) else lifetime
        if (
            not isinstance(token, str)
            or not is_sendable(token.strip())
            or not isinstance(seconds, int | float | None)
        ):
            message = "fetch must return a token as printable text, or a tuple of the token and its lifetime."
            raise ConfigError(message, source=self.connection.conn_id, config_key="fetch")
        _redaction.register(token := token.strip())
        good_for = math.inf if seconds is None else seconds - min(_LONGEST_MARGIN, seconds / 5)
        auth = self.auth
        name, scheme = (
            (auth.header, auth.scheme) if isinstance(auth, TokenAuth) else ("Authorization", "Bearer")
        )
        self._current = Credential(name, f"{scheme} {token}".lstrip(), False, True, asked_at + good_for)
        return self._current

    def _password(self) -> str:
        password: str = (self.connection.password or "").strip()  # A secret from a file ends in a newline.
        if not is_sendable(password):
            raise self._lacks("password, in printable ASCII")
        _redaction.register(password)
        return password

    def _lacks(self, fields: str) -> ConfigError:
        source = self.connection.conn_id
        message = f"{type(self.auth).__name__} needs the Connection {source!r} to have a {fields}."
        return ConfigError(message, source=source, config_key="password")


def is_sendable(token: str) -> bool:
    return bool(token) and token.isascii() and token.isprintable()
