"""What the audit reports."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any


@dataclass(frozen=True)
class Finding:
    """One breach of one rule. ``file`` is relative to the working directory where it lies below it."""

    rule: str
    dag_id: str | None
    task_id: str | None
    file: str
    line: int
    message: str
    fix: str

    def __str__(self) -> str:
        subject = ".".join(name for name in (self.dag_id, self.task_id) if name)
        return f"{self.file}:{self.line}: {self.rule}: {subject and f'{subject}: '}{self.message}"

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)
