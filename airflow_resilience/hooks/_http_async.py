"""``ResilientHttpAsyncHook``."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import urlsplit

import aiohttp
from airflow.providers.http.exceptions import HttpErrorException, HttpMethodException
from airflow.providers.http.hooks.http import HttpAsyncHook

from airflow_resilience._airflow import connections
from airflow_resilience._airflow.compat import AirflowException, Connection
from airflow_resilience._airflow.guards import async_guard_for
from airflow_resilience._core.http import options
from airflow_resilience._core.http.async_client import AsyncClient
from airflow_resilience._core.http.async_transport import AsyncTransport, new_session
from airflow_resilience._core.http.credentials import Credentials
from airflow_resilience._core.http.exchange import Site
from airflow_resilience._core.http.faults import LOGIN_BEYOND_LATIN_1, Fault, Kind
from airflow_resilience._core.http.request import UNFOLLOWED, Request
from airflow_resilience.auth import Auth
from airflow_resilience.errors import ConfigError, ResilienceError
from airflow_resilience.hooks._http_shared import ResilientOptions, unchecked_response
from airflow_resilience.policy import Policy

_METHODS = ("GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE")
_HOOKS_OWN = ("http_conn_id", "retry_limit", "retry_delay", "log")
_STOCK_LOOKUP = getattr(HttpAsyncHook.aget_connection, "__func__", None)


@dataclass(repr=False)
class _Config:
    """Has the fields of the stock ``SessionConfig``, which the HTTP provider of Airflow 3.1 lacks."""

    base_url: str
    headers: dict[str, Any] = field(default_factory=dict)
    auth: aiohttp.BasicAuth | None = None
    extra_options: dict[str, Any] = field(default_factory=dict)


class ResilientHttpAsyncHook(ResilientOptions, HttpAsyncHook):
    """``HttpAsyncHook``, guarded by the rules and with the arguments of ``ResilientHttpHook``.

    :param retry_limit: if given, replaces the policy's ``max_attempts``
    :param retry_delay: if given, a fixed wait that replaces the policy's growing one
    """

    def __init__(
        self,
        method: str = "POST",
        http_conn_id: str = HttpAsyncHook.default_conn_name,
        auth_type: Any = aiohttp.BasicAuth,
        retry_limit: int | None = None,
        retry_delay: float | None = None,
        *,
        policy: Policy | None = None,
        auth: Auth | None = None,
        idempotency_key: str | bool | None = None,
        idempotent: bool = False,
        idempotency_header: str = "Idempotency-Key",
    ) -> None:
        given: dict[str, Any] = {"retry_limit": retry_limit, "retry_delay": retry_delay}
        super().__init__(method, http_conn_id, auth_type, **options.merged(given))
        self._configure(policy, auth, idempotency_key, idempotent, idempotency_header)
        if auth is not None and auth_type not in (None, aiohttp.BasicAuth):
            raise ConfigError("Pass auth or auth_type, not both.", config_key="auth")
        self._stock_retry = options.merged(
            {"max_attempts": retry_limit, "base_delay": retry_delay, "max_delay": retry_delay},
            None if retry_delay is None else {"jitter": 0},
        )
        self._found: dict[str, tuple[Connection, _Config]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_found": {}}

    async def config(self) -> Any:
        """As the stock hook's, which reads the extras in a way that blocks a triggerer's loop."""
        return (await self._looked_up())[1] if self.http_conn_id else _Config(self.base_url)

    @asynccontextmanager
    async def session(self, method: str | None = None) -> AsyncGenerator[Any, None]:
        """Keep sockets and cookies for the calls made through what this yields."""
        async with new_session() as session:
            yield _GuardedSession(self, session, method or self.method, await self.config())

    async def run(
        self,
        session: aiohttp.ClientSession | None = None,
        endpoint: str | None = None,
        data: Any = None,
        json: Any = None,
        headers: dict[str, Any] | None = None,
        extra_options: dict[str, Any] | None = None,
    ) -> aiohttp.ClientResponse:
        """Send a request, and return its response. The arguments are ``HttpAsyncHook.run``'s."""
        request = _request(self.method, endpoint, data, json, headers, extra_options)
        return await self._send(request, session, HttpErrorException)

    async def _send(
        self, request: Request, session: aiohttp.ClientSession | None, status_error: type[Exception]
    ) -> aiohttp.ClientResponse:
        client = await self._client()
        # Deriving a key may read a whole file.
        request = (
            await asyncio.to_thread(self._keyed, request) if self.idempotency_key else self._keyed(request)
        )
        self._warn_if_retries_repeat(request)
        checked = options.merged(client.options, request.options).get("check_response", True)
        request = replace(request, options={**request.options, "check_response": checked})
        try:
            return await client.send(request, session=session, status_errors=(status_error,))
        except ResilienceError as error:
            if checked or (response := unchecked_response(error)) is None:
                raise
            return response  # type: ignore[no-any-return]

    async def _client(self, connection: Connection | None = None) -> AsyncClient:
        """Pass a ``connection`` that is already at hand to save the lookup."""
        if self._client_key not in self._clients:
            if connection is not None:
                self._found[self.http_conn_id] = connection, self._config_of(connection)
            client = await self._new_client()
            self._clients.setdefault(self._client_key, client)  # Concurrent first calls share one token.
        return self._clients[self._client_key]  # type: ignore[no-any-return]

    async def _new_client(self) -> AsyncClient:
        config, source = await self.config(), self.http_conn_id or self.base_url or "http"
        guard = await async_guard_for(source, self.policy)
        client = AsyncClient(
            Site(source, config.base_url, (HttpErrorException,)),
            guard.overriding(**self._stock_retry),
            AsyncTransport(config.headers or {}, _basic_login(config.auth, source)),
            options.merged(config.extra_options),
            Credentials(self.auth, (await self._looked_up())[0]) if self.auth else None,
        )
        wants_srv = str(client.options.get("srv_lookup")).lower() in ("true", "t", "1", "yes", "y", "on")
        if not wants_srv or not hasattr(self, "_get_srv_base_urls_async"):  # Only recent providers have it.
            return client
        parts = urlsplit(config.base_url)
        self._srv_name, self._srv_scheme = parts.hostname, parts.scheme
        return replace(client, servers=self._servers)

    async def _looked_up(self) -> tuple[Connection, _Config]:
        conn_id = self.http_conn_id
        if conn_id not in self._found:
            if getattr(self.aget_connection, "__func__", None) is _STOCK_LOOKUP:
                connection = await connections.get_async_connection(conn_id)
            else:  # A subclass keeps its Connections elsewhere.
                connection = connections.protected(await self.aget_connection(conn_id))
            self._found.setdefault(conn_id, (connection, self._config_of(connection)))
        return self._found[conn_id]

    def _config_of(self, connection: Connection) -> _Config:
        host, extras = connection.host or "", connections.extras(connection)
        base_url = host if "://" in host else f"{connection.schema or 'http'}://{host}"
        config = _Config(f"{base_url}:{connection.port}" if connection.port else base_url)
        for name, value in extras.items():
            (config.extra_options if name in options.NAMES else config.headers)[name] = value
        if connection.login and self.auth is None:
            config.auth = (self.auth_type or aiohttp.BasicAuth)(connection.login, connection.password or "")
        return config

    async def _servers(self) -> Sequence[str]:
        try:
            return await self._get_srv_base_urls_async()
        except AirflowException as error:
            raise Fault(Kind.TRANSIENT, str(error), stock=(type(error),)) from None


@dataclass(repr=False)
class _GuardedSession:
    """Stands for the stock ``AsyncHttpSession``."""

    _hook: ResilientHttpAsyncHook
    _session: aiohttp.ClientSession
    method: str
    config: _Config

    def __getattr__(self, name: str) -> Any:
        return getattr(self._hook if name in _HOOKS_OWN else vars(self).get("config"), name)

    async def run(
        self,
        endpoint: str | None = None,
        data: Any = None,
        json: Any = None,
        headers: dict[str, Any] | None = None,
        extra_options: dict[str, Any] | None = None,
    ) -> aiohttp.ClientResponse:
        request = _request(self.method, endpoint, data, json, headers, extra_options)
        return await self._hook._send(request, self._session, aiohttp.ClientResponseError)


def _basic_login(auth: aiohttp.BasicAuth | None, source: str) -> str | None:
    with suppress(UnicodeEncodeError):  # It holds the password, so it must not become a context.
        return None if auth is None else auth.encode()
    raise ConfigError(f"{LOGIN_BEYOND_LATIN_1} ({source!r}).", source=source, config_key="password")


def _request(
    method: str,
    endpoint: str | None,
    data: Any,
    json: Any,
    headers: dict[str, Any] | None,
    extra_options: dict[str, Any] | None,
) -> Request:
    if (method := method.upper()) not in _METHODS:
        raise HttpMethodException(f"Unexpected HTTP Method: {method}")
    return Request(
        method,
        endpoint,
        params=data if method == "GET" else None,
        data=None if method in ("GET", "HEAD", "OPTIONS") else data,
        json=json,
        headers=headers,
        options=extra_options or {},
        accept=UNFOLLOWED,
    )
