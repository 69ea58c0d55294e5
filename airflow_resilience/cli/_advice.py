"""From past durations to a timeout. Pure rules."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Verdict = Literal["ok", "missing", "too_tight", "too_little_history", "sensor"]

_OVER_P99 = 2.0
_HEADROOM = 1.25
#: An occasional hang is what a timeout is for. More than this share is normal work being killed.
_TOLERATED_TIMEOUTS = 0.05
_STEPS = ((600, 60), (3600, 300), (4 * 3600, 900), (math.inf, 3600))


@dataclass(frozen=True)
class Advice:
    """Times are seconds."""

    successes: int
    #: Failures that lasted as long as today's timeout.
    timed_out: int
    p50: float | None
    p99: float | None
    max: float | None
    current: float | None
    suggested: float | None
    verdict: Verdict


def advise(
    successes: Sequence[float],
    failures: Sequence[float],
    current: float | None,
    min_runs: int,
    at_least: float = 0.0,
) -> Advice:
    """``at_least`` is what the timeout must cover whatever the history says."""
    ordered = sorted(successes)
    timed_out = sum(duration >= current for duration in failures) if current else 0
    p50, p99, longest = (_percentile(ordered, share) for share in (0.5, 0.99, 1.0))
    # Killed tries are missing from the successes, whose figures therefore look better than they are.
    is_killed_often = timed_out > max(1.0, _TOLERATED_TIMEOUTS * (len(ordered) + timed_out))
    suggested: float | None = None
    verdict: Verdict = "too_tight" if is_killed_often else "too_little_history" if current else "missing"
    if len(ordered) >= min_runs and p99 is not None and longest is not None:
        killed_at = (current or 0.0) if is_killed_often else 0.0
        suggested = _rounded_up(max(_OVER_P99 * max(p99, killed_at), _HEADROOM * longest, at_least))
        if current and not is_killed_often:
            verdict = "too_tight" if current < _HEADROOM * p99 else "ok"
    return Advice(len(ordered), timed_out, p50, p99, longest, current, suggested, verdict)


def _percentile(ordered: Sequence[float], share: float) -> float | None:
    """By nearest rank, so it is a duration that really occurred."""
    return ordered[math.ceil(share * len(ordered)) - 1] if ordered else None


def _rounded_up(seconds: float) -> float:
    step = next(step for limit, step in _STEPS if seconds <= limit)
    return float(max(1, math.ceil(seconds / step)) * step)
