"""The ways in which a type's values are written."""

from __future__ import annotations

import re

from airflow_resilience._core.files.faults import Unreadable

_TRUTHS = {
    **dict.fromkeys(("t", "true", "y", "yes", "on", "1", "s", "sim", "sí", "si", "v", "verdadeiro"), "true"),
    **dict.fromkeys(("f", "false", "n", "no", "off", "0", "não", "nao", "falso"), "false"),
}


class Notation:
    """Of a type that is written in one way only, which PostgreSQL reads and checks.

    A cell's *shape* is its UTF-8 with every digit made 0. A column has few shapes, so the cells of a
    clean file are never looked at one by one.
    """

    #: The option that chooses among the conventions.
    option = ""
    conventions: tuple[str, ...] = ("",)

    def plain(self, convention: str | None) -> re.Pattern[bytes]:
        """The shapes that need no rewriting, where the column is known to keep to this convention."""
        return re.compile(rb"(?s)\S(?:.*\S)?")

    def readings(self, cell: str) -> dict[str, str]:
        """The cell's value under each convention that it fits. Raises ``Unreadable`` if there is none."""
        return {"": cell}

    def checked(self, value: str) -> str:
        """Raises ``Unreadable`` for a reading that the column would alter."""
        return value


class Truths(Notation):
    def plain(self, convention: str | None) -> re.Pattern[bytes]:
        return re.compile(rb"(?i)t|f|true|false")

    def readings(self, cell: str) -> dict[str, str]:
        if truth := _TRUTHS.get(cell.casefold()):
            return {"": truth}
        raise Unreadable("is neither true nor false")
