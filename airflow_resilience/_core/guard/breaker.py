"""The breaker's and the rate limit's rules, as pure functions from a state and a time to the next state."""

from __future__ import annotations

from dataclasses import dataclass, replace

from airflow_resilience._core.guard.circuit import Circuit
from airflow_resilience._core.guard.verdict import Health
from airflow_resilience.policy import Policy

LONGEST_PAUSE = 3600.0  # One absurd Retry-After must not stop the fleet for a week.


@dataclass(frozen=True)
class Permit:
    """Call now."""

    epoch: int
    probe: bool = False


@dataclass(frozen=True)
class Sleep:
    """The caller's turn comes after this long. It then asks again, with ``has_slot``."""

    seconds: float


@dataclass(frozen=True)
class Blocked:
    """The circuit is open."""

    seconds: float
    why: str | None
    held: bool


@dataclass(frozen=True)
class OverQuota:
    """The caller's turn is further off than it will sleep, and nothing was reserved."""

    seconds: float


Admission = Permit | Sleep | Blocked | OverQuota


def blocked(circuit: Circuit, now: float) -> Blocked | None:
    if seconds := circuit.blocked_for(now):
        return Blocked(seconds, circuit.held_for or circuit.last_error, held=circuit.held_for is not None)
    return None


def admit(
    circuit: Circuit, now: float, policy: Policy, patience: float, has_slot: bool = False
) -> tuple[Circuit, Admission]:
    if refusal := blocked(circuit, now):
        return circuit, refusal
    if not has_slot or circuit.paused_for(now):
        spacing = policy._call_spacing()
        slot = max(now, circuit.paused_until, circuit.next_slot if spacing else 0.0)
        if slot - now > patience:
            return circuit, OverQuota(slot - now)
        if spacing:
            circuit = replace(circuit, next_slot=slot + spacing)
        if slot > now:
            return circuit, Sleep(slot - now)
    if circuit.phase == "closed":
        return circuit, Permit(circuit.epoch)
    probing = circuit.moved("half_open", now, "probing", blocked_until=now + _lease(policy))
    return probing, Permit(probing.epoch, probe=True)


def record(circuit: Circuit, now: float, policy: Policy, permit: Permit, health: Health, why: str) -> Circuit:
    if permit.epoch != circuit.epoch:
        return circuit
    if permit.probe:
        return _after_probe(circuit, now, policy, health, why)
    if health is Health.UP and circuit.failures:
        return replace(circuit, failures=0)
    if health is not Health.DOWN:
        return circuit
    failed = replace(circuit, failures=circuit.failures + 1, last_error=why)
    if failed.failures < policy.failure_threshold:
        return failed
    return failed.moved("open", now, why, blocked_until=now + policy.recovery_timeout)


def pause(circuit: Circuit, now: float, seconds: float) -> Circuit:
    until = now + min(seconds, LONGEST_PAUSE)
    return replace(circuit, paused_until=until) if until > max(now, circuit.paused_until) else circuit


def hold_open(circuit: Circuit, now: float, seconds: float, reason: str) -> Circuit:
    return circuit.moved("open", now, f"held open: {reason}", blocked_until=now + seconds, held_for=reason)


def release(circuit: Circuit, now: float, reason: str) -> Circuit:
    """Close the circuit by hand, and lift any pause."""
    cleared = replace(circuit, failures=0, blocked_until=0.0, paused_until=0.0, next_slot=0.0)
    return cleared if circuit.phase == "closed" else cleared.moved("closed", now, reason)


def take_ticket(circuit: Circuit, now: float, lifetime: float) -> tuple[Circuit, bool]:
    """Claim the right to wake one parked task as the next probe."""
    if (
        circuit.phase == "closed"
        or max(circuit.blocked_until, circuit.paused_until, circuit.ticket_until) > now
    ):
        return circuit, False
    return replace(circuit, ticket_until=now + lifetime), True


def _after_probe(circuit: Circuit, now: float, policy: Policy, health: Health, why: str) -> Circuit:
    if health is Health.UP:
        return circuit.moved("closed", now, "the probe got an answer", failures=0, blocked_until=0.0)
    if health is Health.DOWN:
        failed = replace(circuit, failures=circuit.failures + 1, last_error=why)
        return failed.moved("open", now, why, blocked_until=now + policy.recovery_timeout)
    return circuit.moved("open", now, "the probe was inconclusive", blocked_until=now)


def _lease(policy: Policy) -> float:
    """As long as a silent server can keep a living probe waiting."""
    return min(policy.attempt_timeout, policy.connect_timeout + policy.read_timeout)
