"""Whether ``[resilience]`` says what its author meant. Airflow ignores an option that it does not know."""

from __future__ import annotations

import difflib
import os
import re
from collections.abc import Iterable, Iterator

from airflow.configuration import conf as file_conf

from airflow_resilience._airflow import settings
from airflow_resilience._airflow.connections import get_connection
from airflow_resilience._provider_info import OPTIONS
from airflow_resilience._validation import suggestion
from airflow_resilience.cli._doctor.result import Result
from airflow_resilience.errors import ConfigError

_SECTION = settings.SECTION
_TOO_FEW_UNDERSCORES = re.compile(r"AIRFLOW_+RESILIENCE_+(\w+)")


def check() -> Iterator[Result]:
    results = [*_unknown_names(), *_bad_values()]
    yield from results or [Result("ok", f"The [{_SECTION}] settings are valid.")]


def _unknown_names() -> Iterator[Result]:
    for section, name, where in _given():
        if section == _SECTION and name not in OPTIONS:
            fix = suggestion(name, OPTIONS).strip() or "Remove it."
            yield Result("problem", f"{where} is no setting, and has no effect.", fix)
        elif section != _SECTION and difflib.get_close_matches(section, [_SECTION], cutoff=0.8):
            fix = f"Did you mean [{_SECTION}] {name}, or AIRFLOW__{_SECTION.upper()}__{name.upper()}?"
            yield Result("problem", f"{where} has no effect.", fix)


def _given() -> Iterator[tuple[str, str, str]]:
    """The section, name and spelling of every option in the environment and in airflow.cfg."""
    for variable in sorted(os.environ):
        if variable.startswith("AIRFLOW__") and variable.count("__") == 2:
            _, section, name = variable.lower().split("__")
            yield section, name, variable
        elif (lacking := _TOO_FEW_UNDERSCORES.fullmatch(variable)) and lacking[1].lower() in OPTIONS:
            yield f"_{_SECTION}", lacking[1].lower(), variable
    for section in file_conf.sections():
        yield from ((section, name, f"[{section}] {name}") for name in file_conf.options(section))


def _bad_values() -> Iterator[Result]:
    for read in (settings.section_policy, settings.connection_policies):
        try:
            policies = read()
        except ConfigError as error:
            yield Result("problem", error.message, "Correct it: until then, every guarded call fails.")
        else:
            yield from _undefined(policies) if isinstance(policies, dict) else ()


def _undefined(conn_ids: Iterable[str]) -> Iterator[Result]:
    for conn_id in conn_ids:
        try:
            get_connection(conn_id)
        except ConfigError:
            yield Result(
                "warning",
                f"[{_SECTION}] connections has a policy for {conn_id!r}, which is no usable Connection here.",
                "Correct the name, unless it is one that @resilient uses or that only the workers define.",
            )
