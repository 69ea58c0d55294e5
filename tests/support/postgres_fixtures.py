"""A real PostgreSQL for each test process, and a new database for each test."""

import os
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


@pytest.fixture
def db(postgres, postgres_admin, add_connection):
    name = f"test_{uuid.uuid4().hex}"
    postgres_admin.execute(f"CREATE DATABASE {name}")
    database = Database(postgres, name)
    add_connection(database.conn_id, database.uri)
    yield database
    database.connection.close()
    postgres_admin.execute(f"DROP DATABASE {name} WITH (FORCE)")
