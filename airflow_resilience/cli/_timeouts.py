"""``timeouts``."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from dataclasses import asdict, replace
from datetime import datetime, timedelta, timezone
from typing import Any

from rich.console import RenderableType

from airflow_resilience import _validation as check
from airflow_resilience._durations import show
from airflow_resilience.audit._budget import all_tries, seconds
from airflow_resilience.cli import _history
from airflow_resilience.cli._advice import advise
from airflow_resilience.cli._metadata import metadata
from airflow_resilience.cli._report import Report, plain, table
from airflow_resilience.errors import ConfigError

_MOST_DAYS = 36500
_TO_FIX = ("missing", "too_tight")
_HEADERS = ("Successes", "p50", "p99", "Max", "Timed out", "Today", "Suggested", "Verdict")


def timeouts(arguments: argparse.Namespace) -> Report:
    min_runs = check.count("--min-runs", arguments.min_runs)
    since = datetime.now(timezone.utc) - timedelta(
        days=min(check.count("--days", arguments.days), _MOST_DAYS)
    )
    with metadata() as session:
        chosen = _chosen(_history.dag_ids(session), arguments.dag_id)
        dags = [dag for dag_id in chosen if (dag := _of_dag(session, dag_id, since, min_runs))]
    rows = [row for dag in dags for row in (dag["dagrun_timeout"], *dag["tasks"])]
    blocks = [block for dag in dags for block in _blocks(dag)]
    if any(row["suggested"] is None and row["verdict"] != "sensor" for row in rows):
        needs = f"{min_runs} successes in the last {arguments.days} days"
        blocks.append(plain(f"Where nothing is suggested there is too little history: it takes {needs}."))
    exit_code = 1 if any(row["verdict"] in _TO_FIX for row in rows) else 0
    return Report(dags, blocks or [plain("The metadata database has no DAG.")], exit_code)


def _chosen(known: list[str], wanted: str | None) -> list[str]:
    if wanted is not None and wanted not in known:
        raise ConfigError(
            f"Airflow knows no DAG {wanted!r}.{check.suggestion(wanted, known)}", config_key="dag_id"
        )
    return known if wanted is None else [wanted]


def _of_dag(session: Any, dag_id: str, since: datetime, min_runs: int) -> dict[str, Any] | None:
    if (version := _history.latest_version(session, dag_id)) is None:
        return None
    dag, sensors = version
    history = _history.of_tasks(session, dag_id, since)
    tasks, budget = [], 0.0
    for task in sorted(dag.tasks, key=lambda task: task.task_id):
        if task.inherits_from_empty_operator:
            continue
        advice = advise(*history[task.task_id], seconds(task.execution_timeout), min_runs)
        if task.task_id in sensors:  # Its duration is a wait, which its own timeout bounds.
            advice = replace(advice, suggested=None, verdict="sensor")
        else:
            kept = advice.current if advice.verdict == "ok" else advice.suggested or advice.current
            budget = max(budget, all_tries(task, kept or 0.0))
        tasks.append({"task_id": task.task_id, **asdict(advice)})
    run = advise(*_history.of_runs(session, dag_id, since), seconds(dag.dagrun_timeout), min_runs, budget)
    return {"dag_id": dag_id, "dagrun_timeout": asdict(run), "tasks": tasks}


def _blocks(dag: dict[str, Any]) -> Iterator[RenderableType]:
    rows = [
        _row("(dagrun_timeout)", dag["dagrun_timeout"]),
        *(_row(task["task_id"], task) for task in dag["tasks"]),
    ]
    yield table((dag["dag_id"], *_HEADERS), rows)
    yield plain("")


def _row(name: str, advice: dict[str, Any]) -> list[object]:
    times = {
        key: "" if advice[key] is None else show(advice[key])
        for key in ("p50", "p99", "max", "current", "suggested")
    }
    verdict = plain(
        advice["verdict"].replace("_", " "), "bold yellow" if advice["verdict"] in _TO_FIX else ""
    )
    measured = [advice["successes"], times["p50"], times["p99"], times["max"], advice["timed_out"] or ""]
    return [name, *measured, times["current"], times["suggested"], verdict]
