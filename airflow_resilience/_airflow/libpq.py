"""From a PostgreSQL Connection to libpq's parameters."""

from __future__ import annotations

from typing import Any

from airflow_resilience._airflow.compat import Connection
from airflow_resilience._airflow.connections import extras


def connect_parameters(connection: Connection) -> dict[str, Any]:
    """The Connection's fields, and those of its extras that libpq knows. It does no I/O."""
    from psycopg import pq

    known = {option.keyword.decode() for option in pq.Conninfo.get_defaults()}
    fields = {
        "host": connection.host,
        "port": connection.port,
        "user": connection.login,
        "password": connection.password,
        "dbname": connection.schema,
    }
    given = {name: value for name, value in fields.items() if value}
    return given | {name: value for name, value in extras(connection).items() if name in known}
