"""Signs in a page's body that a read is about to end too early."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

_DEEPEST_ENVELOPE = 6
_MOST_KEYS_SHOWN = 20
_NEARLY_IDENTICAL = 0.8  # next_cursor and prev_cursor score 0.7.
_NEXT = re.compile(r"(?:odata)?next(?:page|records)?(?:ur[il]|link|href|cursor|token)?|continuationtoken")
_MORE = re.compile(r"has(?:more|next)(?:pages?|results|items|records)?|more(?:results|records|available)")
_LINK_STARTS = ("http://", "https://", "/", "?")


@dataclass(frozen=True)
class Miss:
    """Where a path left the page."""

    #: The keys that stand there instead.
    keys: str
    #: Why it must be a mistake, if it must.
    mistake: str | None = None


def miss(body: Any, steps: Sequence[str | int]) -> Miss | None:
    """``None`` where the page itself says that there is nothing: with a null, or an empty list."""
    for depth, step in enumerate(steps, 1):
        if body is None or (isinstance(step, int) and body == []):
            return None
        if isinstance(step, int) and isinstance(body, list) and -len(body) <= step < len(body):
            body = body[step]
        elif isinstance(step, int) or not isinstance(body, dict):
            return Miss(keys_of(body), f"there is {kind_of(body)} in place of the parent of {step!r}")
        elif step in body:
            body = body[step]
        elif (lookalike := _lookalike(step, body)) is not None:
            return Miss(keys_of(body), f"it has {lookalike!r:.80} in place of {step!r}")
        else:
            # An item that lacks its id is no way of saying that it is the last.
            needed = depth < len(steps) or any(isinstance(earlier, int) for earlier in steps)
            return Miss(keys_of(body), f"{step!r} is missing" if needed else None)
    return None


def sign_of_more(body: Any, *, cursors: bool, skip: Sequence[Any] = ()) -> str | None:
    """The path of a next link or a raised flag outside the records, and optionally of a cursor."""
    for path, name, value in _fields(body, "", _DEEPEST_ENVELOPE, skip):
        if value is True and _MORE.fullmatch(name):
            return path
        if value and _NEXT.fullmatch(name):
            target = value.get("href", value.get("link")) if isinstance(value, dict) else value
            if (cursors and target) or (isinstance(target, str) and target.startswith(_LINK_STARTS)):
                return path
    return None


def keys_of(value: Any) -> str:
    if not isinstance(value, dict) or not value:
        return "none"
    shown = ", ".join(f"{key:.60}" for key in list(value)[:_MOST_KEYS_SHOWN])
    return shown + (", …" if len(value) > _MOST_KEYS_SHOWN else "")


def kind_of(value: Any) -> str:
    kinds = {dict: "an object", list: "a list", str: "text", bool: "a flag", type(None): "nothing"}
    return kinds.get(type(value), "a number")


def _fields(value: Any, prefix: str, depth: int, skip: Sequence[Any]) -> Iterator[tuple[str, str, Any]]:
    if isinstance(value, dict) and depth and not any(value is record for record in skip):
        for key, item in value.items():
            yield f"{prefix}{key:.60}", _bare(key), item
            yield from _fields(item, f"{prefix}{key:.60}.", depth - 1, skip)


def _lookalike(wanted: str, parent: dict[str, Any]) -> str | None:
    bare = _bare(wanted)
    for key, value in parent.items():
        other = _bare(key)
        longer_or_shorter = _NEXT.fullmatch(bare) and _NEXT.fullmatch(other) and value
        if longer_or_shorter or difflib.get_close_matches(bare, [other], cutoff=_NEARLY_IDENTICAL):
            return key
    return None


def _bare(key: str) -> str:
    return re.sub(r"[\W_]", "", key[:100].lower())
