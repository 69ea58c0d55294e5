"""Which news each channel has had, shared by all tasks, so that one outage is one alert."""

from __future__ import annotations

import hashlib
import time
from collections.abc import Callable
from typing import Any

from airflow_resilience._core.guard.circuit import Circuit
from airflow_resilience._core.guard.state import SharedState
from airflow_resilience._core.guard.store import Document
from airflow_resilience.notifications._callbacks import Alert

KEY = "alert/ledger-v1"
MOST_ENTRIES = 1000
#: Airflow ends a task's process 20 s after the task, so waiting for another sender must leave time to send.
LEASE = 8.0
#: Where no open circuit vouches for an outage, failures further apart than this are separate ones.
QUIET = 15 * 60.0
REMIND_AFTER = 12 * 3600.0
_LOOK_EVERY = 0.2

#: When it was last "seen", when it was "sent", and until when someone has the "lease" to send it.
Entry = dict[str, Any]


def is_old_news(entry: Entry, circuit: Circuit | None, now: float) -> bool:
    if (sent := entry.get("sent")) is None or now - sent >= REMIND_AFTER:
        return False
    if circuit is None:
        return True
    if any(step.to == "closed" and step.at > sent for step in circuit.history):
        return False
    # An outage's first tasks fail before the circuit opens, and a spent quota never opens it.
    began = now if circuit.down_since is None else circuit.down_since
    return bool(began - entry["seen"] < QUIET)


class Ledger:
    """One alert's way through one channel: ``claim`` it, and if that succeeds, send it and ``settle``."""

    def __init__(
        self, state: SharedState, channel: str, alert: Alert, sleep: Callable[[float], None] = time.sleep
    ) -> None:
        self._state = state
        self._circuit = alert.circuit
        self._topic = _name(channel, alert.topic)
        self._covers = _name(channel, alert.covers)
        self._sleep = sleep

    def claim(self) -> bool:
        """Whether to send. It waits for another sender's outcome, and in doubt prefers a duplicate."""
        for _ in range(round(LEASE / _LOOK_EVERY)):
            if (answer := self._try_claim()) is not None:
                return answer
            self._sleep(_LOOK_EVERY)
        return True

    def settle(self, delivered: bool) -> None:
        def change(document: Document | None, now: float) -> tuple[Document, None]:
            entries = _entries(document)
            for name in filter(None, (self._topic, self._covers)):
                sent = now if delivered else entries.get(name, {}).get("sent")
                entries[name] = {"seen": now, "sent": sent}
            return _document(entries, now), None

        self._state.update(KEY, change)

    def _try_claim(self) -> bool | None:
        circuit = None if self._circuit is None else self._state.read_circuit(self._circuit)[0]

        def change(document: Document | None, now: float) -> tuple[Document | None, bool | None]:
            entries = _entries(document)
            entry = entries.get(self._topic or "", {})
            known = is_old_news(entry, circuit, now)
            if not known and entry.get("lease", 0.0) > now:
                return None, None
            leased = {"seen": now, "lease": now + LEASE}
            if self._topic:
                entries[self._topic] = {**entry, "seen": now} if known else leased
            if self._covers:
                told = {"seen": now, "sent": now} if known else leased
                entries[self._covers] = {**entries.get(self._covers, {}), **told}
            return _document(entries, now), not known

        return self._state.update(KEY, change)


def _name(channel: str, topic: str | None) -> str | None:
    """A hash, since a channel's address may be a secret."""
    if topic is None:
        return None
    return hashlib.sha256(f"{channel}\n{topic}".encode(errors="replace")).hexdigest()[:24]


def _entries(document: Document | None) -> dict[str, Entry]:
    return dict((document or {}).get("entries", {}))


def _document(entries: dict[str, Entry], now: float) -> Document:
    newest = sorted(entries.items(), key=lambda item: item[1]["seen"])[-MOST_ENTRIES:]
    return {"entries": {name: entry for name, entry in newest if now - entry["seen"] < REMIND_AFTER}}
