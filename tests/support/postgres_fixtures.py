"""A real PostgreSQL for each test process, and a new database for each test."""

import os
import time
import uuid

import psycopg
import pytest

from airflow_resilience.demo._postgres import PostgresServer

FAST = {"fsync": "off", "wal_level": "logical", "max_connections": "200"}


class Database:
    """A database that the Connection ``warehouse`` points at, with a superuser session of the test's own."""

    conn_id = "warehouse"

    def __init__(self, server, name):
        self.server = server
        self.name = name
        self.uri = server.uri(name)
        self.connection = self.connect(autocommit=True)

    def connect(self, **options):
        return psycopg.connect(self.uri, **options)

    def execute(self, sql, parameters=None):
        self.connection.execute(sql, parameters)

    def rows(self, sql, parameters=None):
        return self.connection.execute(sql, parameters).fetchall()

    def value(self, sql, parameters=None):
        return self.rows(sql, parameters)[0][0]

    def wait_for(self, sql, parameters=None):
        """The query's value, once it is true."""
        deadline = time.monotonic() + 60
        while not (rows := self.rows(sql, parameters)) or not rows[0][0]:
            assert time.monotonic() < deadline, f"never true: {sql}"
            time.sleep(0.02)
        return rows[0][0]


@pytest.fixture(scope="session")
def postgres():
    """``TEST_POSTGRES=13`` picks a major version."""
    major = os.environ.get("TEST_POSTGRES")
    with PostgresServer(int(major) if major else None, FAST) as server:
        yield server


@pytest.fixture(scope="session")
def postgres_admin(postgres):
    with psycopg.connect(postgres.uri(), autocommit=True) as connection:
        yield connection


@pytest.fixture(scope="session")
def pgbouncer(postgres):
    from tests.support.pgbouncer import PgBouncer

    with PgBouncer(postgres) as pooler:
        yield pooler


@pytest.fixture
def db(postgres, postgres_admin, add_connection, request):
    """With ``TEST_PGBOUNCER=1`` its Connection goes through PgBouncer."""
    name = f"test_{uuid.uuid4().hex}"
    postgres_admin.execute(f"CREATE DATABASE {name}")
    database = Database(postgres, name)
    front = request.getfixturevalue("pgbouncer") if os.environ.get("TEST_PGBOUNCER") else postgres
    add_connection(database.conn_id, front.uri(name))
    yield database
    database.connection.close()
    postgres_admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def pooled_db(db, pgbouncer, add_connection):
    """``db``, whose Connection goes through PgBouncer in transaction mode."""
    add_connection(db.conn_id, pgbouncer.uri(db.name))
    return db


@pytest.fixture
def postgres_proxy(db, add_connection):
    """A relay that cuts connections, through which ``db``'s Connection then goes."""
    from tests.support.postgres_proxy import PostgresProxy

    with PostgresProxy(db.server) as proxy:
        add_connection(db.conn_id, proxy.uri(db.name))
        yield proxy
