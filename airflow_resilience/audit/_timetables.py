"""What kind of schedule a timetable is. Airflow has two families of these classes, with the same names."""

from __future__ import annotations

from typing import Any

_NO_PERIOD = ("NullTimetable", "OnceTimetable")


def is_a(timetable: Any, *class_names: str) -> bool:
    return any(base.__name__ in class_names for base in type(timetable).__mro__)


def runs_on_assets(timetable: Any) -> bool:
    return is_a(timetable, "AssetTriggeredTimetable")


def clock_of(timetable: Any) -> Any:
    """The part of a timetable that makes runs as time passes, if any."""
    if runs_on_assets(timetable):
        inner = getattr(timetable, "timetable", None)
        return None if inner is None else clock_of(inner)
    if is_a(timetable, *_NO_PERIOD, "ContinuousTimetable") or not timetable.can_be_scheduled:
        return None
    return timetable


def has_no_period(timetable: Any) -> bool:
    return is_a(timetable, *_NO_PERIOD)


def fires_at_points(timetable: Any) -> bool:
    """Whether its scheduled runs have an interval that starts where it ends."""
    clock = clock_of(timetable)
    if is_a(clock, "MultipleCronTriggerTimetable"):
        return all(map(fires_at_points, _field(clock, "timetables")))
    if type(clock).__name__ in ("CronTriggerTimetable", "DeltaTriggerTimetable"):
        return not _field(clock, "interval")
    return type(clock).__name__ == "EventsTimetable"


def fixed_step(timetable: Any) -> Any:
    """The time between the runs of a timetable that is given as a delta."""
    return _field(timetable, "delta")


def _field(timetable: Any, name: str) -> Any:
    return getattr(timetable, name, getattr(timetable, f"_{name}", None))
