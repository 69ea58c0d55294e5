"""A file of accepted findings. It holds no line numbers, so it survives edits."""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from airflow_resilience.audit._finding import Finding
from airflow_resilience.errors import ConfigError

_VERSION = 1
_FIELDS = ("rule", "dag_id", "task_id", "file")

_Key = tuple[str | None, ...]


class Baseline:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._accepted = _read(path)

    def new_among(self, findings: Iterable[Finding]) -> list[Finding]:
        """An entry excuses one finding, so a second secret in the same DAG is still reported."""
        left, new = self._accepted.copy(), []
        for finding in findings:
            key = _key(finding, self._path)
            left[key] -= 1
            if left[key] < 0:
                new.append(finding)
        return new


def write(path: Path, findings: Iterable[Finding]) -> None:
    keys = sorted((_key(finding, path) for finding in findings), key=lambda key: [part or "" for part in key])
    entries = [{name: part for name, part in zip(_FIELDS, key, strict=True) if part} for key in keys]
    try:
        path.write_text(json.dumps({"version": _VERSION, "findings": entries}, indent=2) + "\n", "utf-8")
    except OSError as error:
        raise _unusable(path, f"cannot be written: {error.strerror}") from None


def _key(finding: Finding, baseline: Path) -> _Key:
    # A DAG's id is unique, so its findings stay accepted when its file moves.
    file = None if finding.dag_id else Path(os.path.relpath(finding.file, baseline.parent)).as_posix()
    return finding.rule, finding.dag_id, finding.task_id, file


def _read(path: Path) -> Counter[_Key]:
    try:
        document = json.loads(path.read_text("utf-8"))
        if document["version"] != _VERSION:
            raise _unusable(
                path, f"has version {document['version']!r:.20}, and this release reads {_VERSION}"
            )
        return Counter(tuple(entry.get(name) for name in _FIELDS) for entry in document["findings"])
    except OSError as error:
        raise _unusable(path, f"cannot be read: {error.strerror}") from None
    except (ValueError, LookupError, TypeError, AttributeError):
        raise _unusable(path, "is not one that --write-baseline wrote") from None


def _unusable(path: Path, why: str) -> ConfigError:
    return ConfigError(f"The baseline {path} {why}.", config_key="baseline")
