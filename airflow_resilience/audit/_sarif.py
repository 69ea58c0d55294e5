"""Findings as SARIF 2.1.0, which code-scanning services read."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any
from urllib.parse import quote

from airflow_resilience import __version__
from airflow_resilience.audit._catalog import RULES
from airflow_resilience.audit._finding import Finding


def sarif(findings: Iterable[Finding]) -> dict[str, Any]:
    rules = [
        {"id": name, "shortDescription": {"text": rule.finds}, "help": {"text": rule.fix}}
        for name, rule in RULES.items()
    ]
    driver = {"name": "airflow-resilience", "version": __version__, "rules": rules}
    return {"version": "2.1.0", "runs": [{"tool": {"driver": driver}, "results": [*map(_result, findings)]}]}


def _result(finding: Finding) -> dict[str, Any]:
    path = Path(finding.file)
    place = {
        "artifactLocation": {"uri": path.as_uri() if path.is_absolute() else quote(path.as_posix())},
        "region": {"startLine": finding.line},
    }
    subject = ".".join(name for name in (finding.dag_id, finding.task_id) if name)
    return {
        "ruleId": finding.rule,
        "ruleIndex": list(RULES).index(finding.rule),
        "level": "error" if finding.rule in ("import-error", "credentials") else "warning",
        "message": {"text": f"{subject and f'{subject}: '}{finding.message} {finding.fix}"},
        "locations": [{"physicalLocation": place}],
    }
