"""Sends a page's request through the guarded client."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from airflow_resilience._core import events, jsontext
from airflow_resilience._core.http.paging.page import Answer, ReceivedPage
from airflow_resilience._core.http.request import Request
from airflow_resilience.errors import ConfigError, UpstreamError
from airflow_resilience.pagination import PageRequest

_DEFAULT_PORTS = {"http": 80, "https": 443}


class ReadClosed(BaseException):
    """Ends a worker's wait once nobody wants its page."""


class PageFetcher:
    def __init__(
        self, client: Any, method: str, max_bytes: int, first_requests: Iterable[PageRequest]
    ) -> None:
        self._client = client
        self._method = method
        self._max_bytes = max_bytes
        self._closed = threading.Event()
        self._guard = replace(client.guard, sleep=self._sleep)
        self._home = {_origin(client.url(request.url)) for request in first_requests} | {
            _origin(client.base_url)
        }
        self._warned = False

    def fetch(self, request: PageRequest, read: Callable[[Answer], ReceivedPage]) -> ReceivedPage:
        def consume(response: Any) -> ReceivedPage:
            return read(Answer(response.status_code, response.url, response.headers, response.content))

        page: ReceivedPage = self._client.send(self._prepared(request), guard=self._guard, consume=consume)
        return page

    def stop_parking(self) -> None:
        self._guard = self._guard.mid_read()

    def close(self) -> None:
        self._closed.set()

    def _sleep(self, seconds: float) -> None:
        if self._closed.wait(seconds):
            raise ReadClosed

    def _prepared(self, request: PageRequest) -> Request:
        if _origin(self._client.url(request.url)) not in self._home:
            request = self._for_stranger(request)
        headers = dict(request.headers)
        body = None if request.json is None else _encoded(request.json)
        if body is not None and "content-type" not in map(str.lower, headers):
            headers["Content-Type"] = "application/json"
        return Request(
            self._method, request.url, data=body, headers=headers, idempotent=True, max_bytes=self._max_bytes
        )

    def _for_stranger(self, request: PageRequest) -> PageRequest:
        """The client withholds the Connection's credentials; the source's own may be as secret."""
        source, (scheme, host, port) = self._guard.source, _origin(request.url)
        if request.json is not None:
            raise UpstreamError(
                f"A next link of {source!r} leads to another origin, {scheme}://{host}:{port}, "
                "and the request's body is not sent there.",
                source=source,
                url=request.url,
            )
        if not self._warned:
            self._warned = True
            events.warn("next_link_to_other_origin", conn_id=source, origin=f"{scheme}://{host}:{port}")
        return PageRequest(request.url)


def _encoded(body: Any) -> bytes:
    try:
        return jsontext.dump(body)
    except TypeError as error:
        raise ConfigError(f"json cannot be sent. {error}.", config_key="json") from None


def _origin(url: str) -> tuple[str, str | None, int | None]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or _DEFAULT_PORTS.get(parts.scheme)
