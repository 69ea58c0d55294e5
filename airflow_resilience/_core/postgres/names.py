"""Names of tables, as they are written in SQL."""

from __future__ import annotations

import re

from airflow_resilience._validation import refuse

_PART = r'"(?:[^"\x00]|"")+"|[A-Za-z_\x80-\U0010ffff][\w$\x80-\U0010ffff]*'
_NAME = re.compile(rf"\s*(?:({_PART})\s*\.\s*)?({_PART})\s*")
_ASCII_LOWER = {code: code + 32 for code in range(ord("A"), ord("Z") + 1)}  # PostgreSQL folds no others.


def split_table(table: object) -> tuple[str, ...]:
    """The schema, if one is named, and the table."""
    name = _NAME.fullmatch(table) if isinstance(table, str) else None
    if name is None:
        refuse("table", table, 'a name as in SQL, such as sales.orders or "My Schema"."T"')
    return tuple(
        part[1:-1].replace('""', '"') if part.startswith('"') else part.translate(_ASCII_LOWER)
        for part in name.groups()
        if part is not None
    )


def quoted(*parts: str) -> str:
    return ".".join('"' + part.replace('"', '""') + '"' for part in parts)
