"""Other libraries' exceptions, raised for real, and the chains that they come in."""

import json
import urllib.request

import psycopg
import psycopg2
import pytest
import requests

from airflow_resilience import errors
from airflow_resilience.notifications._causes import explain
from airflow_resilience.testing import Hang, Refuse


def kind(action):
    with pytest.raises(Exception) as raised:
        action()
    return explain(raised.value)[0]


@pytest.mark.parametrize(
    ("status", "code"),
    [(503, "dependency_down"), (429, "rate_limited"), (401, "bad_configuration"), (422, "refused")],
)
def test_a_status(api, status, code):
    api.on("/", status)

    assert kind(lambda: requests.get(api.url, timeout=60).raise_for_status()) == code
    assert kind(lambda: urllib.request.urlopen(api.url, timeout=60)) == code


@pytest.mark.parametrize("fault", [Refuse(), Hang()])
def test_no_answer(api, fault):
    api.down(fault)

    assert kind(lambda: requests.get(api.url, timeout=0.1)) == "dependency_down"


@pytest.mark.parametrize("driver", [psycopg, psycopg2])
def test_a_database(db, api, driver):
    connection = driver.connect(db.uri)
    connection.autocommit = True
    api.down(Refuse())

    assert kind(lambda: connection.cursor().execute("SELECT 'x'::int")) == "bad_data"
    assert kind(lambda: connection.cursor().execute("SELECT * FROM missing")) == "bad_configuration"
    assert kind(lambda: driver.connect(db.server.uri("missing"))) == "bad_configuration"
    assert kind(lambda: driver.connect(api.url.replace("http", "postgresql"))) == "dependency_down"
    connection.close()


@pytest.mark.parametrize(
    ("error", "code"),
    [
        (errors.StorageError("", retryable=True), "dependency_down"),
        (errors.StorageError("", retryable=True, sqlstate="25006"), "dependency_down"),
        (errors.StorageError("", retryable=True, sqlstate="40P01"), "refused"),
        (errors.StorageError("", sqlstate="23505"), "bad_data"),
        (errors.StorageError("no such file"), "unknown"),
        (errors.ParseError(""), "bad_data"),
        (json.JSONDecodeError("", "", 0), "bad_data"),
        (TimeoutError(), "unknown"),
        (ValueError("503: not from the stock hook"), "unknown"),
    ],
)
def test_an_error_alone(error, code):
    assert explain(error) == (code, error)


def test_only_a_stated_cause_counts():
    stated, incidental, circular = RuntimeError(), RuntimeError(), RuntimeError()
    stated.__cause__ = incidental.__context__ = down = errors.CircuitOpenError("")
    circular.__cause__ = circular

    assert explain(stated) == ("dependency_down", down)
    assert explain(incidental) == ("unknown", incidental)
    assert explain(circular) == ("unknown", circular)
