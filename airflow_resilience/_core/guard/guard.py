"""The retry loops that run a call under the breaker and the rate limit."""

from __future__ import annotations

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import tenacity

from airflow_resilience._core.guard.breaker import LONGEST_PAUSE
from airflow_resilience._core.guard.call import Call, Failure
from airflow_resilience._core.guard.state import SharedState
from airflow_resilience._core.guard.verdict import Judge
from airflow_resilience.policy import Policy

_T = TypeVar("_T")


def _retry_in(state: tenacity.RetryCallState) -> float | None:
    outcome = state.outcome.result() if state.outcome and not state.outcome.failed else None
    return outcome.retry_in if isinstance(outcome, Failure) else None


_LOOP: dict[str, Any] = {
    "retry": lambda state: _retry_in(state) is not None,
    "wait": lambda state: _retry_in(state) or 0.0,
}


@dataclass(frozen=True)
class Guard:
    """Guards the calls to one dependency. It holds no state of its own, and threads may share it."""

    source: str
    policy: Policy
    state: SharedState
    sleep: Callable[[float], None] = time.sleep
    async_sleep: Callable[[float], Awaitable[None]] = asyncio.sleep
    chance: Callable[[], float] = random.random
    #: The caller is a deferrable task, which parks rather than sleep for long.
    parks: bool = False

    @property
    def circuit(self) -> str:
        return self.policy.circuit or self.source

    def overriding(self, **fields: Any) -> Guard:
        return replace(self, policy=Policy(**{**self.policy._given(), **fields}))

    def mid_read(self) -> Guard:
        """For a read that parking would send back to its first page, and so into the same limit again."""
        return self.overriding(max_sleep=LONGEST_PAUSE) if self.parks else self

    def call(self, attempt: Callable[[Call], _T], judge: Judge) -> _T:
        """Run ``attempt`` until it returns, or until ``judge`` and the policy say to stop."""
        call = Call(self.source, self.policy, self.state, judge, self.chance)
        outcome: _T | Failure = tenacity.Retrying(sleep=self.sleep, **_LOOP)(self._once, call, attempt)
        return outcome.throw() if isinstance(outcome, Failure) else outcome

    async def acall(self, attempt: Callable[[Call], Awaitable[_T]], judge: Judge) -> _T:
        """As ``call``. The store is used from a thread, so the event loop never waits for it."""
        call = Call(self.source, self.policy, self.state, judge, self.chance)
        retrying = tenacity.AsyncRetrying(sleep=self.async_sleep, **_LOOP)
        outcome: _T | Failure = await retrying(self._aonce, call, attempt)
        return outcome.throw() if isinstance(outcome, Failure) else outcome

    def _once(self, call: Call, attempt: Callable[[Call], _T]) -> _T | Failure:
        while (wait := call.ask()) is not None:
            self.sleep(wait)
        try:
            with call.attempting():
                result = attempt(call)
        except Exception as error:
            return call.failed(error)
        except BaseException:
            call.interrupted()
            raise
        call.succeeded()
        return result

    async def _aonce(self, call: Call, attempt: Callable[[Call], Awaitable[_T]]) -> _T | Failure:
        while (wait := await asyncio.to_thread(call.ask)) is not None:
            await self.async_sleep(wait)
        try:
            with call.attempting():
                result = await attempt(call)
        except Exception as error:
            return await asyncio.to_thread(call.failed, error)
        except asyncio.CancelledError:
            await asyncio.to_thread(call.interrupted)
            raise
        await asyncio.to_thread(call.succeeded)
        return result
