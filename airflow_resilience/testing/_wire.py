"""HTTP/1.1 written by hand, since a library would refuse to break it."""

from __future__ import annotations

import asyncio
import socket
import struct
import time
from http.client import responses
from urllib.parse import parse_qsl, unquote

from requests.structures import CaseInsensitiveDict

from airflow_resilience.testing._script import Action, Hang, Raw, Reply, Request, Reset


async def read_request(reader: asyncio.StreamReader, connection: int) -> Request:
    first, *lines = (await reader.readuntil(b"\r\n\r\n"))[:-4].decode("latin-1").split("\r\n")
    method, target, _version = first.split(" ")
    headers: CaseInsensitiveDict[str] = CaseInsensitiveDict()
    for name, _, value in (line.partition(":") for line in lines):
        headers[name] = f"{headers[name]}, {value.strip()}" if name in headers else value.strip()
    if headers.get("Transfer-Encoding", "").lower() == "chunked":
        body = await _read_chunks(reader)
    else:
        body = await reader.readexactly(int(headers.get("Content-Length", 0)))
    path, _, query = target.partition("?")
    parameters = dict(parse_qsl(query, keep_blank_values=True))
    return Request(method, target, unquote(path), parameters, headers, body, time.time(), connection)


async def perform(
    action: Action, request: Request, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> bool:
    """Return whether the connection can carry another request."""
    match action:
        case Reply():
            return await _reply(action, request, writer)
        case Raw(data):
            await _write(writer, data)
        case Hang():
            await reader.read()
        case Reset():
            reset(writer)
    return False


def reset(writer: asyncio.StreamWriter) -> None:
    if not writer.transport.is_closing():
        no_linger = struct.pack("ii", 1, 0)
        writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, no_linger)
    writer.transport.abort()


async def _read_chunks(reader: asyncio.StreamReader) -> bytes:
    chunks = []
    while size := int((await reader.readuntil(b"\r\n")).split(b";")[0], 16):
        chunks.append((await reader.readexactly(size + 2))[:-2])
    await reader.readuntil(b"\r\n")
    return b"".join(chunks)


async def _reply(reply: Reply, request: Request, writer: asyncio.StreamWriter) -> bool:
    head, body = _encode(reply, request)
    if reply.delay:
        await asyncio.sleep(reply.delay)
    if reply.drip or reply.drip_headers:
        await _write(writer, head, reply.drip_headers)
        await _write(writer, body, reply.drip)
    else:
        await _write(writer, head + body)
    closes = b"\r\nconnection: close\r\n" in head.lower() or request.headers.get("Connection") == "close"
    return reply.cut is None and not closes


def _encode(reply: Reply, request: Request) -> tuple[bytes, bytes]:
    headers, whole = reply._content()
    body = whole[: reply.cut]
    if reply.chunked:
        headers["Transfer-Encoding"] = "chunked"
        body = b"%x\r\n%b\r\n" % (len(body), body) if body else b""
        body += b"0\r\n\r\n" if reply.cut is None else b""
    elif reply.status not in (204, 304):
        headers.setdefault("Content-Length", str(len(whole)))
    lines = [f"HTTP/1.1 {reply.status} {responses.get(reply.status, 'Unknown')}"]
    lines += (f"{name}: {value}" for name, value in headers.items())
    bodiless = request.method == "HEAD" or reply.status in (204, 304)
    return "\r\n".join([*lines, "", ""]).encode("latin-1"), b"" if bodiless else body


async def _write(writer: asyncio.StreamWriter, data: bytes, pause: float = 0.0) -> None:
    for piece in (data[at : at + 1] for at in range(len(data))) if pause else (data,):
        writer.write(piece)
        await writer.drain()
        if pause:
            await asyncio.sleep(pause)
