"""Passes requests on to Datasette, and damages some of the answers."""

from __future__ import annotations

import asyncio
import http.client
import itertools
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace

from airflow_resilience.testing import Reply, Request, Reset

FAULTS: dict[str, Callable[[Reply], Reply | Reset]] = {
    "503 Service Unavailable": lambda _: Reply(503, "Try again later."),
    "429 Too Many Requests": lambda _: Reply(429, "Slow down.", headers={"Retry-After": 1}),
    "connection reset": lambda _: Reset(),
    "body cut short": lambda reply: replace(reply, cut=len(reply.body) // 2),
}


class FaultyProxy:
    """Every ``fault_every``-th request gets the next kind of fault, unless it is the retry of one."""

    def __init__(self, upstream_port: int, fault_every: int) -> None:
        self.requests = 0
        self.faults: Counter[str] = Counter()
        self._upstream_port = upstream_port
        self._fault_every = fault_every
        self._kinds = itertools.cycle(FAULTS)
        self._failed_last: set[str] = set()

    async def __call__(self, request: Request) -> Reply | Reset:
        reply = await asyncio.to_thread(self._forward, request)
        self.requests += 1
        if request.target in self._failed_last or self.requests % self._fault_every:
            self._failed_last.discard(request.target)
            return reply
        kind = next(self._kinds)
        self.faults[kind] += 1
        self._failed_last.add(request.target)
        return FAULTS[kind](reply)

    def _forward(self, request: Request) -> Reply:
        with closing(http.client.HTTPConnection("127.0.0.1", self._upstream_port, timeout=120)) as upstream:
            # Datasette builds its next-page links from Host, so they lead back through us.
            upstream.request("GET", request.target, headers={"Host": request.headers.get("Host", "")})
            response = upstream.getresponse()
            kept = {name: value for name in ("Content-Type", "Link") if (value := response.getheader(name))}
            return Reply(response.status, response.read(), headers=kept)
