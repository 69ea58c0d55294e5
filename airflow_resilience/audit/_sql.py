"""Just enough reading of SQL, in any dialect and inside templates, to split it into statements."""

from __future__ import annotations

import re

_TEMPLATE = re.compile(r"\{\{(.*?)\}\}|\{%.*?%\}|\{#.*?#\}", re.DOTALL)
# "--" must be followed by a space, so that the options of a shell command survive.
_NOISE = re.compile(r"--(?:[ \t][^\n]*)?$|/\*.*?\*/|'(?:[^']|'')*'", re.DOTALL | re.MULTILINE)
_QUOTED_STATEMENT = re.compile(r"'\s*(select|insert|delete|truncate|with|begin)\s", re.IGNORECASE)


def statements(text: str) -> list[str]:
    """In lower case, without comments or strings. A template's expression becomes one word."""
    text = _TEMPLATE.sub(lambda found: re.sub(r"\W", "", found[1] or ""), text)
    text = _NOISE.sub(lambda found: found[0] if _QUOTED_STATEMENT.match(found[0]) else " '' ", text)
    return [" ".join(part.replace("''", " ").lower().split()) for part in text.split(";")]
