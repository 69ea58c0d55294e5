"""``ResilientHttpAsyncHook``."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

import aiohttp
from airflow.providers.http.exceptions import HttpErrorException
from airflow.providers.http.hooks.http import AsyncHttpSession, HttpAsyncHook, SessionConfig

from airflow_resilience._airflow import connections
from airflow_resilience._airflow.compat import AirflowException, Connection
from airflow_resilience._airflow.guards import async_guard_for
from airflow_resilience._core.http import options
from airflow_resilience._core.http.async_client import AsyncClient
from airflow_resilience._core.http.async_transport import AsyncTransport, new_session
from airflow_resilience._core.http.credentials import Credentials
from airflow_resilience._core.http.exchange import Site
from airflow_resilience._core.http.faults import Fault, Kind
from airflow_resilience._core.http.request import UNFOLLOWED, Request
from airflow_resilience.auth import Auth
from airflow_resilience.errors import ConfigError, ResilienceError
from airflow_resilience.hooks._http_shared import ResilientOptions, unchecked_response
from airflow_resilience.policy import Policy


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
        self._connection: Connection | None = None

    async def config(self) -> SessionConfig:
        """As the stock hook's, which reads the extras in a way that blocks a triggerer's loop."""
        if self._config is None:
            if self.http_conn_id:
                self._config = self._config_of(await self._looked_up())
            else:
                self._config = SessionConfig(base_url=self.base_url)
        return self._config

    @asynccontextmanager
    async def session(self, method: str | None = None) -> AsyncGenerator[AsyncHttpSession, None]:
        """Keep sockets and cookies for the calls made through what this yields."""
        async with new_session() as session:
            request = self._get_request_func(session=session, method=method)
            bound = _GuardedSession(hook=self, request=request, config=await self.config(), method=method)
            bound.client_session = session
            yield bound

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
        # Asked of the class, since there may be no session: this refuses a method as the stock hook does.
        self._get_request_func(session=aiohttp.ClientSession)  # type: ignore[arg-type]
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
            if self._clients:
                self._config = None
            self._connection = connection
            client = await self._new_client()
            self._clients.setdefault(self._client_key, client)  # Concurrent first calls share one token.
        return self._clients[self._client_key]  # type: ignore[no-any-return]

    async def _new_client(self) -> AsyncClient:
        config, source = await self.config(), self.http_conn_id or self.base_url or "http"
        guard = await async_guard_for(source, self.policy)
        client = AsyncClient(
            Site(source, config.base_url, (HttpErrorException,)),
            guard.overriding(**self._stock_retry),
            AsyncTransport(config.headers or {}, config.auth.encode() if config.auth else None),
            options.merged(config.extra_options),
            self.auth and Credentials(self.auth, await self._looked_up()),
        )
        return (
            replace(client, servers=self._servers) if getattr(self, "_srv_lookup_enabled", False) else client
        )

    async def _looked_up(self) -> Connection:
        if self._connection is None:
            self._connection = await connections.get_async_connection(self.http_conn_id)
        return self._connection

    def _config_of(self, connection: Connection) -> SessionConfig:
        host, extras = connection.host or "", connections.extras(connection)
        base_url = host if "://" in host else f"{connection.schema or 'http'}://{host}"
        base_url += f":{connection.port}" if connection.port else ""
        if str(extras.pop("srv_lookup", "")).lower() in ("true", "t", "1", "yes", "y", "on"):
            parts = urlsplit(base_url)
            self._srv_lookup_enabled, self._srv_name, self._srv_scheme = True, parts.hostname, parts.scheme
        basic = connection.login and self.auth is None
        # Unvalidated, since pydantic's errors quote their input.
        return SessionConfig.model_construct(
            base_url=base_url,
            headers={name: value for name, value in extras.items() if name not in options.NAMES},
            auth=(self.auth_type or aiohttp.BasicAuth)(connection.login, connection.password or "")
            if basic
            else None,
            extra_options={name: value for name, value in extras.items() if name in options.NAMES},
        )

    async def _servers(self) -> Sequence[str]:
        try:
            return await self._get_srv_base_urls_async()
        except AirflowException as error:
            raise Fault(Kind.TRANSIENT, str(error), stock=(type(error),)) from None


class _GuardedSession(AsyncHttpSession):
    _hook: ResilientHttpAsyncHook
    client_session: aiohttp.ClientSession

    async def run(
        self,
        endpoint: str | None = None,
        data: Any = None,
        json: Any = None,
        headers: dict[str, Any] | None = None,
        extra_options: dict[str, Any] | None = None,
    ) -> aiohttp.ClientResponse:
        request = _request(self.method, endpoint, data, json, headers, extra_options)
        return await self._hook._send(request, self.client_session, aiohttp.ClientResponseError)


def _request(
    method: str,
    endpoint: str | None,
    data: Any,
    json: Any,
    headers: dict[str, Any] | None,
    extra_options: dict[str, Any] | None,
) -> Request:
    method = method.upper()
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
