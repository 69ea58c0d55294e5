"""Where a deferrable operator waits out an outage."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from typing import Any
from weakref import WeakValueDictionary

from airflow_resilience._airflow.compat import BaseTrigger, TriggerEvent
from airflow_resilience._airflow.state import async_shared_state
from airflow_resilience._core.guard.parking import Parked
from airflow_resilience._core.guard.watcher import Watcher
from airflow_resilience.errors import ConfigError

__all__: list[str] = []

_FORMAT_VERSION = 1
_watchers: WeakValueDictionary[tuple[object, ...], Watcher] = WeakValueDictionary()


class ParkingTrigger(BaseTrigger):
    """Fires when the task should run again. It watches the circuit and never calls the dependency."""

    def __init__(self, parked: dict[str, Any], version: int = _FORMAT_VERSION) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._parked, self._version = parked, version

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return f"{__name__}.ParkingTrigger", {"parked": self._parked, "version": self._version}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        # Checked here, where it fails one task: an error in the constructor would stop the triggerer.
        if self._version != _FORMAT_VERSION:
            raise ConfigError("This task was parked by a newer release: upgrade the triggerer.")
        parked, state = Parked(**self._parked), await async_shared_state()
        key = (asyncio.get_running_loop(), state, parked.circuit)
        watcher = _watchers.setdefault(key, Watcher(parked.circuit, state))
        reason = await watcher.wait(parked)
        # dag.test() drops defer()'s own kwargs, so the deadline travels here.
        yield TriggerEvent(
            {"version": _FORMAT_VERSION, "reason": reason, "deadline": parked.deadline, "parks": parked.parks}
        )
