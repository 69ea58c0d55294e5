"""One guarded call's decisions, shared by the sync and the async driver."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import NoReturn

from airflow_resilience import _redaction
from airflow_resilience._core import events
from airflow_resilience._core.guard import breaker
from airflow_resilience._core.guard.backoff import backoff
from airflow_resilience._core.guard.circuit import Circuit
from airflow_resilience._core.guard.state import SharedState
from airflow_resilience._core.guard.verdict import Health, Judge, Verdict
from airflow_resilience.errors import CircuitOpenError, RateLimitedError, ResilienceError
from airflow_resilience.policy import Policy

_in_progress: ContextVar[tuple[Call, ...]] = ContextVar("in_progress", default=())


@dataclass(frozen=True)
class Failure:
    """A failed attempt, as a value: raised outside any ``except``, it chains nothing unredacted."""

    error: Exception
    #: Seconds until the next attempt, or ``None`` if there is none.
    retry_in: float | None = None

    def throw(self) -> NoReturn:
        raise self.error


class Call:
    """Attempts receive this, for ``number`` and ``answered``."""

    def __init__(
        self, source: str, policy: Policy, state: SharedState, judge: Judge, chance: Callable[[], float]
    ) -> None:
        self.number = 0
        self._source = source
        self._name = policy.circuit or source
        self._policy = policy
        self._state = state
        self._judge = judge
        self._chance = chance
        self._permit: breaker.Permit | None = None
        self._slept: float | None = None
        self._last_error: ResilienceError | None = None

    def answered(self) -> None:
        """Close a half-open circuit now, so that a long probe does not keep everyone else out."""
        if self._permit is not None and self._permit.probe:
            self._record(Health.UP)

    def ask(self) -> float | None:
        """Seconds to sleep before asking again, or ``None`` once the attempt may start."""
        # Others can extend a pause without end, so the sleeps of one turn are bounded too.
        patience = min(self._policy.max_sleep, max(0.0, 2 * self._policy.max_sleep - (self._slept or 0.0)))
        has_slot = self._slept is not None
        for outer in _in_progress.get():
            if outer._name == self._name:
                outer.interrupted()  # Its lease would keep out the very call that it is waiting for.
        admission = self._state.update_circuit(
            self._name, lambda circuit, now: breaker.admit(circuit, now, self._policy, patience, has_slot)
        )
        if isinstance(admission, breaker.Sleep):
            self._slept = (self._slept or 0.0) + admission.seconds
            return admission.seconds
        if not isinstance(admission, breaker.Permit):
            raise self._refusal(admission) from self._last_error
        self._permit, self._slept = admission, None
        self.number += 1
        return None

    @contextmanager
    def attempting(self) -> Iterator[None]:
        token = _in_progress.set((*_in_progress.get(), self))
        try:
            yield
        finally:
            _in_progress.reset(token)

    def succeeded(self) -> None:
        self._record(Health.UP)

    def interrupted(self) -> None:
        if self._permit is not None and self._permit.probe:
            self._record(Health.UNKNOWN)

    def failed(self, raised: Exception) -> Failure:
        if isinstance(raised, ResilienceError) and raised._circuit is not None:
            self.interrupted()  # A guarded call inside this one has had its attempts, and was counted.
            return Failure(raised)
        verdict = self._judge(raised)
        delay = self._delay(verdict)
        pause = delay if verdict.health is Health.THROTTLED else verdict.announced_wait
        error = verdict.error
        blocked = self._record(verdict.health, _redaction.text(str(error or raised), 300), pause)
        if error is None:
            return Failure(raised)
        if error is not raised:
            error.__cause__ = _redaction.cause(raised)
        self._last_error = self._stamped(error)
        return self._next_step(error, delay, blocked)

    def _next_step(self, error: ResilienceError, delay: float, blocked: breaker.Blocked | None) -> Failure:
        if not error.retryable:
            return Failure(error)
        if error.retry_after is not None and error.retry_after > self._policy.max_sleep:
            return Failure(error if isinstance(error, RateLimitedError) else self._too_long(error))
        if self.number >= self._policy.max_attempts:
            events.warn("gave_up", conn_id=self._source, attempts=self.number, error=error.message)
            return Failure(error)
        if blocked is not None and blocked.seconds > delay:
            return Failure(_caused(self._refusal(blocked), error))
        events.warn(
            "retry", conn_id=self._source, attempt=self.number, wait=round(delay, 3), error=error.message
        )
        return Failure(error, delay)

    def _delay(self, verdict: Verdict) -> float:
        policy, announced = self._policy, verdict.announced_wait
        if announced is not None and verdict.health is Health.THROTTLED:
            return announced
        own = backoff(self.number, policy.base_delay, policy.max_delay, policy.jitter, self._chance)
        return max(own, announced or 0.0)

    def _record(self, health: Health, why: str = "", pause: float | None = None) -> breaker.Blocked | None:
        permit, self._permit = self._permit, None

        def change(circuit: Circuit, now: float) -> tuple[Circuit, breaker.Blocked | None]:
            if permit is not None:
                circuit = breaker.record(circuit, now, self._policy, permit, health, why)
            if pause:
                circuit = breaker.pause(circuit, now, pause)
            return circuit, breaker.blocked(circuit, now)

        return self._state.update_circuit(self._name, change)

    def _too_long(self, error: ResilienceError) -> ResilienceError:
        return _caused(self._refusal(breaker.OverQuota(error.retry_after or 0.0)), error)

    def _stamped(self, error: ResilienceError) -> ResilienceError:
        error._circuit, error._call_spacing = self._name, self._policy._call_spacing()
        return error

    def _refusal(self, refusal: breaker.Blocked | breaker.OverQuota) -> ResilienceError:
        left = f"{math.ceil(refusal.seconds)} s"
        if isinstance(refusal, breaker.OverQuota):
            message = (
                f"{self._source!r} takes no call for another {left}, and this process sleeps at most "
                f"{self._policy.max_sleep:g} s. Try again then; a deferrable task does so by itself."
            )
            return self._stamped(RateLimitedError(message, source=self._source, retry_after=refusal.seconds))
        cause = "is held open" if refusal.held else "is open after repeated failures"
        message = (
            f"The circuit {self._name!r} {cause}, so {self._source!r} was not called. Try again in {left}. "
            f"{'Reason' if refusal.held else 'Last error'}: {refusal.why}"
        )
        return self._stamped(CircuitOpenError(message, source=self._source, retry_after=refusal.seconds))


def _caused(error: ResilienceError, cause: ResilienceError) -> ResilienceError:
    error.__cause__ = cause
    return error
