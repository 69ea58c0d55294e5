"""``call`` runs a test against both hooks, on a clock that only their sleeps move."""

import asyncio
import json
import ssl
from dataclasses import dataclass, replace

import pytest
import trustme

from airflow_resilience._airflow import guards
from airflow_resilience.hooks import _http_async, _http_sync
from airflow_resilience.hooks.http import ResilientHttpAsyncHook, ResilientHttpHook
from airflow_resilience.policy import Policy
from airflow_resilience.testing import FaultyServer
from tests.support.clock import Clock


@dataclass
class Answer:
    status: int
    body: bytes
    url: str
    redirects: int

    @property
    def json(self):
        return json.loads(self.body)


class Caller:
    """One face for a sync and an async hook."""

    def __init__(self, kind):
        self.kind = kind
        self.is_async = "Async" in kind.__name__

    def hook(self, method="GET", conn_id="api", policy=None, **arguments):
        if policy is not None:
            arguments["policy"] = Policy(**policy)
        return self.kind(method, conn_id, **arguments)

    def run(self, hook, endpoint="x", *, options=None, **request):
        if self.is_async:
            return asyncio.run(self._run_async(hook, endpoint=endpoint, extra_options=options, **request))
        response = hook.run(endpoint, extra_options=options, **request)
        return Answer(response.status_code, response.content, response.url, len(response.history))

    def __call__(self, method="GET", endpoint="x", **arguments):
        request = {
            name: arguments.pop(name) for name in ("data", "json", "headers", "options") if name in arguments
        }
        return self.run(self.hook(method, **arguments), endpoint, **request)

    async def _run_async(self, hook, **request):
        import aiohttp

        if self.kind is ResilientHttpAsyncHook:
            return await self._answer(await hook.run(**request))
        async with aiohttp.ClientSession() as session:  # Without one, the stock hook's body may be lost.
            return await self._answer(await hook.run(session, **request))

    @staticmethod
    async def _answer(response):
        return Answer(response.status, await response.read(), str(response.url), len(response.history))


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    real, real_async = guards.guard_for, guards.async_guard_for

    def on_the_clock(guard):
        return replace(
            guard, state=clock.state, sleep=clock.sleep, async_sleep=clock.async_sleep, chance=float
        )

    async def async_guard_for(*arguments):
        return on_the_clock(await real_async(*arguments))

    for module in (guards, _http_sync):
        monkeypatch.setattr(module, "guard_for", lambda *arguments: on_the_clock(real(*arguments)))
    for module in (guards, _http_async):
        monkeypatch.setattr(module, "async_guard_for", async_guard_for)
    clock.circuit = lambda name="api": clock.state.read_circuit(name)[0]
    return clock


@pytest.fixture(params=[ResilientHttpHook, ResilientHttpAsyncHook], ids=["sync", "async"])
def call(request, clock):
    return Caller(request.param)


@pytest.fixture(scope="session")
def authority():
    return trustme.CA()


@pytest.fixture
def ca_file(authority, tmp_path):
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    return str(tmp_path / "ca.pem")


@pytest.fixture
def server_context(authority):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    return context


@pytest.fixture
def tls_api(server_context, add_connection):
    """A server behind the Connection ``api``, with a certificate that only ``ca_file`` vouches for."""
    with FaultyServer(tls=server_context) as server:
        add_connection("api", conn_type="http", host=server.url)
        yield server
