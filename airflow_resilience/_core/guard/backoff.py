"""Growing waits."""

from __future__ import annotations

import random
from collections.abc import Callable


def backoff(
    n: int, base: float, cap: float, jitter: float, chance: Callable[[], float] = random.random
) -> float:
    """The wait after the ``n``-th failure: min(base * 2^(n-1), cap), plus up to ``jitter`` of that."""
    return min(base * 2.0 ** min(n - 1, 64), cap) * (1 + jitter * chance())
