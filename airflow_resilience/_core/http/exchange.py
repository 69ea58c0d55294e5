"""One call's course over its attempts and redirects, without I/O, so that both drivers share its rules."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from airflow_resilience import _redaction
from airflow_resilience._core.guard.verdict import Health, Verdict
from airflow_resilience._core.http import redirects, stock_errors, urls, verdicts
from airflow_resilience._core.http.credentials import Credential
from airflow_resilience._core.http.faults import Fault, Kind
from airflow_resilience._core.http.options import Timeouts
from airflow_resilience._core.http.replay import Replay
from airflow_resilience._core.http.request import Request
from airflow_resilience.errors import ConfigError, ResilienceError
from airflow_resilience.policy import Policy

_WITHHELD = "It is not at the Connection's origin, so the Connection's credentials were not sent."


@dataclass(frozen=True, repr=False)
class Site:
    """The Connection, as far as the rules need it."""

    source: str
    base_url: str
    #: What the stock hook raises for a bad status.
    status_errors: tuple[type[Exception], ...] = ()

    def home(self, url: str) -> urls.Origin:
        """The origin that may see credentials. A Connection without a host leaves it to the endpoint."""
        if (origin := urls.origin(url)) is None:
            message = (
                f"{urls.without_query(url)[:200]!r} is not an HTTP URL. "
                f"Check the endpoint, and the host and schema of the Connection {self.source!r}."
            )
            raise ConfigError(message, source=self.source, config_key="host")
        return urls.origin(self.base_url) or origin


class Exchange:
    def __init__(
        self, site: Site, policy: Policy, request: Request, url: str, options: Mapping[str, Any], body: Any
    ) -> None:
        self.request = request
        self.options = options
        self.policy = policy
        self.timeouts = Timeouts.of(policy, options.get("timeout"))
        self.replay = Replay(body)
        self._site = site
        self._home = site.home(url)
        origin = urls.origin(url)
        self._first = redirects.Hop(request.method, url, origin is not None and self._home.covers(origin))
        self.hop = self._first
        self._may_be_running = False
        #: The current hop is on its way or has arrived. For a driver that can be interrupted anywhere.
        self.in_flight = False
        self.begin()

    def begin(self, servers: Sequence[str] = ()) -> None:
        """Start an attempt. ``servers`` are base URLs that stand for the Connection's host, best first."""
        self.hop, self._servers = self._first, list(servers) if self._first.trusted else []
        self._redirects, self._renewed, self._taken = 0, False, False
        self._last_fault: Fault | None = None
        self._next_server()

    def _next_server(self) -> bool:
        if not self._servers or self._redirects:
            return False
        self.hop = replace(self._first, url=urls.moved_to(self._first.url, self._servers.pop(0)))
        self._home = urls.origin(self.hop.url) or self._home
        return True

    @property
    def addressed_headers(self) -> dict[str, Any]:
        """What is sent even to another origin."""
        given = self.request.headers if self.request.addressed and not self._redirects else None
        return {name: value for name, value in (given or {}).items() if value is not None}

    def tries_elsewhere(self, fault: Fault) -> bool:
        """After a hop got no answer: whether to send it to another server at once."""
        if fault.arrived or fault.kind is not Kind.TRANSIENT:
            return False
        if self.hop.has_body:
            self.replay.unsent()
        return self._next_server()

    def sending(self) -> None:
        if not self.hop.has_body:
            return
        if self.replay.spent:
            raise Fault(Kind.UNSENDABLE, "The server wants the body again", advice=verdicts.BODY_IS_SPENT)
        self.replay.start()

    def renews(self, status: int, credential: Credential | None) -> bool:
        """Whether to send this hop again with a new token."""
        if status != 401 or self._renewed or credential is None or not credential.renewable:
            return False
        self._renewed = True
        return not (self.hop.has_body and self.replay.spent)

    def follows(self, status: int, location: str | None, credential: Credential | None) -> bool:
        """Move to the next hop, if this answer is a redirect to follow. ``location`` is in Latin-1."""
        if status not in redirects.STATUSES or not location or not self.options.get("allow_redirects", True):
            return False
        self._redirects += 1
        if self._redirects > int(self.options["max_redirects"]):
            raise TooManyRedirects(Kind.REFUSED, f"More than {self._redirects - 1} redirects", status=status)
        hop = redirects.follow(self.hop, status, location, self._home)
        self.hop = hop if credential is None else replace(hop, url=credential.removed_from(hop.url))
        self._taken = self._taken or status in (302, 303)
        return True

    def status_fault(self, status: int, reason: str | None, headers: Mapping[str, str]) -> Fault | None:
        """``None`` if this answer ends the call well."""
        fault = (
            None
            if status in self.request.accept
            else verdicts.status_fault(status, reason, headers, self.policy)
        )
        if fault is None:
            return None
        fault.stock = self._site.status_errors
        if status == 409 and self.request.keyed and self._may_be_running:
            fault.kind = Kind.BUSY
        elif fault.kind is Kind.REFUSED and status in (401, 403) and not self.hop.trusted:
            fault.advice = _WITHHELD
        return fault

    def quote(self, fault: Fault, body: bytes) -> None:
        """Add the server's words, less any secret of the caller's that it echoes."""
        said = body[:8192].decode(errors="replace")
        given = [*(self.request.headers or {}).items(), *parse_qsl(urlsplit(self.hop.url).query)]
        for name, value in given:
            if _redaction.is_sensitive(name) and len(secret := str(value).rpartition(" ")[2]) >= 8:
                said = said.replace(secret, _redaction.MASK)
        fault.said = " ".join(said.split())

    def timed_out(self, fault: Fault, *, whole: bool) -> None:
        """Name the limit that was reached."""
        if whole:
            fault.what = f"No whole answer within attempt_timeout ({self.timeouts.attempt:g} s)"
        elif fault.arrived:
            fault.what = f"The server was silent for read_timeout ({self.timeouts.read:g} s)"
        else:
            fault.what = f"No connection within connect_timeout ({self.timeouts.connect:g} s)"

    def judge(self, error: Exception) -> Verdict:
        self._last_fault = error if isinstance(error, Fault) else None
        if not isinstance(error, Fault):
            return (
                verdicts.on_own_error(error)
                if isinstance(error, ResilienceError)
                else Verdict(Health.UNKNOWN)
            )
        self._may_be_running = self._may_be_running or error.arrived
        return verdicts.on_fault(error, self._error_for(error))

    def _error_for(self, fault: Fault) -> ResilienceError:
        return verdicts.error_for(
            fault,
            self._site.source,
            (self.hop.method, self.hop.url),
            in_doubt=not self.request.repeatable and (fault.arrived or self._taken),
            body_spent=self.replay.spent,
        )

    def as_stock(self, error: ResilienceError) -> ResilienceError:
        """The error that ends the call, as what a stock hook would have raised for its last attempt too."""
        if self._taken and error.retryable and not self.request.repeatable:  # A login failed after the write.
            return self._error_for(Fault(Kind.TRANSIENT, error.message))
        fault = self._last_fault
        return stock_errors.also(error, fault.stock, fault.attributes) if fault and fault.stock else error


class TooManyRedirects(Fault):
    """Each driver has a stock exception of its own for this."""
