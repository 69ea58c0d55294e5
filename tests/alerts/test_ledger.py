"""One outage is one alert, and an alert that was not delivered is not counted as sent."""

import json
from pathlib import Path

import pytest

from airflow_resilience._core.guard import breaker
from airflow_resilience.notifications import _ledger
from airflow_resilience.notifications._callbacks import Alert
from airflow_resilience.notifications._ledger import Ledger
from tests.support.clock import Clock

OUTAGE = Alert(None, "dependency_down/failure/shop", "shop")
MINUTE, HOUR = 60, 3600


@pytest.fixture
def clock():
    return Clock()


def sends(clock, alert=OUTAGE, channel="ops", delivered=True):
    ledger = Ledger(clock.state, channel, alert, clock.sleep)
    if claimed := ledger.claim():
        ledger.settle(delivered)
    return claimed


def play(clock, step):
    if step == "opens":
        clock.state.update_circuit("shop", lambda circuit, now: (circuit.moved("open", now, "503"), None))
    elif step == "closes":
        clock.state.update_circuit("shop", lambda circuit, now: (breaker.release(circuit, now, "up"), None))
    else:
        clock.now += step


@pytest.mark.parametrize(
    ("story", "alerts"),
    [
        (["fails", "fails", MINUTE, "opens", "fails"], [True, False, False]),
        (["opens", "fails", 5 * HOUR, "opens", "fails"], [True, False]),
        (["fails", MINUTE, "opens", 5 * HOUR, "fails"], [True, False]),
        (["opens", "fails", 1, "closes", 1, "opens", "fails", "fails"], [True, True, False]),
        (
            ["fails", 14 * MINUTE, "fails", 14 * MINUTE, "fails", 16 * MINUTE, "fails"],
            [True, False, False, True],
        ),
        (["fails", HOUR, "opens", "fails"], [True, True]),
        (["opens", "fails", 11 * HOUR, "fails", 2 * HOUR, "fails"], [True, False, True]),
    ],
)
def test_what_counts_as_one_outage(clock, story, alerts):
    sent = []
    for step in story:
        sent.append(sends(clock)) if step == "fails" else play(clock, step)

    assert sent == alerts


def test_each_channel_hears_of_it(clock):
    assert [sends(clock, channel=name) for name in ("ops", "data", "ops")] == [True, True, False]


def test_an_undelivered_alert_is_sent_by_the_next_task_at_once(clock):
    assert [sends(clock, delivered=False), sends(clock), sends(clock)] == [True, True, False]
    assert clock.sleeps == []


def test_a_sender_that_dies_is_waited_for_and_then_replaced(clock):
    assert Ledger(clock.state, "ops", OUTAGE).claim()

    assert sends(clock)
    assert sum(clock.sleeps) == pytest.approx(_ledger.LEASE, abs=0.3)


@pytest.mark.parametrize("delivered", [True, False])
def test_a_second_sender_follows_the_first_ones_outcome(clock, delivered):
    first = Ledger(clock.state, "ops", OUTAGE)
    first.claim()

    assert (
        Ledger(clock.state, "ops", OUTAGE, sleep=lambda _: first.settle(delivered)).claim() is not delivered
    )


@pytest.mark.parametrize("delivered", [True, False])
def test_a_run_needs_no_alert_of_its_own_once_its_task_was_reported(clock, delivered):
    sends(clock, Alert(None, covers="run/1"), delivered=delivered)

    assert sends(clock, Alert(None, "run/1")) is not delivered
    assert sends(clock, Alert(None, "run/2"))


def test_the_ledger_stays_small(clock, monkeypatch):
    monkeypatch.setattr(_ledger, "MOST_ENTRIES", 5)
    [store] = clock.state.stores

    for number in range(20):
        clock.now += 1
        assert sends(clock, Alert(None, OUTAGE.topic, "shop", covers=f"run/{number}")) is (number == 0)

    assert store.keys("alert/") == [_ledger.KEY]
    assert len(store.load(_ledger.KEY).document["entries"]) == 5


def test_a_version_1_ledger_is_read(clock):
    frozen = json.loads((Path(__file__).parents[1] / "formats" / "alert_ledger_v1.json").read_text())
    clock.state.update(frozen["key"], lambda *_: (frozen["document"], None))

    assert [sends(clock), sends(clock, channel="data")] == [False, True]
