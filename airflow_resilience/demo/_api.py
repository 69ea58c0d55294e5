"""The one HTTP server behind the examples' Connections."""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable

from airflow_resilience.demo._partner import Partner
from airflow_resilience.demo._proxy import FaultyProxy
from airflow_resilience.testing import FaultyServer, Reply, Request, Reset

_Answer = Reply | Reset | Awaitable[Reply | Reset]


class DemoApi:
    """Scripts ``server``. The password of each Connection is ``<secret>-<conn_id>``."""

    def __init__(self, server: FaultyServer, datasette_port: int, secret: str, fault_every: int = 3) -> None:
        self.server = server
        self.proxy = FaultyProxy(datasette_port, fault_every)
        self.partner = Partner()
        self._secret = secret
        self._down_until = 0.0
        server.on("/nyc/*", self._protected("flights_api", self.proxy))
        server.on("/partner/*", self._protected("partner_api", self.partner))
        server.on("/alerts", 204)
        server.on("/health", 200)
        server.on("/outage", self._start_outage)

    @property
    def connections(self) -> dict[str, str]:
        """Each conn_id's URI."""
        return {
            conn_id: f"http://airflow:{self.password(conn_id)}@127.0.0.1:{self.server.port}"
            for conn_id in ("flights_api", "partner_api", "alerts_webhook")
        }

    @property
    def alerts(self) -> list[Request]:
        return self.server.received("/alerts")

    def password(self, conn_id: str) -> str:
        return f"{self._secret}-{conn_id}"

    def _protected(self, conn_id: str, handler: Callable[[Request], _Answer]) -> Callable[[Request], _Answer]:
        def answer(request: Request) -> _Answer:
            if time.monotonic() < self._down_until:
                return Reply(503, "Down for maintenance.")
            if request.headers.get("Authorization") != f"Bearer {self.password(conn_id)}":
                return Reply(401, "Wrong token.")
            return handler(request)

        return answer

    def _start_outage(self, request: Request) -> Reply:
        seconds = request.query.get("seconds", "")
        if request.method != "POST" or not (seconds.isdecimal() and len(seconds) <= 6):
            return Reply(400, "POST /outage?seconds=120 starts an outage, and seconds=0 ends it.\n")
        self._down_until = time.monotonic() + int(seconds)
        return Reply(200, f"flights_api and partner_api answer 503 for the next {int(seconds)} s.\n")
