"""Bodies for aiohttp: a request's in a form that can be sent again, and a response's read whole."""

from __future__ import annotations

import asyncio
import json
import os
import threading
from collections.abc import AsyncIterable, AsyncIterator, Callable, Mapping
from dataclasses import replace
from typing import Any

import aiohttp

from airflow_resilience._core.http import body, replay
from airflow_resilience._core.http.exchange import Exchange
from airflow_resilience._core.http.request import Request
from airflow_resilience.errors import ConfigError


async def encoded(request: Request, session: aiohttp.ClientSession | None) -> Request:
    """Encode a body once for all attempts: aiohttp closes a form's files after the first."""
    data, described = request.data, {}
    if data is not None and request.json is not None:
        raise ConfigError("A request takes data or json, not both.", config_key="json")
    if request.json is not None:
        data = _json(request.json, json.dumps if session is None else session.json_serialize)
        described = {"Content-Type": "application/json"}
    if isinstance(data, Mapping | list | tuple):
        data = aiohttp.FormData(data)
    if isinstance(data, aiohttp.FormData):
        data = data()
    if isinstance(data, aiohttp.Payload):
        described, data = {"Content-Type": data.content_type}, await data.as_bytes()
    elif hasattr(data, "read") and (start := replay.position(data)) is not None:
        size = data.seek(0, os.SEEK_END) - start
        described = {"Content-Length": str(size)} if isinstance(data.read(0), bytes) else {}
        data = _SeekableFile(data, start)
    given = {str(name).lower() for name in request.headers or {}}
    missing = {name: value for name, value in described.items() if name.lower() not in given}
    return replace(request, data=data, json=None, headers={**missing, **(request.headers or {})})


def _json(value: object, serialize: Callable[[Any], str]) -> bytes:
    try:  # NaN is not JSON, and requests refuses it too.
        return (json.dumps(value, allow_nan=False) if serialize is json.dumps else serialize(value)).encode()
    except (TypeError, ValueError) as error:
        raise ConfigError(f"json cannot be encoded: {error}.", config_key="json") from None


def outgoing(data: Any) -> Any:
    """A file is sent through a reader of our own, since aiohttp's would close it."""
    if isinstance(data, _SeekableFile):
        return _pieces(data.reader())
    return _pieces(data.read) if hasattr(data, "read") and not isinstance(data, AsyncIterable) else data


class _SeekableFile:
    """Each sending keeps its own place, since a thread may still be reading for the one before."""

    def __init__(self, file: Any, start: int) -> None:
        self._file, self._start = file, start
        self._lock = threading.Lock()

    def reader(self) -> Callable[[int], Any]:
        place = self._start

        def read(size: int) -> Any:
            nonlocal place
            with self._lock:
                self._file.seek(place)
                piece, place = self._file.read(size), self._file.tell()
            return piece

        return read


async def _pieces(read: Callable[[int], Any]) -> AsyncIterator[bytes]:
    while piece := await asyncio.to_thread(read, body.CHUNK):
        yield piece.encode() if isinstance(piece, str) else piece


def decompresses(exchange: Exchange, session: aiohttp.ClientSession) -> bool:
    return bool(exchange.options.get("auto_decompress", session.auto_decompress))


async def load(
    response: aiohttp.ClientResponse,
    exchange: Exchange,
    session: aiohttp.ClientSession,
    max_bytes: int | None,
) -> bytes:
    """Read the body, and leave it readable through ``read``, ``json``, ``text`` and ``content``."""
    pieces, size = [], 0
    async for piece in response.content.iter_any():
        body.check_size(size := size + len(piece), max_bytes)
        pieces.append(piece)
    whole, encoding = b"".join(pieces), response.headers.get("Content-Encoding")
    if whole and encoding and decompresses(exchange, session) and not exchange.options.get("stream"):
        whole = await asyncio.to_thread(body.decompress, whole, encoding, max_bytes)
    response._body = whole
    response.content = aiohttp.StreamReader(_NoSocket(), body.CHUNK, loop=asyncio.get_running_loop())  # type: ignore[arg-type]
    response.content.feed_data(whole)
    response.content.feed_eof()
    return whole


class _NoSocket:
    """What a ``StreamReader`` asks of its protocol, where there is no flow to control."""

    _reading_paused = False

    def pause_reading(self) -> None: ...

    def resume_reading(self, **_: object) -> None: ...
