"""Read-only access to Airflow's metadata database."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from airflow.utils.session import create_session
from sqlalchemy.exc import SQLAlchemyError

from airflow_resilience.errors import StorageError


@contextmanager
def metadata() -> Iterator[Any]:
    try:
        with create_session() as session:
            yield session
    except SQLAlchemyError as error:
        cause = str(getattr(error, "orig", None) or error).partition("\n")[0]
        raise StorageError(
            f"Airflow's metadata database cannot be read: {cause}.", operation="metadata"
        ) from None
