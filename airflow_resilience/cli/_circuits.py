"""``status``, ``open`` and ``close``."""

from __future__ import annotations

import argparse
import getpass
from collections.abc import Iterator
from typing import Any

from rich.console import RenderableType
from rich.text import Text

from airflow_resilience._airflow import circuits
from airflow_resilience._durations import parse, show
from airflow_resilience.cli._report import Report, plain, table
from airflow_resilience.errors import ConfigError

_RECENT = 10
_COLOURS = {"closed": "green", "open": "bold red", "half_open": "yellow", "held": "bold blue"}


def status(arguments: argparse.Namespace) -> Report:
    only = None if arguments.name is None else circuits.resolve(arguments.name)
    overview = circuits.overview(only)
    blocks = [plain(f"State store: {overview['store']}"), *_warning(), plain("")]
    return Report(overview, [*blocks, *_tables(overview["circuits"], everything=only is not None)])


def hold(arguments: argparse.Namespace) -> Report:
    seconds = parse("--for", arguments.duration)
    if not arguments.force and (warning := circuits.sharing_warning()):
        raise ConfigError(f"{warning} To hold it on this host only, add --force.", config_key="state_conn_id")
    circuit = circuits.hold(_name(arguments), seconds, arguments.reason, _user())
    lines = [
        f"The circuit {circuit['name']!r} is held open for {show(seconds)}.",
        "Deferrable tasks park, for their outage_timeout at most. Other tasks fail and use their retries.",
    ]
    return Report(circuit, [*map(plain, lines), *_warning()])


def release(arguments: argparse.Namespace) -> Report:
    circuit = circuits.release(_name(arguments), _user())
    return Report(circuit, [plain(f"The circuit {circuit['name']!r} is closed."), *_warning()])


def _name(arguments: argparse.Namespace) -> str:
    try:
        return str(arguments.name) if arguments.force else circuits.resolve(arguments.name)
    except circuits.UnknownCircuit as error:
        raise circuits.UnknownCircuit(
            f"{error.message} To use this name all the same, add --force."
        ) from None


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's arbitrary uid has no name.
        return "the command line"


def _warning() -> list[Text]:
    warning = circuits.sharing_warning()
    return [plain(f"Warning: {warning}", "yellow")] if warning else []


def _tables(listed: list[dict[str, Any]], everything: bool) -> Iterator[RenderableType]:
    if not listed:
        yield plain("No circuit has any state: no call has failed or been rate-limited.")
        return
    yield table(("Circuit", "State", "Failures", "Time left", "Pause", "Last error"), map(_row, listed))
    changes = [
        (change["at"].replace("T", " ")[:19], circuit["name"], _state(change["to"]), change["reason"])
        for circuit in listed
        for change in circuit["transitions"]
    ]
    changes.sort(key=lambda row: row[0])
    if changes:
        yield plain("")
        yield table(("When (UTC)", "Circuit", "Became", "Why"), changes if everything else changes[-_RECENT:])


def _row(circuit: dict[str, Any]) -> tuple[object, ...]:
    due = "" if circuit["state"] == "closed" else "next call probes"
    return (
        circuit["name"],
        _state("held" if circuit["held_for"] else circuit["state"]),
        circuit["failures"],
        show(circuit["seconds_left"]) if circuit["seconds_left"] else due,
        show(circuit["paused_seconds"]) if circuit["paused_seconds"] else "",
        circuit["held_for"] or circuit["last_error"],
    )


def _state(name: str) -> Text:
    return plain(name.replace("_", "-"), _COLOURS.get(name, ""))
