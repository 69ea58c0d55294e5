"""Keeps secrets and personal identifiers out of text that leaves the process.

It sits below the errors so that they redact themselves and no caller can forget to.
"""

from __future__ import annotations

import json
import re
import threading
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import quote, quote_plus

MASK = "***"
_SHORTEST_SECRET = 4  # Masking anything shorter would shred ordinary words.
_MOST_SPELLINGS = 4096  # A triggerer sees new tokens for months.

_SENSITIVE_NAME = re.compile(
    r"pass(?:word|wd|phrase)|secret|token|credential|authorization|signature|cookie|senha|cpf|cnpj"
    r"|(?:api|access|private|subscription|app|auth|license)[-_ ]?key"
    r"|(?<![a-z])(?:pwd|pass|auth|jwt)(?![a-z])",
    re.IGNORECASE,
)
_SENSITIVE_IN_QUERY = frozenset({"key", "sig", "code", "appid", "sessionid"})
_USERINFO = re.compile(r"(?<=://)[^/\s\"'<>]{1,2048}@")
_QUERY_PAIR = re.compile(r"(?<=[?&])([\w.%\[\]-]{1,128})=[^&#\s\"'<>]*")
_NAME_BEFORE_VALUE = re.compile(r"""(?<![\w-])([\w-]{1,128})(?:\\?["']\s{0,8}[:=]|\s?=|:)\s{0,8}""")
_VALUE = re.compile(
    r"""\\"(?:(?!\\").)*(?:\\")?|b?"(?:[^"\\]|\\.)*"?|b?'(?:[^'\\]|\\.)*'?|\[[^\]]*\]?"""
    r"""|(?:(?:Bearer|Basic|Token|Digest) )?[^\s,;&}"']+""",
    re.IGNORECASE,
)
_XML_ELEMENT = re.compile(r"<([\w:-]{1,128})>[^<]+")
_BARE_SECRET = re.compile(
    r"(?<=\bBearer )[\w.~+/=-]{8,}|\beyJ[\w-]{8,}\.[\w-]+\.[\w-]*"
    r"|(?<!\d)\d{3}\.\d{3}\.\d{3}-\d{2}(?!\d)"  # CPF
    r"|\b[0-9A-Z]{2}\.[0-9A-Z]{3}\.[0-9A-Z]{3}/[0-9A-Z]{4}-\d{2}(?!\d)"  # CNPJ, which may hold letters
)
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")

#: Each masks the secrets that someone else knows of. The Airflow layer adds Airflow's here.
maskers: list[Callable[[str], str]] = []

_known: dict[str, None] = {}
_known_lock = threading.Lock()


class RedactedCause(Exception):
    """Stands in for a chained exception whose own text may hold a secret."""


def register(secret: str | None) -> None:
    """Mask this value from now on, also where it is escaped for a URL or for JSON."""
    if not secret or len(secret) < _SHORTEST_SECRET:
        return
    escaped = (escape(secret, safe, errors="replace") for escape in (quote, quote_plus) for safe in ("", "/"))
    with _known_lock:
        for spelling in (secret, json.dumps(secret)[1:-1], *escaped):
            _known.pop(spelling, None)  # What is still in use is forgotten last.
            _known[spelling] = None
        while len(_known) > _MOST_SPELLINGS:
            del _known[next(iter(_known))]


def holds_secret(raw: str) -> bool:
    """Whether a registered secret is in this text, which is about to be stored as it is."""
    return any(known in raw for known in list(_known)) or any(mask(raw) != raw for mask in maskers)


def is_sensitive(name: object) -> bool:
    """Whether a field, column or header of this name holds something to hide."""
    return isinstance(name, str) and _SENSITIVE_NAME.search(name) is not None


def text(raw: str, limit: int | None = None) -> str:
    """Mask secrets in a message, URL or body, and escape what a terminal would act on."""
    if limit is not None:
        raw = raw[: limit + 8192]  # Cut after masking, or half a secret would survive.
    for secret in sorted((known for known in list(_known) if known in raw), key=len, reverse=True):
        raw = raw.replace(secret, MASK)
    for mask in maskers:
        raw = mask(raw)
    raw = _USERINFO.sub(f"{MASK}@", raw)
    raw = _QUERY_PAIR.sub(_mask_query_pair, raw)
    raw = _XML_ELEMENT.sub(lambda tag: f"<{tag[1]}>{MASK}" if is_sensitive(tag[1]) else tag[0], raw)
    raw = _BARE_SECRET.sub(MASK, _mask_named_values(raw))
    raw = _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], raw)
    return raw if limit is None or len(raw) <= limit else raw[: limit - 1] + "…"


def value(raw: Any, name: object = None) -> Any:
    """Redact a field, a row or headers, keeping the shape."""
    if raw is not None and is_sensitive(name):
        return MASK
    if isinstance(raw, Mapping):
        return {text(str(key)): value(item, key) for key, item in raw.items()}
    if isinstance(raw, list | tuple):
        return [value(item) for item in raw]
    return raw if raw is None or isinstance(raw, int | float) else text(str(raw))


def cause(error: BaseException, depth: int = 5) -> RedactedCause:
    """A copy of an exception chain that is safe to print: the same frames, with redacted text."""
    safe = RedactedCause(f"{type(error).__name__}: {text(str(error), 1000)}")
    earlier = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    if earlier is not None and depth > 1:
        safe.__cause__ = cause(earlier, depth - 1)
    return safe.with_traceback(error.__traceback__)


def _mask_query_pair(pair: re.Match[str]) -> str:
    name = pair[1]
    return f"{name}={MASK}" if is_sensitive(name) or name.lower() in _SENSITIVE_IN_QUERY else pair[0]


def _mask_named_values(raw: str) -> str:
    parts: list[str] = []
    done = 0
    for name in _NAME_BEFORE_VALUE.finditer(raw):
        if name.start() >= done and is_sensitive(name[1]) and (found := _VALUE.match(raw, name.end())):
            parts += (raw[done : name.end()], MASK)
            done = found.end()
    return "".join(parts) + raw[done:]
