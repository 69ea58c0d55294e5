"""When a sensor polls. It follows from the clock alone, so a reschedule or a restart loses nothing."""

from __future__ import annotations

import random
from collections.abc import Callable
from dataclasses import dataclass

from airflow_resilience._core.guard.guard import Guard
from airflow_resilience._core.guard.parking import LONGEST_SLEEP_BEFORE_PARKING
from airflow_resilience.errors import CircuitOpenError, ResilienceError

#: A poll at the deadline still gets this long for its answer.
GRACE = 30.0
#: A sensor that backs off is late by about this share of the time that it waited.
_GROWTH = 0.25
_JITTER = 0.3


@dataclass(frozen=True)
class Pace:
    """Times are seconds since the epoch."""

    started_at: float
    deadline: float
    shortest_wait: float
    longest_wait: float

    def next_poll(
        self, now: float, error: ResilienceError | None = None, chance: Callable[[], float] = random.random
    ) -> float | None:
        """``None`` once the deadline has come. The last poll is at the deadline."""
        if now >= self.deadline:
            return None
        wait = min(max(self.shortest_wait, _GROWTH * (now - self.started_at)), self.longest_wait)
        # An open circuit may close early, and asking it costs the dependency nothing.
        named = 0.0 if error is None or isinstance(error, CircuitOpenError) else error.retry_after or 0.0
        return min(now + max(wait, named) + wait * _JITTER * chance(), self.deadline)

    def resumed(self, now: float, planned: float, chance: Callable[[], float] = random.random) -> float:
        """The first poll of a trigger. A restarted triggerer's are all overdue, and must not come at once."""
        return planned if planned > now else min(now + self.shortest_wait * chance(), self.deadline)

    def poll_limit(self, now: float) -> float:
        return max(self.deadline - now, GRACE)


def for_one_poll(guard: Guard, limit: float) -> Guard:
    """The next poll is the retry, and long waits are the sensor's to make, in its mode."""
    return guard.overriding(
        max_attempts=1,
        attempt_timeout=min(guard.policy.attempt_timeout, limit),
        connect_timeout=min(guard.policy.connect_timeout, limit),
        max_sleep=min(guard.policy.max_sleep, LONGEST_SLEEP_BEFORE_PARKING),
    )
