"""The production checklist, as rules over any Airflow DAG.

DAG files and ``airflow_local_settings`` import this, the latter while Airflow itself is still being
imported, so the rules and Airflow are loaded only when they are used.
"""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING

from airflow_resilience.audit._finding import Finding
from airflow_resilience.audit._waivers import waive

if TYPE_CHECKING:
    from airflow.sdk import DAG

__all__ = ["Finding", "assert_clean", "audit", "enforce", "waive"]


def audit(
    target: str | os.PathLike[str] | DAG | Iterable[DAG],
    *,
    select: Iterable[str] | None = None,
    ignore: Iterable[str] = (),
    baseline: str | os.PathLike[str] | None = None,
) -> list[Finding]:
    """The findings that are neither waived nor in the baseline, by file and line.

    :param target: a DAG file or folder, which is imported as Airflow would, or DAG objects
    :param select: the only rules to apply
    :param ignore: rules to leave out
    :param baseline: a file from ``airflow-resilience audit --write-baseline``
    """
    from airflow_resilience.audit import _engine

    return _engine.run(target, select, ignore, baseline).findings


def assert_clean(
    target: str | os.PathLike[str] | DAG | Iterable[DAG],
    *,
    select: Iterable[str] | None = None,
    ignore: Iterable[str] = (),
    baseline: str | os.PathLike[str] | None = None,
) -> None:
    """For pytest: fail with the list of findings, if ``audit`` has any."""
    __tracebackhide__ = True
    if findings := audit(target, select=select, ignore=ignore, baseline=baseline):
        raise AssertionError(_listed(findings))


def enforce(
    dag: DAG,
    *,
    select: Iterable[str] | None = None,
    ignore: Iterable[str] = (),
    baseline: str | os.PathLike[str] | None = None,
) -> None:
    """For a cluster's ``dag_policy``: refuse a DAG with findings, which Airflow shows as an import error."""
    from airflow.exceptions import AirflowClusterPolicyViolation

    if findings := audit(dag, select=select, ignore=ignore, baseline=baseline):
        raise AirflowClusterPolicyViolation(_listed(findings))


def _listed(findings: list[Finding]) -> str:
    return "\n".join(["The audit found:", *(f"{finding} Fix: {finding.fix}" for finding in findings)])
