"""An HTTP server on a real loopback socket that answers, and fails, as scripted."""

from __future__ import annotations

import asyncio
import inspect
import itertools
import socket
import ssl
import threading
from collections.abc import Coroutine, Iterator
from fnmatch import fnmatchcase
from typing import Any

from airflow_resilience.testing import _wire
from airflow_resilience.testing._script import Action, Refuse, Reply, Request, Step, action_for

_CLIENT_FAULTS = (OSError, EOFError, ValueError, asyncio.LimitOverrunError)


class FaultyServer:
    """Serves from a background thread for the length of a ``with`` block.

    :param tls: a server-side context, to serve HTTPS
    :param host: the IPv4 address to listen on
    :param port: a free one by default
    """

    def __init__(self, *, tls: ssl.SSLContext | None = None, host: str = "127.0.0.1", port: int = 0) -> None:
        self.host, self.port = host, port
        #: Every request so far, in order of arrival, those during an outage included.
        self.requests: list[Request] = []
        self._tls = tls
        self._scripts: dict[str, Iterator[Step]] = {}
        self._outage: Step | None = None
        self._listener: asyncio.Server | None = None
        self._clients: dict[asyncio.StreamWriter, asyncio.Task[Any]] = {}
        self._connections = itertools.count(1)
        self._handler_errors: list[Exception] = []

    @property
    def url(self) -> str:
        """The origin, with no slash at its end. It is also the URI of a Connection to plain HTTP."""
        return f"{'https' if self._tls else 'http'}://{self.host}:{self.port}"

    def on(self, path: str, first: Step, *later: Step) -> None:
        """Answer a path, or a glob of paths, with each step in turn and then with the last for ever.

        A step may be a function of the ``Request``. Those run one at a time on the server's event loop, so
        they need no lock, and one that waits must be ``async``. Any other path gets a 404.
        """
        steps = (first, *later)
        script = itertools.chain(steps, itertools.repeat(steps[-1]))
        self._scripts = {**self._scripts, _rooted(path): script}

    def received(self, path: str) -> list[Request]:
        """The requests to a path, or to a glob of paths."""
        return [request for request in list(self.requests) if _matches(request.path, _rooted(path))]

    def down(self, fault: Step | Refuse = 503) -> None:
        """Answer every request with ``fault`` until ``up``. The scripts keep their place."""
        if isinstance(fault, Refuse):
            self._run(self._stop_listening())
        else:
            self._outage = fault
            self._run(self._listen())

    def up(self) -> None:
        """End an outage."""
        self._outage = None
        self._run(self._listen())

    def drop_connections(self) -> None:
        """Close every open connection, as a server does with idle ones."""
        self._run(self._drop_clients())

    def __enter__(self) -> FaultyServer:
        self._socket = self._bind()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="faulty-server", daemon=True)
        self._thread.start()
        self._run(self._listen())
        return self

    def __exit__(self, *exception: object) -> None:
        """Stop, and raise what a step raised: its client saw only a 500."""
        self._run(self._stop_listening())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        self._socket.close()
        if self._handler_errors:
            raise self._handler_errors[0]

    def _run(self, work: Coroutine[Any, Any, None]) -> None:
        if threading.current_thread() is self._thread:  # A step is starting or ending an outage.
            self._loop.create_task(work)
        else:
            asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def _bind(self) -> socket.socket:
        # asyncio sets TCP_NODELAY only where the protocol is named.
        bound = socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        bound.bind((self.host, self.port))
        self.port = bound.getsockname()[1]
        return bound

    async def _listen(self) -> None:
        if self._listener is None:
            self._listener = await asyncio.start_server(
                self._serve, sock=self._socket, ssl=self._tls, backlog=4096, limit=1 << 20
            )

    async def _stop_listening(self) -> None:
        if self._listener is not None:
            self._listener.close()
            self._listener = None
            self._socket = self._bind()  # Holds the port, and refuses whoever connects.
        await self._drop_clients()

    async def _drop_clients(self) -> None:
        await asyncio.sleep(0)  # Lets a connection that was just accepted register.
        clients = dict(self._clients)
        for writer, task in clients.items():
            writer.transport.abort()
            task.cancel()
        await asyncio.gather(*clients.values(), return_exceptions=True)

    def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = self._clients[writer] = self._loop.create_task(self._converse(reader, writer))
        task.add_done_callback(lambda _: self._clients.pop(writer))

    async def _converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        connection, alive = next(self._connections), True
        try:
            while alive:
                request = await _wire.read_request(reader, connection)
                self.requests.append(request)
                alive = await _wire.perform(await self._action(request), request, reader, writer)
        except _CLIENT_FAULTS:
            writer.transport.abort()
        else:
            writer.close()

    async def _action(self, request: Request) -> Action:
        step = self._next_step(request.path) if self._outage is None else self._outage
        try:
            answer = step(request) if callable(step) else step
            return action_for(await answer if inspect.isawaitable(answer) else answer)
        except Exception as error:
            self._handler_errors.append(error)
            return Reply(500, repr(error))

    def _next_step(self, path: str) -> Step:
        scripts = self._scripts
        matching = (script for pattern, script in scripts.items() if _matches(path, pattern))
        script = scripts.get(path) or next(matching, None)
        return Reply(404, f"No script for {path}") if script is None else next(script)


def _rooted(path: str) -> str:
    return path if path.startswith("/") else f"/{path}"


def _matches(path: str, pattern: str) -> bool:
    return path == pattern or fnmatchcase(path, pattern)
