"""Guarded calls to one Connection with requests. Threads may share a client."""

from __future__ import annotations

import inspect
import math
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar, overload

import requests
from requests.cookies import RequestsCookieJar

from airflow_resilience._core.guard.call import Call
from airflow_resilience._core.guard.guard import Guard
from airflow_resilience._core.http import body, headers, login, options, urls
from airflow_resilience._core.http.credentials import Credential, Credentials
from airflow_resilience._core.http.exchange import Exchange, Site
from airflow_resilience._core.http.faults import Fault, root_cause
from airflow_resilience._core.http.request import Request
from airflow_resilience._core.http.sockets import Watch
from airflow_resilience._core.http.transport import Transport, Unsigned, faults_of
from airflow_resilience.auth import OAuth2ClientCredentials, TokenAuth
from airflow_resilience.errors import ConfigError, ResilienceError

_T = TypeVar("_T")


@dataclass(frozen=True, repr=False)
class Client:
    site: Site
    guard: Guard
    transport: Transport
    #: From the Connection's extras.
    options: Mapping[str, Any] = field(default_factory=dict)
    credentials: Credentials | None = None
    #: The base URLs behind a DNS SRV name, best first.
    servers: Callable[[], Sequence[str]] = tuple
    _logging_in: threading.Lock = field(default_factory=threading.Lock)

    def __post_init__(self) -> None:
        headers.check(self.transport.session.headers, self.site.source, latin_1=True)

    @property
    def base_url(self) -> str:
        return self.site.base_url

    def url(self, target: str | None) -> str:
        return urls.join(self.site.base_url, target)

    def close(self) -> None:
        self.transport.session.close()

    @overload
    def send(self, request: Request, *, guard: Guard | None = None) -> requests.Response: ...

    @overload
    def send(
        self, request: Request, *, guard: Guard | None = None, consume: Callable[[requests.Response], _T]
    ) -> _T: ...

    def send(
        self,
        request: Request,
        *,
        guard: Guard | None = None,
        consume: Callable[[requests.Response], Any] | None = None,
    ) -> Any:
        """Return the response, or what ``consume`` makes of it inside the attempt, where it can fail it."""
        return self.send_prepared(request, self.prepare(request), guard=guard, consume=consume)

    def prepare(self, request: Request, **more: Any) -> requests.PreparedRequest:
        """Encode a request, once for all its attempts. ``more`` goes to ``requests.Request``."""
        session, url, source = self.transport.session, self.url(request.target), self.site.source
        self.site.home(url)
        headers.check(request.headers, source, latin_1=True)
        prepared = Unsigned()
        prepared.login = more.pop("auth", None) or session.auth
        given = {name: getattr(request, name) for name in ("params", "data", "json", "files", "headers")}
        try:
            plain = requests.Request(request.method, url, auth=lambda unsigned: unsigned, **given, **more)
            vars(prepared).update(vars(session.prepare_request(plain)))
            return prepared
        except (ValueError, TypeError, requests.RequestException) as error:
            problem = urls.without_query(str(root_cause(error)))
        raise ConfigError(f"The request to {source!r} cannot be encoded: {problem}", source=source)

    def send_prepared(
        self,
        request: Request,
        prepared: requests.PreparedRequest,
        *,
        guard: Guard | None = None,
        consume: Callable[[requests.Response], Any] | None = None,
    ) -> Any:
        guard = guard or self.guard
        exchange = self._exchange(request, prepared, guard)
        if self.transport.retries_by_itself(exchange.hop.url):
            guard = guard.overriding(max_attempts=1)
        try:
            return guard.call(lambda call: self._attempt(exchange, prepared, consume, call), exchange.judge)
        except ResilienceError as error:
            failure = exchange.as_stock(error)
        raise failure

    def _exchange(self, request: Request, prepared: requests.PreparedRequest, guard: Guard) -> Exchange:
        given = options.merged(self.options, self.transport.options, options.PER_CALL, request.options)
        return Exchange(self.site, guard.policy, request, prepared.url or "", given, prepared.body)

    def _attempt(
        self,
        exchange: Exchange,
        prepared: requests.PreparedRequest,
        consume: Callable[[requests.Response], Any] | None,
        call: Call | None,
    ) -> Any:
        """``call`` is ``None`` for a login, which is part of another request's attempt."""
        exchange.begin(self.servers())
        with ExitStack() as cleanup:
            with Watch(exchange.timeouts, repeatable=exchange.request.repeatable) as watch:
                response = self._last_response(exchange, prepared, watch, signed=call is not None)
            cleanup.callback(response.close)
            with faults_of(exchange, watch, answered=True):
                _check_status(exchange, response)
                if call is not None and exchange.options.get("stream"):
                    watch.deadline = math.inf
                    call.answered()
                else:
                    body.load(response, exchange.request.max_bytes)
                if consume is not None:
                    return consume(response)
            cleanup.pop_all()
            return response

    def _last_response(
        self, exchange: Exchange, prepared: requests.PreparedRequest, watch: Watch, *, signed: bool
    ) -> requests.Response:
        history: list[requests.Response] = []
        cookies = RequestsCookieJar()
        while True:
            credential = self._credential(exchange) if signed and exchange.hop.trusted else None
            response = self._hop(exchange, prepared, credential, cookies, watch)
            with ExitStack() as cleanup, faults_of(exchange, watch, answered=True):
                cleanup.callback(_discard, response)
                if self.credentials and exchange.renews(response.status_code, credential):
                    self.credentials.reject(credential)
                elif exchange.follows(response.status_code, response.headers.get("Location"), credential):
                    history.append(response)
                    cookies.update(response.cookies)
                else:
                    cleanup.pop_all()
                    response.history = history or response.history
                    return response

    def _hop(
        self,
        exchange: Exchange,
        prepared: requests.PreparedRequest,
        credential: Credential | None,
        cookies: RequestsCookieJar,
        watch: Watch,
    ) -> requests.Response:
        while True:
            exchange.sending()
            watch.sent = None
            try:
                with faults_of(exchange, watch, answered=False):
                    return self.transport.send(exchange, prepared, credential, cookies)
            except Fault as fault:
                if not exchange.tries_elsewhere(fault):
                    raise

    def _credential(self, exchange: Exchange) -> Credential | None:
        credentials = self.credentials
        if credentials is None:
            return None
        with self._logging_in:
            asked_at = credentials.now()
            return credentials.current() or credentials.keep(self._log_in(credentials, exchange), asked_at)

    def _log_in(self, credentials: Credentials, exchange: Exchange) -> object:
        auth = credentials.auth
        if isinstance(auth, TokenAuth):
            if inspect.iscoroutinefunction(auth.fetch):
                raise ConfigError("An async fetch needs ResilientHttpAsyncHook.", config_key="fetch")
            with login.fetching():
                return auth.fetch(credentials.connection)
        assert isinstance(auth, OAuth2ClientCredentials)
        request = login.token_request(auth, credentials.connection)
        prepared = self.prepare(request).copy()  # A plain copy gets no other login.
        given = {**exchange.options, **request.options}
        asking = Exchange(self.site, exchange.policy, request, prepared.url or "", given, None)
        with login.asking(self.base_url, auth):
            return login.read_token(self._attempt(asking, prepared, None, None).content)


def _check_status(exchange: Exchange, response: requests.Response) -> None:
    fault = exchange.status_fault(response.status_code, response.reason, response.headers)
    if fault is None:
        return
    if exchange.options.get("check_response", True):
        with suppress(Fault, requests.RequestException):  # The status is the news, whatever follows it.
            body.load(response, exchange.request.max_bytes or body.LARGEST_ERROR)
    else:
        body.load(response, exchange.request.max_bytes)
    response._content = response._content or b""
    exchange.quote(fault, response.content)
    fault.attributes["response"] = response
    raise fault


def _discard(response: requests.Response) -> None:
    """Reading a short body to its end keeps the connection."""
    with suppress(Fault, requests.RequestException):
        body.load(response, body.CHUNK)
    response._content = response._content or b""
    response.close()
