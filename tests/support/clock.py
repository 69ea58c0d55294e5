"""A clock that moves only when something sleeps."""

from airflow_resilience._core.guard.guard import Guard
from airflow_resilience._core.guard.state import SharedState
from airflow_resilience._core.guard.store import MemoryStore
from airflow_resilience.policy import Policy


class Clock:
    def __init__(self):
        self.now = 1_000_000.0
        self.sleeps = []
        self.state = SharedState(MemoryStore(self))

    def __call__(self):
        return self.now

    def sleep(self, seconds):
        self.sleeps.append(round(seconds, 6))
        self.now += seconds

    async def async_sleep(self, seconds):
        self.sleep(seconds)

    def guard(self, source="shop", chance=0.0, **policy):
        return Guard(source, Policy(**policy), self.state, self.sleep, self.async_sleep, lambda: chance)
