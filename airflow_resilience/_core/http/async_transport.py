"""One request over an aiohttp session: no redirects, no retries, and every failure a ``Fault``."""

from __future__ import annotations

import asyncio
import os
import ssl
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import aiohttp
import requests
from multidict import CIMultiDict
from requests.auth import _basic_auth_str
from requests.utils import DEFAULT_ACCEPT_ENCODING, get_auth_from_url, select_proxy
from yarl import URL

from airflow_resilience._core.http import async_body, headers, options, urls
from airflow_resilience._core.http.credentials import Credential
from airflow_resilience._core.http.exchange import Exchange, Site, TooManyRedirects
from airflow_resilience._core.http.faults import Fault, Kind, network_fault
from airflow_resilience._core.http.request import Request
from airflow_resilience._core.http.sockets import SAFE_IDLE
from airflow_resilience.errors import ConfigError

_MOST_ROUTES = 256
_NEVER_CONNECTED = (
    aiohttp.ClientConnectorError,
    aiohttp.ConnectionTimeoutError,
    aiohttp.ClientHttpProxyError,
    aiohttp.ServerFingerprintMismatch,
    aiohttp.InvalidURL,
)
_own_sessions: weakref.WeakSet[aiohttp.ClientSession] = weakref.WeakSet()


def new_session(*, limit: int = 100, keepalive: float = SAFE_IDLE) -> aiohttp.ClientSession:
    """Raise ``keepalive`` only where every request is safe to repeat. A ``limit`` of 0 is none."""
    session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=limit, keepalive_timeout=keepalive))
    _own_sessions.add(session)
    return session


class AsyncTransport:
    def __init__(self, connections_headers: Mapping[str, Any], basic_login: str | None) -> None:
        self._headers = connections_headers
        self._basic_login = basic_login
        self._routes: dict[tuple[object, ...], tuple[options.Route, Any]] = {}

    def prepare(self, site: Site, request: Request) -> str:
        """Check a request, and return its URL as requests would encode it."""
        url, prepared = urls.join(site.base_url, request.target), requests.PreparedRequest()
        site.home(url)
        headers.check({**self._headers, **(request.headers or {})}, site.source)
        try:
            prepared.prepare_url(url, request.params)
            return prepared.url or ""
        except (ValueError, TypeError) as error:
            problem = urls.without_query(str(error))
        raise ConfigError(f"The request to {site.source!r} cannot be encoded: {problem}", source=site.source)

    async def send(
        self, exchange: Exchange, session: aiohttp.ClientSession, credential: Credential | None
    ) -> aiohttp.ClientResponse:
        """Send the exchange's current hop, and return once its headers are in."""
        hop, request, timeouts = exchange.hop, exchange.request, exchange.timeouts
        route, tls = await self._route(exchange, session)
        arguments = {name: value for name, value in exchange.options.items() if name not in options.NAMES}
        if not hop.trusted:
            arguments.pop("cookies", None)
        theirs = arguments.get("middlewares", getattr(session, "_middlewares", None)) or ()
        streams = exchange.options.get("stream") and async_body.decompresses(exchange, session)
        arguments.update(
            headers=self._headers_for(exchange, credential, route),
            data=async_body.outgoing(request.data) if hop.has_body else None,
            allow_redirects=False,
            raise_for_status=False,
            auto_decompress=bool(streams),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=timeouts.connect, sock_read=timeouts.read),
            proxy=select_proxy(hop.url, route.proxies),
            middlewares=(_once(exchange), *theirs),
        )
        url = URL(credential.added_to(hop.url) if credential else hop.url, encoded=True).with_user(None)
        exchange.in_flight = True
        response = await session.request(hop.method, url, **{"ssl": tls, **arguments})
        if credential is not None and credential.in_query:
            response._url = response._real_url = URL(hop.url, encoded=True)
            getattr(response, "_cache", {}).pop("url", None)
        return response

    def _headers_for(
        self, exchange: Exchange, credential: Credential | None, route: options.Route
    ) -> CIMultiDict[str]:
        hop = exchange.hop
        found = CIMultiDict({"Accept-Encoding": DEFAULT_ACCEPT_ENCODING})  # What urllib3 can decompress.
        for layer in (self._headers if hop.trusted else {}, exchange.request.headers or {}):
            found.update(layer)
        found = CIMultiDict((name, value) for name, value in found.items() if value is not None)
        if not hop.has_body:
            headers.drop_body(found)
        if credential is not None:
            found.update(credential.headers)
        elif hop.trusted and not exchange.request.addressed:
            in_url = get_auth_from_url(hop.url)
            pair = in_url if any(in_url) else "Authorization" not in found and route.netrc
            if login := self._basic_login or (pair and _basic_auth_str(*pair)):
                found["Authorization"] = login
        return found

    async def _route(self, exchange: Exchange, session: aiohttp.ClientSession) -> tuple[options.Route, Any]:
        # The caller's own session decides for itself whether the environment counts.
        given = {"trust_env": session in _own_sessions or session.trust_env, **exchange.options}
        if not exchange.hop.trusted:
            given.pop("cert", None)
        key = urls.origin(exchange.hop.url), options.route_key(given)
        if (route := self._routes.get(key)) is None:
            if len(self._routes) >= _MOST_ROUTES:
                self._routes = {}
            route = self._routes[key] = await asyncio.to_thread(_find_route, exchange.hop.url, given)
        return route


def _find_route(url: str, given: Mapping[str, Any]) -> tuple[options.Route, ssl.SSLContext | bool]:
    route = options.route(url, given)
    verify, cert = route.verify, route.cert
    if not url.startswith("https") or (isinstance(verify, bool) and not cert):
        return route, bool(verify)
    where = {"capath" if os.path.isdir(verify) else "cafile": verify} if isinstance(verify, str) else {}
    try:
        context = ssl.create_default_context(**where)  # type: ignore[arg-type]
        if not verify:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        if cert:
            context.load_cert_chain(*(cert if isinstance(cert, tuple) else (cert,)))
    except OSError as error:
        raise Fault(Kind.UNSENDABLE, f"The file named by verify or cert cannot be used: {error}") from None
    return route, context


def _once(exchange: Exchange) -> Any:
    async def middleware(request: aiohttp.ClientRequest, handler: Any) -> Any:
        if not exchange.hop.trusted:  # Here, since a session adds headers of its own.
            headers.withhold(request.headers, ())
            request.headers["Host"] = request.url.host_port_subcomponent or ""
            request.headers.update(exchange.addressed_headers)
        with faults_of(exchange):  # aiohttp would quietly send a GET again on seeing its own errors.
            return await handler(request)

    return middleware


def location(response: aiohttp.ClientResponse) -> str | None:
    return next(
        (value.decode("latin-1") for name, value in response.raw_headers if name.lower() == b"location"), None
    )


@contextmanager
def faults_of(exchange: Exchange) -> Iterator[None]:
    try:
        yield
    except TooManyRedirects as fault:
        fault.stock = (aiohttp.TooManyRedirects,)
        raise
    except (aiohttp.ClientError, OSError, asyncio.TimeoutError) as error:
        raise _fault(error, exchange) from None


def _fault(error: Exception, exchange: Exchange) -> Fault:
    fault = network_fault(error, sent=not isinstance(error, _NEVER_CONNECTED))
    fault.attributes.update(vars(error))
    if isinstance(error, aiohttp.ClientHttpProxyError):
        fault.what = f"The proxy answered {error.status}"  # Its own text holds the proxy's password.
        fault.kind = Kind.UNSENDABLE if error.status < 500 and error.status not in (408, 429) else fault.kind
    elif isinstance(error, aiohttp.InvalidURL):
        fault.kind = Kind.UNSENDABLE
    elif isinstance(error, aiohttp.ServerFingerprintMismatch):
        fault.kind = Kind.INSECURE
    elif isinstance(error, asyncio.TimeoutError):
        exchange.timed_out(fault, whole=False)
    return fault
