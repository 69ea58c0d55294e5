"""The state that all callers of one dependency share, and its stored form."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, NamedTuple

Phase = Literal["closed", "open", "half_open"]
_HISTORY_LENGTH = 40


class Transition(NamedTuple):
    at: float
    to: Phase
    reason: str


@dataclass(frozen=True)
class Circuit:
    """Times are seconds since the epoch on the store's clock."""

    phase: Phase = "closed"
    #: Counts transitions. A result from an earlier epoch is late and changes nothing.
    epoch: int = 0
    failures: int = 0
    #: While open, when a probe may pass; while half-open, when the probe's lease ends.
    blocked_until: float = 0.0
    #: When the current outage began. Failed probes do not move it, so it identifies the outage.
    down_since: float | None = None
    #: Opened by a person, for this reason.
    held_for: str | None = None
    paused_until: float = 0.0
    next_slot: float = 0.0
    #: Until then a parked task is on its way to probe, and no other is woken.
    ticket_until: float = 0.0
    last_error: str | None = None
    history: tuple[Transition, ...] = ()

    @classmethod
    def from_document(cls, document: Mapping[str, Any] | None) -> Circuit:
        if document is None:
            return _FRESH
        known = {name: document[name] for name in _FIELD_NAMES if name in document}
        if not all(isinstance(known.get(name, 0), int | float) for name in _NUMBERS):
            raise ValueError("a count or a time is no number")
        known["history"] = tuple(Transition(*entry) for entry in known.get("history", ()))
        return cls(**known)

    def to_document(self) -> dict[str, Any]:
        return {**vars(self), "history": [list(entry) for entry in self.history]}

    def blocked_for(self, now: float) -> float:
        """Seconds until the breaker lets anyone through."""
        return 0.0 if self.phase == "closed" else max(0.0, self.blocked_until - now)

    def paused_for(self, now: float) -> float:
        return max(0.0, self.paused_until - now)

    def moved(self, to: Phase, now: float, reason: str, **changes: Any) -> Circuit:
        down_since = None if to == "closed" else now if self.down_since is None else self.down_since
        changes = {"held_for": None, "ticket_until": 0.0, **changes}
        history = _with_entry(self.history, Transition(now, to, reason))
        return replace(
            self, phase=to, epoch=self.epoch + 1, down_since=down_since, history=history, **changes
        )


def _with_entry(history: tuple[Transition, ...], entry: Transition) -> tuple[Transition, ...]:
    """Keep only an outage's latest failed probe, or one long outage would push out all others."""
    if entry.to == "half_open" and [past.to for past in history[-3:]] == ["open", "half_open", "open"]:
        history = history[:-2]
    return (*history, entry)[-_HISTORY_LENGTH:]


_FRESH = Circuit()
_FIELD_NAMES = tuple(field.name for field in fields(Circuit))
_NUMBERS = tuple(field.name for field in fields(Circuit) if field.type in ("int", "float"))
