"""Where a request goes, and whether that is still the Connection's server."""

from __future__ import annotations

import functools
import re
from typing import NamedTuple
from urllib.parse import unquote_plus, urlencode, urlsplit

_ABSOLUTE = re.compile(r"https?://", re.IGNORECASE)
_AUTHORITY = re.compile(r"[^/?#]*//[^/?#]*")
_DEFAULT_PORTS = {"http": 80, "https": 443}


class Origin(NamedTuple):
    scheme: str
    host: str
    port: int

    def covers(self, other: Origin) -> bool:
        """The same server, or its move from HTTP to HTTPS on the default ports."""
        upgraded = Origin("https", self.host, 443) if (self.scheme, self.port) == ("http", 80) else self
        return other in (self, upgraded)


def origin(url: str) -> Origin | None:
    """``None`` for anything but an HTTP URL with a host."""
    found = _AUTHORITY.match(url)
    return _origin_of(found[0]) if found else None


@functools.lru_cache(256)
def _origin_of(authority: str) -> Origin | None:
    try:
        parts = urlsplit(authority)
        # Parsers disagree on where a host with a backslash ends.
        if parts.scheme in _DEFAULT_PORTS and parts.hostname and "\\" not in parts.netloc:
            host = parts.hostname if parts.hostname.isascii() else parts.hostname.encode("idna").decode()
            return Origin(parts.scheme, host, parts.port or _DEFAULT_PORTS[parts.scheme])
    except ValueError:
        return None
    return None


def is_absolute(target: str | None) -> bool:
    return _ABSOLUTE.match(target or "") is not None


def join(base: str, target: str | None) -> str:
    """As the stock hooks join them, except that an absolute URL stands alone."""
    if not target or is_absolute(target):
        return target or base
    needs_slash = base and not base.endswith("/") and not target.startswith("/")
    return f"{base}/{target}" if needs_slash else base + target


def without_query(url: str) -> str:
    """For messages: a query can hold a secret under any name."""
    return re.split(r"[?#]", url, maxsplit=1)[0]


def with_parameter(url: str, name: str, value: str) -> str:
    """Set one query parameter, leaving the spelling of the others as it is."""
    parts = urlsplit(url)
    others = [pair for pair in parts.query.split("&") if pair and unquote_plus(pair.split("=")[0]) != name]
    return parts._replace(query="&".join([*others, urlencode({name: value})])).geturl()


def without_parameter(url: str, name: str, value: str) -> str:
    """Remove a query parameter where it has this value."""
    parts = urlsplit(url)
    pairs = parts.query.split("&")
    others = [pair for pair in pairs if unquote_plus(pair) != f"{name}={value}"]
    return url if others == pairs else parts._replace(query="&".join(others)).geturl()


def moved_to(url: str, base: str) -> str:
    """The same path and query on another server."""
    server = urlsplit(base)
    return urlsplit(url)._replace(scheme=server.scheme, netloc=server.netloc).geturl()
