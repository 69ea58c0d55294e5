"""A real third-party API: Datasette, serving nycflights13 under ``/nyc``."""

from __future__ import annotations

import os
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from airflow_resilience.demo import _nycflights
from airflow_resilience.demo._postgres import free_port
from airflow_resilience.demo._process import Process, wait_until

_SETTINGS = {"max_returned_rows": "10000", "sql_time_limit_ms": "60000", "suggest_facets": "off"}


@contextmanager
def datasette() -> Iterator[int]:
    """Yield its loopback port."""
    with tempfile.TemporaryDirectory(prefix="resilience-datasette-") as directory:
        _nycflights.write_sqlite(Path(directory, "nyc.db"))
        port = free_port()
        address = ("--host=127.0.0.1", f"--port={port}")
        command = [sys.executable, "-m", "datasette", "--immutable=nyc.db", *address]
        command += (word for setting in _SETTINGS.items() for word in ("--setting", *setting))
        server = Process("datasette", command, os.environ, Path(directory))
        try:
            server.start()
            wait_until(lambda: _listens(server, port), "Datasette")
            yield port
        finally:
            server.kill()


def _listens(server: Process, port: int) -> bool:
    server.check()
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0
