"""Which headers may be sent, and to whom."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, MutableMapping
from typing import Any

from airflow_resilience import _redaction
from airflow_resilience.errors import ConfigError

_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_LINE_BREAK = re.compile(r"[\r\n\x00]")
_DESCRIBES_BODY = ("Content-Length", "Content-Type", "Content-Encoding", "Transfer-Encoding")


def check(headers: Mapping[Any, Any] | None, source: str) -> None:
    """The drivers refuse these too, but quote the value."""
    for name, value in (headers or {}).items():
        texts = [part.decode("latin-1") if isinstance(part, bytes) else part for part in (name, value)]
        if not isinstance(texts[0], str) or not _NAME.fullmatch(texts[0]):
            problem = "A header's name is not valid."
        elif value is not None and (not isinstance(texts[1], str) or _LINE_BREAK.search(texts[1])):
            problem = f"The header {texts[0]!r} must be text without line breaks."
        else:
            continue
        message = f"{problem} Check the request to {source!r} and that Connection's extras."
        raise ConfigError(message, source=source, config_key="headers")


def withhold(headers: MutableMapping[str, Any], connections: Collection[str]) -> None:
    """Remove what only the Connection's origin may see. ``connections`` holds lower-case names."""
    for name in list(headers):
        lower = name.lower()
        if lower in connections or lower == "host" or _redaction.is_sensitive(name):
            headers.pop(name, None)


def drop_body(headers: MutableMapping[str, Any]) -> None:
    for name in _DESCRIBES_BODY:
        headers.pop(name, None)


def has(headers: Mapping[str, Any] | None, name: str) -> bool:
    return any(str(given).lower() == name.lower() and value for given, value in (headers or {}).items())
