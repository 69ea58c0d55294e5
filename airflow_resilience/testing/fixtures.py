"""Fixtures for pytest. Enable them with ``pytest_plugins = ["airflow_resilience.testing.fixtures"]``."""

from __future__ import annotations

from collections.abc import Iterator

import pytest

from airflow_resilience.testing._server import FaultyServer

__all__ = ["faulty_server"]


@pytest.fixture
def faulty_server() -> Iterator[FaultyServer]:
    """A running ``FaultyServer`` with no scripts."""
    with FaultyServer() as server:
        yield server
