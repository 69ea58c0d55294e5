"""What a ``FaultyServer`` receives, and the replies and faults that it can be told to give."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, TypeAlias

_NO_JSON: Any = object()


@dataclass(frozen=True)
class Request:
    """A request that arrived whole."""

    method: str
    #: As sent, with its query string.
    target: str
    path: str
    #: The last value of each parameter.
    query: Mapping[str, str]
    #: Names are matched in any case.
    headers: Mapping[str, str]
    body: bytes
    #: ``time.time()`` when it arrived.
    at: float
    #: Numbers the TCP connection that carried it, from 1.
    connection: int

    @property
    def json(self) -> Any:
        return json.loads(self.body)


@dataclass(frozen=True)
class Reply:
    """An answer, whole or damaged.

    :param delay: seconds before the first byte
    :param cut: close the connection after this many bytes of the body
    :param drip: seconds between the bytes of the body
    :param drip_headers: seconds between the bytes of the headers
    :param chunked: send the body in chunks, without a ``Content-Length``
    """

    status: int = 200
    body: bytes | str = b""
    _: KW_ONLY
    json: Any = _NO_JSON
    headers: Mapping[str, object] = field(default_factory=dict)
    delay: float = 0.0
    cut: int | None = None
    drip: float = 0.0
    drip_headers: float = 0.0
    chunked: bool = False

    def _content(self) -> tuple[dict[str, str], bytes]:
        headers = {name.title(): str(value) for name, value in self.headers.items()}
        if self.json is not _NO_JSON:
            return {"Content-Type": "application/json", **headers}, json.dumps(self.json).encode()
        return headers, self.body.encode() if isinstance(self.body, str) else self.body


@dataclass(frozen=True)
class Reset:
    """Read the request, then reset the connection."""


@dataclass(frozen=True)
class Hang:
    """Read the request, then say nothing until the client leaves."""


@dataclass(frozen=True)
class Raw:
    """Send these bytes as they are, then close the connection."""

    data: bytes = b""


@dataclass(frozen=True)
class Refuse:
    """For ``FaultyServer.down``: accept no connection, so that no request arrives."""


Action: TypeAlias = Reply | Reset | Hang | Raw
#: A number is a status, and a dict or a list is a JSON body.
Answer: TypeAlias = Action | int | dict[str, Any] | list[Any]
Step: TypeAlias = Answer | Callable[[Request], Answer | Awaitable[Answer]]


def action_for(answer: object) -> Action:
    if isinstance(answer, Action):
        return answer
    if isinstance(answer, int):
        return Reply(answer)
    if isinstance(answer, dict | list):
        return Reply(json=answer)
    raise TypeError(f"Expected a Reply, Reset, Hang, Raw, status, dict or list, not {answer!r:.100}.")
