"""The rows of the load benchmarks, and the other ways to put them into a table."""

import os
import tempfile
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from operator import itemgetter

import psycopg
from psycopg.types.json import Jsonb

COLUMNS = """
    id bigint, day date, customer text, quantity int, amount numeric(12, 2), paid boolean,
    placed_at timestamptz, details jsonb"""
FIELDS = [column.split()[0] for column in COLUMNS.replace("12, 2", "").split(",")]
DAY = date(2026, 1, 1)
DLT_SETTINGS = {
    "RUNTIME__DLTHUB_TELEMETRY": "false",
    "RUNTIME__LOG_LEVEL": "ERROR",
    # Where Airflow is installed, dlt would ask its database for every setting.
    "PROVIDERS__ENABLE_AIRFLOW_SECRETS": "false",
}

_MIDNIGHT = datetime(2026, 1, 1, tzinfo=timezone.utc)
_scalars = itemgetter(*FIELDS[:-1])


def order(n):
    return {
        "id": n,
        "day": DAY,
        "customer": None if n % 20 == 0 else f"customer {n % 50_000}",
        "quantity": n % 17,
        "amount": Decimal(n * 7919 % 10**6).scaleb(-2),
        "paid": n % 2 == 0,
        "placed_at": _MIDNIGHT + timedelta(milliseconds=83 * n),
        "details": {"channel": ("web", "app", "store")[n % 3], "items": n % 9},
    }


def _tuples(rows):
    return ((*_scalars(row), Jsonb(row["details"])) for row in rows)


def _connect():
    return psycopg.connect(os.environ["AIRFLOW_CONN_WAREHOUSE"])


def _copy(connection, table, rows):
    with connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
        for row in _tuples(rows):
            copy.write_row(row)


def bare_copy(rows):
    with _connect() as connection:
        _copy(connection, "orders", rows)


def binary_copy(rows):
    with _connect() as connection, connection.cursor().copy("COPY orders FROM STDIN (FORMAT binary)") as copy:
        copy.set_types(["int8", "date", "text", "int4", "numeric", "bool", "timestamptz", "jsonb"])
        for row in map(itemgetter(*FIELDS), rows):
            copy.write_row(row)


def recipe(rows):
    updates = ", ".join(f"{name} = excluded.{name}" for name in FIELDS[1:])
    with _connect() as connection:
        connection.execute("CREATE TEMP TABLE staging (LIKE orders) ON COMMIT DROP")
        _copy(connection, "staging", rows)
        connection.execute(f"INSERT INTO orders TABLE staging ON CONFLICT (id) DO UPDATE SET {updates}")


def delete_and_copy(rows):
    with _connect() as connection:
        connection.execute("DELETE FROM daily WHERE day = %s", [DAY])
        _copy(connection, "daily", rows)


def stock_hook(rows):
    from airflow.providers.postgres.hooks.postgres import PostgresHook

    PostgresHook("warehouse").upsert_rows("orders", _tuples(rows), FIELDS, ["id"])


def dlt_merge(rows):
    """With its CSV loader, which is faster than its default."""
    import dlt

    destination = dlt.destinations.postgres(os.environ["AIRFLOW_CONN_WAREHOUSE"])
    with tempfile.TemporaryDirectory() as state:
        dlt.pipeline("orders", pipelines_dir=state, destination=destination, dataset_name="peer").run(
            rows,
            table_name="orders",
            primary_key="id",
            write_disposition="merge",
            loader_file_format="csv",
            columns={"details": {"data_type": "json"}},
        )


def bulk_ingest(rows):
    import sqlalchemy
    from pg_bulk_ingest import ingest

    url = os.environ["AIRFLOW_CONN_WAREHOUSE"].replace("postgresql:", "postgresql+psycopg:")
    with sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).connect() as connection:
        metadata = sqlalchemy.MetaData()
        table = sqlalchemy.Table("orders", metadata, schema="public", autoload_with=connection)
        connection.commit()
        values = itemgetter(*FIELDS)
        ingest(connection, metadata, lambda _: [(None, None, ((table, values(row)) for row in rows))])
