"""Atomic changes to shared state, falling back from store to store so that none can fail a task."""

from __future__ import annotations

import time
import uuid
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from airflow_resilience._core import events
from airflow_resilience._core.guard.circuit import Circuit
from airflow_resilience._core.guard.store import Document, Store, StoreUnavailable

_T = TypeVar("_T")
_CIRCUIT = "circuit/"
_RETRY_STORE_AFTER = 15.0


class View(NamedTuple):
    store_id: str
    circuit: Circuit | None
    now: float


class SharedState:
    """The first store that works. The last one's failure is raised, so a task's chain ends in memory."""

    def __init__(self, *stores: Store, clock: Callable[[], float] = time.monotonic) -> None:
        self.stores = stores
        self._clock = clock
        self._skip_until: dict[Store, float] = {}

    def using(self, work: Callable[[Store], _T]) -> _T:
        """Run ``work`` whole against one store."""
        for store, fallback in zip(self.stores, self.stores[1:], strict=False):
            if self._skip_until and self._skip_until.get(store, 0.0) > self._clock():
                continue
            try:
                if store in self._skip_until:  # A locked or read-only store still answers reads.
                    _update(store, "write-check", lambda _, now: ({"at": now}, None))
                result = work(store)
            except StoreUnavailable as error:
                if store not in self._skip_until:
                    events.warn("state.fallback", store=store.label, using=fallback.label, error=str(error))
                self._skip_until[store] = self._clock() + _RETRY_STORE_AFTER
            else:
                if self._skip_until.pop(store, None) is not None:
                    events.emit("state.restored", store=store.label)
                return result
        return work(self.stores[-1])

    def update(self, key: str, change: Callable[[Document | None, float], tuple[Document | None, _T]]) -> _T:
        """Apply a pure ``change(document, now) -> (new document or None to leave it, answer)`` atomically."""
        return self.using(lambda store: _update(store, key, change))

    def update_circuit(self, name: str, change: Callable[[Circuit, float], tuple[Circuit, _T]]) -> _T:
        """As ``update``. A change that returns the circuit it was given writes nothing."""

        def apply(
            document: Document | None, now: float
        ) -> tuple[Document | None, tuple[Circuit, Circuit, _T]]:
            before = _circuit(document)
            after, answer = change(before, now)
            # Fields that a newer release wrote are kept during a rolling upgrade.
            return None if after is before else {**(document or {}), **after.to_document()}, (
                before,
                after,
                answer,
            )

        before, after, answer = self.update(_CIRCUIT + name, apply)
        if after.epoch != before.epoch:
            report = events.warn if after.phase == "open" else events.emit
            report(
                f"circuit.{after.phase}",
                circuit=name,
                failures=after.failures,
                reason=after.history[-1].reason,
            )
        return answer

    def read_circuit(self, name: str) -> tuple[Circuit, float]:
        """A circuit and the store's time."""
        return self.update_circuit(name, lambda circuit, now: (circuit, (circuit, now)))

    def view(self, name: str) -> View:
        """A circuit, together with which store it was read from."""

        def read(store: Store) -> View:
            stored = store.load(_CIRCUIT + name)
            circuit = None if stored.document is None else _circuit(stored.document)
            return View(identity_of(store), circuit, stored.now)

        return self.using(read)

    def circuit_names(self) -> list[str]:
        """The circuits that have state. A Connection that was always healthy has none."""
        return [key.removeprefix(_CIRCUIT) for key in self.using(lambda store: store.keys(_CIRCUIT))]

    def identity(self) -> str:
        """A random name of the store in use, by which two processes can tell whether they share it."""
        return self.using(identity_of)


def identity_of(store: Store) -> str:
    def ensure(document: Document | None, _now: float) -> tuple[Document | None, str]:
        if document and "id" in document:
            return None, str(document["id"])
        fresh = uuid.uuid4().hex
        return {"id": fresh}, fresh

    return _update(store, "identity", ensure)


def _update(
    store: Store, key: str, change: Callable[[Document | None, float], tuple[Document | None, _T]]
) -> _T:
    while True:  # Each lost race means that another caller got through.
        stored = store.load(key)
        document, answer = change(stored.document, stored.now)
        if document is None or store.save(key, document, stored.revision):
            return answer


def _circuit(document: Document | None) -> Circuit:
    try:
        return Circuit.from_document(document)
    except (TypeError, ValueError) as error:
        raise StoreUnavailable(f"a stored circuit is corrupt: {error}") from error
