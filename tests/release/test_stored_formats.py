"""Circuit state and parked tasks of version 1 still open. Other formats are tested beside their code."""

import asyncio
import importlib
import json
import sqlite3
from contextlib import closing

import pytest

from airflow_resilience._airflow.state import strict_state
from airflow_resilience._core.guard.circuit import Circuit
from airflow_resilience.errors import CircuitOpenError, ConfigError
from airflow_resilience.hooks.http import ResilientHttpHook
from tests.support.docs import ROOT

FORMATS = ROOT / "tests/formats"
PARKED = json.loads((FORMATS / "parking_trigger_v1.json").read_text())


@pytest.fixture(params=["sqlite", "postgres"])
def stored_state(request, state_path, configure):
    dump = (FORMATS / "circuit_state_v1.sql").read_text()
    if request.param == "sqlite":
        with closing(sqlite3.connect(state_path)) as connection:
            connection.executescript(dump)
    else:
        db = request.getfixturevalue("db")
        db.execute(dump)
        configure(state_conn_id=db.conn_id)
    return strict_state()


def revive(stored):
    module, _, name = stored["classpath"].rpartition(".")
    return getattr(importlib.import_module(module), name)(**stored["kwargs"])


def first_event(trigger):
    async def first():
        return await anext(trigger.run())

    return asyncio.run(first()).payload


def test_a_circuit_opens_whole_and_still_refuses_calls(stored_state, faulty_server, add_connection):
    assert stored_state.identity() == PARKED["kwargs"]["parked"]["store_id"]
    assert stored_state.read_circuit("shop")[0] == Circuit(
        phase="open",
        epoch=2,
        failures=5,
        blocked_until=32503680000.0,
        down_since=1700000000.5,
        held_for="migration",
        paused_until=1700000030.0,
        next_slot=1700000000.6,
        ticket_until=1700000090.0,
        last_error="'shop' answered 503",
        history=(
            (1700000000.5, "open", "'shop' answered 503"),
            (1700000020.0, "open", "held open: migration"),
        ),
    )
    with pytest.raises(CircuitOpenError, match="migration"):
        ResilientHttpHook("GET", add_connection("shop", faulty_server.url)).run()


def test_a_parked_task_is_woken_with_its_deadline(stored_state):
    trigger = revive(PARKED)
    assert trigger.serialize() == (PARKED["classpath"], PARKED["kwargs"])
    assert first_event(trigger) == PARKED["event"]


def test_a_newer_format_fails_its_task_and_not_the_triggerer():
    trigger = revive({**PARKED, "kwargs": {"parked": {"new": 1}, "version": 2}})
    with pytest.raises(ConfigError, match="upgrade the triggerer"):
        first_event(trigger)
