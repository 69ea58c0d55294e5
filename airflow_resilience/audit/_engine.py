"""Applies the rules, then the waivers and the baseline."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from airflow_resilience import _redaction
from airflow_resilience._validation import refuse
from airflow_resilience.audit._baseline import Baseline
from airflow_resilience.audit._catalog import RULES, known
from airflow_resilience.audit._dags import DagView, Hit
from airflow_resilience.audit._finding import Finding
from airflow_resilience.audit._loading import Broken, load
from airflow_resilience.audit._rules import CHECKS, credentials
from airflow_resilience.audit._source import Place, source_file
from airflow_resilience.audit._waivers import is_waived
from airflow_resilience.errors import ConfigError


class Outcome(NamedTuple):
    findings: list[Finding]
    dags: int
    waived: int
    in_baseline: int


def run(
    target: Any, select: Iterable[str] | None, ignore: Iterable[str], baseline: str | os.PathLike[str] | None
) -> Outcome:
    rules = known(RULES if select is None else select) - known(ignore)
    if not rules:
        raise ConfigError("select and ignore leave no rule to apply.", config_key="select")
    if select is not None:  # A file that was not audited must not look clean.
        rules |= {"import-error"} - known(ignore)
    accepted = None if baseline is None else Baseline(Path(baseline))
    if isinstance(target, str | os.PathLike):
        with load(target) as loaded:
            outcome = _apply(rules, loaded.dags, loaded.root, loaded.broken)
    else:
        outcome = _apply(rules, _dag_objects(target), None, [])
    new = accepted.new_among(outcome.findings) if accepted else outcome.findings
    return outcome._replace(findings=new, in_baseline=len(outcome.findings) - len(new))


def _dag_objects(target: Any) -> list[Any]:
    dags = list(target) if isinstance(target, Iterable) else [target]
    if not dags or not all(hasattr(dag, "task_dict") for dag in dags):
        refuse("target", target, "a path, a DAG or a list of DAGs")
    return dags


def _apply(rules: set[str], dags: list[Any], root: Path | None, broken: list[Broken]) -> Outcome:
    views: dict[str, DagView] = {}
    for dag in sorted(dags, key=lambda dag: dag.dag_id):
        views[dag.dag_id] = DagView(dag, root or Path(dag.fileloc).parent, views)
    findings = [finding for file in broken for finding in _of_broken_file(file) if finding.rule in rules]
    waived: list[Finding] = []
    for view in views.values():
        for rule in rules & CHECKS.keys():
            for hit in CHECKS[rule](view):
                excused = is_waived(view.dag, rule, hit.task.task if hit.task else None)
                (waived if excused else findings).append(_of_hit(rule, view, hit))
    return Outcome(_distinct(findings, waived), len(views), len(waived), 0)


def _distinct(findings: list[Finding], waived: list[Finding]) -> list[Finding]:
    """A secret is one finding, however many DAGs share its file, and belongs to a task if any has it."""

    def identity(finding: Finding) -> object:
        return (finding.file, finding.line, finding.message) if finding.rule == "credentials" else finding

    distinct: dict[object, Finding | None] = dict.fromkeys(map(identity, waived))
    for finding in sorted(findings, key=lambda finding: finding.task_id is None):
        distinct.setdefault(identity(finding), finding)
    return sorted(
        filter(None, distinct.values()),
        key=lambda each: (each.file, each.line, each.rule, each.dag_id or "", each.task_id or ""),
    )


def _of_hit(rule: str, view: DagView, hit: Hit) -> Finding:
    place = hit.place or (hit.task or view).place
    task_id = hit.task.task.task_id if hit.task else None
    return _finding(rule, place, hit.message, view.dag.dag_id, task_id, hit.fix)


def _of_broken_file(broken: Broken) -> Iterator[Finding]:
    error = broken.error
    for secret in credentials.secrets_in(source_file(broken.place.file)):
        error = error.replace(secret.value, _redaction.MASK)
        yield _finding("credentials", secret.place, secret.message)
    yield _finding("import-error", broken.place, f"The file does not load. {_redaction.text(error, 500)}")


def _finding(
    rule: str,
    place: Place,
    message: str,
    dag_id: str | None = None,
    task_id: str | None = None,
    fix: str | None = None,
) -> Finding:
    path = Path(place.file)
    shown = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
    return Finding(rule, dag_id, task_id, str(shown), place.line, message, fix or RULES[rule].fix)
