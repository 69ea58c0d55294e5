"""Paging against servers that others wrote: Django REST framework and Datasette."""

import os
import socket
import sqlite3
import sys
from contextlib import closing, contextmanager
from decimal import Decimal
from pathlib import Path

import pytest

from airflow_resilience.demo._postgres import free_port
from airflow_resilience.demo._process import Process, wait_until
from airflow_resilience.errors import UpstreamError
from airflow_resilience.hooks.postgres import ResilientPostgresHook
from airflow_resilience.pagination import Cursor, NextUrl, Offset, PageNumber
from airflow_resilience.sources import HttpSource

ORDERS = [(n, f"pão {n}", Decimal(n) / 100) for n in range(1, 241)]
#: Keys with the characters that Datasette must escape in its cursor.
ODD_KEYS = sorted((f"{text}/{n}", n) for text in ("a,b", "c&d=e", "é ~+%") for n in range(30))


@contextmanager
def serving(name, arguments, home):
    port = free_port()
    server = Process(name, [sys.executable, *arguments, str(port)], os.environ, home)

    def listens():
        server.check()
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    try:
        server.start()
        wait_until(listens, name)
        yield f"http://127.0.0.1:{port}"
    finally:
        server.kill()


@pytest.fixture(scope="module")
def drf(tmp_path_factory):
    with serving("drf", [str(Path(__file__).with_name("drf_app.py"))], tmp_path_factory.mktemp("drf")) as url:
        yield url


@pytest.fixture(scope="module")
def datasette(tmp_path_factory):
    home = tmp_path_factory.mktemp("datasette")
    with closing(sqlite3.connect(home / "shop.db")) as database, database:
        database.execute("CREATE TABLE things (name text, n int, PRIMARY KEY (name, n))")
        database.executemany("INSERT INTO things VALUES (?, ?)", ODD_KEYS)
    with serving("datasette", ["-m", "datasette", "shop.db", "--host=127.0.0.1", "--port"], home) as url:
        yield url


@pytest.mark.parametrize(
    ("endpoint", "options"),
    [
        ("numbered", {"paginator": NextUrl("next"), "total": "count"}),
        ("numbered", {"paginator": PageNumber(), "total": "count"}),
        ("numbered", {"paginator": PageNumber(has_more="next != `null`")}),
        ("offset", {"paginator": Offset(size=100)}),
        ("offset", {"paginator": Offset(size=30), "total": "count"}),
        ("cursor", {"paginator": NextUrl("next")}),
    ],
)
def test_django_rest_framework_into_a_table(drf, db, add_connection, endpoint, options):
    db.execute("CREATE TABLE orders (id int PRIMARY KEY, name text, price numeric)")
    source = HttpSource(add_connection("drf", host=drf), endpoint, records="results", **options)

    assert ResilientPostgresHook(db.conn_id).upsert("orders", source, key=["id"]).read == 240
    assert db.rows("SELECT * FROM orders ORDER BY id") == ORDERS


@pytest.mark.parametrize(
    ("paginator", "words"),
    [(None, "further page"), (NextUrl(), "further page"), (Offset(), "repeats the records")],
)
def test_the_wrong_paginator_for_django_rest_framework_is_an_error(drf, add_connection, paginator, words):
    with pytest.raises(UpstreamError, match=words):
        list(HttpSource(add_connection("drf", host=drf), "numbered", records="results", paginator=paginator))


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        (
            "objects",
            {"records": "rows", "paginator": NextUrl("next_url"), "total": "filtered_table_rows_count"},
        ),
        ("objects", {"records": "rows", "paginator": Cursor("next", param="_next")}),
        ("arrays", {"records": "rows[*].{name: [0], n: [1]}", "paginator": NextUrl("next_url")}),
        ("array", {"paginator": NextUrl()}),
    ],
)
def test_datasette(datasette, add_connection, shape, options):
    params = {"_shape": shape, "_size": 15, "_nosuggest": 1}
    source = HttpSource(add_connection("shop", host=datasette), "shop/things.json", params=params, **options)

    assert [(row["name"], row["n"]) for row in source] == ODD_KEYS


def test_datasette_with_no_paginator_is_an_error(datasette, add_connection):
    source = HttpSource(add_connection("shop", host=datasette), "shop/things.json?_shape=array&_size=15")

    with pytest.raises(UpstreamError, match="further page"):
        list(source)
