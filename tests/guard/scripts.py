"""Attempts whose outcomes a test dictates."""

from airflow_resilience._core.guard.verdict import Health, Verdict
from airflow_resilience.errors import RateLimitedError, UpstreamError


class Fault(Exception):
    def __init__(self, health, error):
        self.verdict = Verdict(health, error)


def down(retry_after=None):
    return Fault(
        Health.DOWN, UpstreamError("it is down", source="shop", retryable=True, retry_after=retry_after)
    )


def refused():
    return Fault(Health.UP, UpstreamError("no such thing", source="shop"))


def throttled(retry_after=None):
    return Fault(Health.THROTTLED, RateLimitedError("slow down", source="shop", retry_after=retry_after))


def judge(raised):
    return raised.verdict if isinstance(raised, Fault) else Verdict(Health.UNKNOWN)


class Script:
    def __init__(self, *outcomes):
        self.left = list(outcomes)
        self.calls = 0

    def __call__(self, call):
        self.calls += 1
        outcome = self.left.pop(0)
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome(call) if callable(outcome) else outcome
