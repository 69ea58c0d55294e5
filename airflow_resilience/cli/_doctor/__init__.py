"""``doctor``."""

from __future__ import annotations

import argparse
from collections.abc import Iterator

from rich.text import Text

from airflow_resilience.cli._doctor import deployment, options, state
from airflow_resilience.cli._doctor.result import Result
from airflow_resilience.cli._report import Report, counted, plain
from airflow_resilience.errors import StorageError

_CHECKS = {
    "settings": options.check,
    "state-store": state.reachable,
    "state-sharing": state.shared,
    "triggerer": deployment.triggerer,
    "connections": deployment.connections,
}
_COLOURS = {"ok": "green", "warning": "yellow", "problem": "bold red"}
_FIX_METADATA = "Run this where the scheduler runs, with its settings, after 'airflow db migrate'."


def doctor(_: argparse.Namespace) -> Report:
    results = [(name, result) for name in _CHECKS for result in _results(name)]
    data = [{"check": name, **result._asdict()} for name, result in results]
    problems, warnings = (
        sum(result.status == status for _, result in results) for status in ("problem", "warning")
    )
    summary = plain(f"{counted(problems, 'problem')}, {counted(warnings, 'warning')}.", "bold")
    lines = [line for name, result in results for line in _lines(name, result)]
    return Report(data, [*lines, plain(""), summary], 1 if problems else 0)


def _results(name: str) -> Iterator[Result]:
    try:
        yield from _CHECKS[name]()
    except StorageError as error:
        yield Result("problem", f"Not checked. {error.message}", _FIX_METADATA)


def _lines(name: str, result: Result) -> Iterator[Text]:
    yield Text.assemble(
        plain(f"{result.status:<9}", _COLOURS[result.status]), f"{name:<15}", plain(result.message)
    )
    if result.fix:
        yield plain(f"{'':<24}Fix: {result.fix}")
