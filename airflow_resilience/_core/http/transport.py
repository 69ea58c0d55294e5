"""One request over a requests session: no redirects, no retries, and every failure a ``Fault``."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import requests
import urllib3
from requests.adapters import HTTPAdapter
from requests.auth import HTTPBasicAuth
from requests.cookies import RequestsCookieJar
from requests.utils import default_headers, get_auth_from_url

from airflow_resilience._core.http import headers, options, sockets, urls
from airflow_resilience._core.http.credentials import Credential
from airflow_resilience._core.http.exchange import Exchange, TooManyRedirects
from airflow_resilience._core.http.faults import LOGIN_BEYOND_LATIN_1, Fault, Kind, network_fault, root_cause
from airflow_resilience._core.http.options import Route

_DEFAULT_HEADERS = default_headers()
_MOST_ROUTES = 256
_NEVER_CONNECTED = (urllib3.exceptions.ConnectTimeoutError, requests.ConnectTimeout, ConnectionRefusedError)


class Unsigned(requests.PreparedRequest):
    """A request whose login is still to come: each hop gets it anew, and only at the Connection's origin."""

    login: Any = None


class Transport:
    def __init__(self, session: requests.Session) -> None:
        self.session = session
        # Even when told not to follow a redirect, a session reads its body and prepares the next request.
        self._sender = object.__new__(type(session))
        vars(self._sender).update(vars(session), resolve_redirects=lambda *_, **__: iter(()))
        self._connections_headers = {
            str(name).lower()
            for name, value in session.headers.items()
            if _DEFAULT_HEADERS.get(name) != value
        }
        self._routes: dict[tuple[urls.Origin | None, str], Route] = {}

    @property
    def options(self) -> dict[str, Any]:
        names = ("proxies", "verify", "cert", "stream", "max_redirects", "trust_env")
        return {name: getattr(self.session, name) for name in names}

    def retries_by_itself(self, url: str) -> bool:
        retry = getattr(self.session.get_adapter(url), "max_retries", None)
        return isinstance(retry, urllib3.Retry) and (retry.total is None or retry.total > 0)

    def send(
        self,
        exchange: Exchange,
        template: requests.PreparedRequest,
        credential: Credential | None,
        cookies: RequestsCookieJar,
    ) -> requests.Response:
        """Send the exchange's current hop, and return once its headers are in."""
        hop, timeouts = exchange.hop, exchange.timeouts
        route = self._route(hop.url, exchange.options)
        request = self._for_hop(exchange, template, cookies)
        if hop.trusted:
            _sign(request, template, credential, route)
        cert = route.cert if hop.trusted else None
        adapter = self.session.get_adapter(hop.url)
        if isinstance(adapter, HTTPAdapter):
            sockets.watch_pool(
                adapter.get_connection_with_tls_context(request, route.verify, route.proxies, cert)
            )
        response = self._sender.send(
            request,
            stream=True,
            allow_redirects=False,
            timeout=(timeouts.connect, timeouts.read),
            proxies=route.proxies,
            verify=route.verify,
            cert=cert,
        )
        if credential is not None and credential.in_query:
            response.url = hop.url
        return response

    def _for_hop(
        self, exchange: Exchange, template: requests.PreparedRequest, cookies: RequestsCookieJar
    ) -> requests.PreparedRequest:
        hop, request = exchange.hop, template.copy()
        request.method, request.url = hop.method, hop.url
        request.hooks = {
            event: list(hooks) for event, hooks in template.hooks.items()
        }  # A login adds to them.
        if not hop.has_body:
            request.body = None
            headers.drop_body(request.headers)
        if not hop.trusted:
            headers.withhold(request.headers, self._connections_headers)
            request.headers.update(exchange.addressed_headers)
        if cookies:  # Set by earlier hops, each for its own domain.
            jar = RequestsCookieJar()
            jar.update(getattr(template, "_cookies", {}) if hop.trusted else {})
            jar.update(cookies)
            given = request.headers.pop("Cookie", None)
            request.prepare_cookies(jar)
            if given and "Cookie" not in request.headers:
                request.headers["Cookie"] = given
        return request

    def _route(self, url: str, given: Mapping[str, Any]) -> Route:
        key = urls.origin(url), options.route_key(given)
        if (route := self._routes.get(key)) is None:
            if len(self._routes) >= _MOST_ROUTES:
                self._routes = {}
            route = self._routes[key] = options.route(url, given)
        return route


def _sign(
    request: requests.PreparedRequest,
    template: requests.PreparedRequest,
    credential: Credential | None,
    route: Route,
) -> None:
    if credential is not None:
        request.headers.update(credential.headers)
        request.url = credential.added_to(request.url or "")
    elif isinstance(template, Unsigned):
        in_url = get_auth_from_url(template.url or "") if "@" in (template.url or "") else ("", "")
        # Unlike requests, which lets .netrc overwrite a header that was asked for.
        fallback = in_url if any(in_url) else "Authorization" not in request.headers and route.netrc
        if login := template.login or (fallback and HTTPBasicAuth(*fallback)):
            with suppress(UnicodeEncodeError):  # It holds the password, so it must not become a context.
                request.prepare_auth(login)
                return
            raise Fault(Kind.UNSENDABLE, LOGIN_BEYOND_LATIN_1)


@contextmanager
def faults_of(exchange: Exchange, watch: sockets.Watch, *, answered: bool) -> Iterator[None]:
    """Turns the driver's errors into faults. Once ``answered``, any other ``OSError`` is the caller's."""
    try:
        yield
    except TooManyRedirects as fault:
        fault.stock = (requests.TooManyRedirects,)
        raise
    except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
        raise _fault(error, exchange, watch, answered) from None
    except OSError as error:
        if answered:
            raise
        raise Fault(Kind.UNSENDABLE, str(error), arrived=bool(watch.sent)) from None  # A missing CA bundle.


def _fault(error: Exception, exchange: Exchange, watch: sockets.Watch, answered: bool) -> Fault:
    unsent = watch.sent is False or (
        watch.sent is None and any(isinstance(e, _NEVER_CONNECTED) for e in (error, root_cause(error)))
    )
    fault = network_fault(error, sent=answered or not unsent)
    if isinstance(error, ValueError):  # An invalid URL, proxy or header.
        fault.kind = Kind.GARBLED if answered or watch.sent else Kind.UNSENDABLE
        fault.arrived = fault.kind is Kind.GARBLED
    elif isinstance(root_cause(error), TimeoutError):
        exchange.timed_out(fault, whole=watch.expired)
    return fault
