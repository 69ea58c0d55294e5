"""What one of the doctor's checks concludes."""

from __future__ import annotations

from typing import Literal, NamedTuple


class Result(NamedTuple):
    status: Literal["ok", "warning", "problem"]
    message: str
    fix: str | None = None
