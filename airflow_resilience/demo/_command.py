"""What ``airflow-resilience demo`` and ``airflow-resilience examples`` run."""

from __future__ import annotations

from pathlib import Path

from airflow_resilience.demo._examples import copy_new, example_files
from airflow_resilience.demo._screen import Screen


def run_demo(ui: bool) -> int:
    from airflow_resilience.demo import _playground, _tour

    return (_playground if ui else _tour).run(Screen())


def copy_examples(directory: str | Path) -> int:
    screen = Screen()
    for source in example_files():
        copied = copy_new(source, Path(directory))
        screen.say(f"{'Copied' if copied else 'Kept your'} {Path(directory, source.name)}")
    return 0
