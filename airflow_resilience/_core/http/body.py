"""A response's body: whole, decompressed and within its limit, or a fault."""

from __future__ import annotations

import io
from collections.abc import Iterable, Iterator
from http.client import IncompleteRead

import requests
import urllib3
from urllib3.exceptions import DecodeError

from airflow_resilience._core.http.faults import Fault, Kind

CHUNK = 64 * 1024
LARGEST_ERROR = 1024 * 1024
_GZIP_TRAILING_GARBAGE = 2
_ZLIB_DECODERS = ("GzipDecoder", "DeflateDecoder")


def chunks(response: requests.Response, max_bytes: int | None = None) -> Iterator[bytes]:
    """For use inside an attempt, which turns what this raises into a retry or an error."""
    try:
        yield from _limited(response.iter_content(CHUNK), max_bytes)
    except requests.exceptions.ContentDecodingError as error:
        raise _undecodable(type(error)) from None
    if _is_unfinished(response.raw):
        raise requests.exceptions.ChunkedEncodingError(IncompleteRead(b""))


def load(response: requests.Response, max_bytes: int | None) -> None:
    """Read the body into ``response.content``."""
    response._content = b"".join(chunks(response, max_bytes))


def decompress(data: bytes, encoding: str, max_bytes: int | None) -> bytes:
    """For aiohttp, whose own decoder takes half a gzip stream for a whole one."""
    raw = urllib3.HTTPResponse(io.BytesIO(data), {"Content-Encoding": encoding}, preload_content=False)
    try:
        whole = b"".join(_limited(raw.stream(CHUNK, decode_content=True), max_bytes))
    except DecodeError:
        raise _undecodable() from None
    if _is_unfinished(raw):
        raise Fault(Kind.TRANSIENT, "The compressed body was cut short", arrived=True)
    return whole


def check_size(size: int, max_bytes: int | None) -> None:
    if max_bytes is not None and size > max_bytes:
        what = f"The response is larger than the limit of {max_bytes:,} bytes"
        raise Fault(Kind.GARBLED, what, advice="Ask for less at a time, or raise the limit.")


def _limited(pieces: Iterable[bytes], max_bytes: int | None) -> Iterator[bytes]:
    size = 0
    for piece in pieces:
        size += len(piece)
        check_size(size, max_bytes)
        yield piece


def _undecodable(*stock: type[Exception]) -> Fault:
    return Fault(Kind.GARBLED, "The response is not in the Content-Encoding that it names", stock=stock)


def _is_unfinished(raw: object) -> bool:
    """A body that ends with its connection has no other sign of a cut, and urllib3 does not look."""
    decoder = getattr(raw, "_decoder", None)
    if (
        not isinstance(raw, urllib3.HTTPResponse)
        or type(decoder).__name__ not in _ZLIB_DECODERS
        or not raw.tell()
    ):
        return False
    finished = getattr(getattr(decoder, "_obj", None), "eof", True)
    return not finished and getattr(decoder, "_state", None) != _GZIP_TRAILING_GARBAGE
