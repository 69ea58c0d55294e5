"""A sensor's loop, in the triggerer."""

from __future__ import annotations

import asyncio
import time
from abc import abstractmethod
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager
from typing import Any, ClassVar

from airflow_resilience._airflow.compat import BaseTrigger, TriggerEvent
from airflow_resilience._core import async_limit
from airflow_resilience._core.guard import parking
from airflow_resilience._core.sensing import codec
from airflow_resilience._core.sensing import pace as pacing
from airflow_resilience._core.sensing.sighting import Sighting, despite, error_to_document
from airflow_resilience.errors import ConfigError, ResilienceError
from airflow_resilience.policy import Policy
from airflow_resilience.triggers._dependency import Dependency

FORMAT_VERSION = 1


class PollingTrigger(BaseTrigger):
    """Fires once, with the outcome "met", "failed" or "deadline". Its class path and arguments are stored.

    :param plan: the question, the pace and the policy, as ``codec`` writes them
    """

    question_type: ClassVar[type]

    def __init__(self, plan: str, version: int = FORMAT_VERSION) -> None:
        # Nothing is read here: any error but a TypeError in a constructor ends the whole triggerer.
        super().__init__()  # type: ignore[no-untyped-call]
        self._text = plan
        self._version = version

    def serialize(self) -> tuple[str, dict[str, Any]]:
        path = f"{type(self).__module__}.{type(self).__name__}"
        return path, {"plan": self._text, "version": self._version}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        if self._version != FORMAT_VERSION:
            raise ConfigError("This sensor was deferred by a newer release: upgrade the triggerer.")
        self._read_plan()
        async with self._dependency() as dependency:
            try:
                sighting = await self._watch(dependency)
                outcome = "met" if sighting.met else "deadline"
            except ResilienceError as error:
                outcome, sighting = "failed", Sighting(False, error=error)
        await _sleep_until(self._plan["deferred_at"] + parking.SHORTEST_PARK)
        # The result stays out: Airflow logs and stores an event, and a download link may be a secret.
        yield TriggerEvent(
            {
                "version": FORMAT_VERSION,
                "outcome": outcome,
                "note": sighting.note,
                "error": error_to_document(sighting.error),
                "started_at": self._pace.started_at,
            }
        )

    @abstractmethod
    def _dependency(self) -> AbstractAsyncContextManager[Dependency[Any]]: ...

    def _read_plan(self) -> None:
        self._plan = codec.loads(self._text)
        self._question = self.question_type(**self._plan["question"])
        self._pace = pacing.Pace(**self._plan["pace"])
        self._policy = Policy._of(self._plan["policy"])

    async def _watch(self, dependency: Dependency[Any]) -> Sighting:
        await _sleep_until(self._pace.resumed(time.time(), self._plan["next_poll"]))
        while True:
            sighting = await self._poll(dependency)
            now = time.time()
            if sighting.met or (next_poll := self._pace.next_poll(now, sighting.error)) is None:
                return sighting
            sighting.report(self._question.conn_id, next_poll - now)
            await _sleep_until(next_poll)

    async def _poll(self, dependency: Dependency[Any]) -> Sighting:
        limit = self._pace.poll_limit(time.time())
        try:  # The poll keeps its own limit. This one is for the queue before it.
            async with async_limit.timeout(limit + pacing.GRACE):
                return await dependency.poll(self._question, self._policy, limit)
        except asyncio.TimeoutError:
            return Sighting(False, "no answer in time")
        except Exception as error:
            if (sighting := despite(error, self._plan["silent_fail"])) is None:
                raise
            return sighting


async def _sleep_until(moment: float) -> None:
    await asyncio.sleep(max(0.0, moment - time.time()))
