"""Scripted HTTP servers."""

import pytest

from airflow_resilience.testing import FaultyServer
from airflow_resilience.testing.fixtures import faulty_server  # noqa: F401


@pytest.fixture
def api(faulty_server, add_connection):  # noqa: F811
    """A server behind the Connection ``api``."""
    add_connection("api", faulty_server.url)
    return faulty_server


@pytest.fixture
def other_server():
    """A second origin, with no Connection."""
    with FaultyServer() as server:
        yield server
