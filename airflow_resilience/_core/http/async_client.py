"""Guarded calls to one Connection with aiohttp. The tasks of one event loop may share a client."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field, replace
from typing import Any

import aiohttp

from airflow_resilience._core import async_limit
from airflow_resilience._core.guard.guard import Guard
from airflow_resilience._core.http import async_body, body, login, options, urls
from airflow_resilience._core.http.async_transport import AsyncTransport, faults_of, location, new_session
from airflow_resilience._core.http.credentials import Credential, Credentials
from airflow_resilience._core.http.exchange import Exchange, Site
from airflow_resilience._core.http.faults import Fault, Kind
from airflow_resilience._core.http.request import Request
from airflow_resilience.auth import OAuth2ClientCredentials, TokenAuth
from airflow_resilience.errors import ResilienceError


async def _no_servers() -> Sequence[str]:
    return ()


@dataclass(frozen=True, repr=False)
class AsyncClient:
    site: Site
    guard: Guard
    transport: AsyncTransport
    #: From the Connection's extras.
    options: Mapping[str, Any] = field(default_factory=dict)
    credentials: Credentials | None = None
    #: The base URLs behind a DNS SRV name, best first.
    servers: Callable[[], Awaitable[Sequence[str]]] = _no_servers
    _logging_in: dict[asyncio.AbstractEventLoop, asyncio.Lock] = field(default_factory=dict)

    async def send(
        self,
        request: Request,
        *,
        guard: Guard | None = None,
        session: aiohttp.ClientSession | None = None,
        status_errors: tuple[type[Exception], ...] | None = None,
    ) -> aiohttp.ClientResponse:
        """Return the response with its body read. Only a ``session`` keeps sockets between calls."""
        guard = guard or self.guard
        site = self.site if status_errors is None else replace(self.site, status_errors=status_errors)
        request = await async_body.encoded(request, session)
        given = options.merged({"max_redirects": 10}, self.options, options.PER_CALL, request.options)
        async with AsyncExitStack() as cleanup:
            if session is None:  # It closes on return, so nothing can be left to stream.
                session, given["stream"] = await cleanup.enter_async_context(new_session()), False
            exchange = self._exchange(site, guard, request, given)
            try:
                return await guard.acall(lambda _: self._timed_attempt(exchange, session), exchange.judge)
            except ResilienceError as error:
                failure = exchange.as_stock(error)
        raise failure

    def _exchange(self, site: Site, guard: Guard, request: Request, given: dict[str, Any]) -> Exchange:
        url = self.transport.prepare(site, request)
        timeout = given.pop("timeout", None)
        if isinstance(timeout, aiohttp.ClientTimeout):
            given["timeout"] = (timeout.sock_connect or timeout.connect, timeout.sock_read or timeout.total)
            timeout = timeout.total
        elif timeout is not None:
            given["timeout"] = timeout
        exchange = Exchange(site, guard.policy, request, url, given, request.data)
        if isinstance(timeout, int | float) and timeout:  # To aiohttp, one number limits the whole request.
            exchange.timeouts = replace(exchange.timeouts, attempt=timeout)
        return exchange

    async def _timed_attempt(
        self, exchange: Exchange, session: aiohttp.ClientSession
    ) -> aiohttp.ClientResponse:
        exchange.in_flight = False
        try:
            async with async_limit.timeout(exchange.timeouts.attempt):
                return await self._attempt(exchange, session, signed=True)
        except asyncio.TimeoutError:
            fault = Fault(Kind.TRANSIENT, "", arrived=exchange.in_flight, stock=(aiohttp.ServerTimeoutError,))
        exchange.timed_out(fault, whole=True)
        raise fault

    async def _attempt(
        self, exchange: Exchange, session: aiohttp.ClientSession, *, signed: bool
    ) -> aiohttp.ClientResponse:
        exchange.begin(await self.servers())
        response = await self._last_response(exchange, session, signed=signed)
        try:
            with faults_of(exchange):
                await _check_status(exchange, response, session)
                if not exchange.options.get("stream"):
                    await async_body.load(response, exchange, session, exchange.request.max_bytes)
        except BaseException:
            if not response.content.at_eof() and response.connection is not None:
                response.close()
            raise
        return response

    async def _last_response(
        self, exchange: Exchange, session: aiohttp.ClientSession, *, signed: bool
    ) -> aiohttp.ClientResponse:
        history: list[aiohttp.ClientResponse] = []
        while True:
            exchange.in_flight = False
            credential = (
                await self._credential(exchange, session) if signed and exchange.hop.trusted else None
            )
            response = await self._hop(exchange, session, credential)
            async with AsyncExitStack() as cleanup:
                cleanup.callback(response.release)
                with faults_of(exchange):
                    if self.credentials and exchange.renews(response.status, credential):
                        self.credentials.reject(credential)
                    elif exchange.follows(response.status, location(response), credential):
                        history.append(response)
                    else:
                        cleanup.pop_all()
                        response._history = tuple(history)
                        return response

    async def _hop(
        self, exchange: Exchange, session: aiohttp.ClientSession, credential: Credential | None
    ) -> aiohttp.ClientResponse:
        while True:
            exchange.sending()
            try:
                with faults_of(exchange):
                    return await self.transport.send(exchange, session, credential)
            except Fault as fault:
                if not exchange.tries_elsewhere(fault):
                    raise

    async def _credential(self, exchange: Exchange, session: aiohttp.ClientSession) -> Credential | None:
        credentials, loop = self.credentials, asyncio.get_running_loop()
        if credentials is None:
            return None
        if loop not in self._logging_in:  # A lock belongs to one loop, and a hook may outlive it.
            self._logging_in.clear()
        async with self._logging_in.setdefault(loop, asyncio.Lock()):
            asked_at = credentials.now()
            return credentials.current() or credentials.keep(
                await self._log_in(credentials, exchange, session), asked_at
            )

    async def _log_in(
        self, credentials: Credentials, exchange: Exchange, session: aiohttp.ClientSession
    ) -> object:
        auth = credentials.auth
        if isinstance(auth, TokenAuth):
            with login.fetching():
                fetched = await asyncio.to_thread(auth.fetch, credentials.connection)
                return await fetched if inspect.isawaitable(fetched) else fetched
        assert isinstance(auth, OAuth2ClientCredentials)
        request = login.token_request(auth, credentials.connection)
        url, given = urls.join(self.site.base_url, request.target), {**exchange.options, **request.options}
        asking = Exchange(self.site, exchange.policy, request, url, given, None)
        with login.asking(self.site.base_url, auth):
            return login.read_token(await (await self._attempt(asking, session, signed=False)).read())


async def _check_status(
    exchange: Exchange, response: aiohttp.ClientResponse, session: aiohttp.ClientSession
) -> None:
    fault = exchange.status_fault(response.status, response.reason, response.headers)
    if fault is None:
        return
    said, limit = b"", exchange.request.max_bytes
    if exchange.options.get("check_response", True):
        with suppress(Fault, aiohttp.ClientError):  # The status is the news, whatever follows it.
            said = await async_body.load(response, exchange, session, limit or body.LARGEST_ERROR)
    else:
        said = await async_body.load(response, exchange, session, limit)
    exchange.quote(fault, said)
    fault.attributes.update(
        response=response,
        status=response.status,
        headers=response.headers,
        request_info=response.request_info,
        history=response.history,
    )
    raise fault
