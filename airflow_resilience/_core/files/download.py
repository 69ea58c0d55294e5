"""Reads a file that a guarded request has first saved whole, so that a retry repeats no row."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from airflow_resilience._core.feed import Destination
from airflow_resilience._core.files.options import Options
from airflow_resilience._core.files.reader import Items, read_file
from airflow_resilience._core.http import body
from airflow_resilience._core.http.request import Request
from airflow_resilience.errors import ParseError, StorageError, UpstreamError

if TYPE_CHECKING:
    from requests import Response

    from airflow_resilience._core.http.client import Client


def read_download(
    client: Client,
    endpoint: str,
    params: Mapping[str, Any] | None,
    headers: Mapping[str, str] | None,
    options: Options,
    destination: Destination | None,
) -> Items:
    name = endpoint.partition("?")[0] or "The download"
    request = Request("GET", endpoint, params=params, headers=headers, options={"stream": True})
    with tempfile.TemporaryDirectory(prefix="resilience-download-") as directory:
        path = Path(directory, "download")
        client.send(request, consume=partial(_save, name=name, path=path, limit=options.max_file_size))
        yield from read_file(name, partial(path.open, "rb"), options, destination)


def _save(response: Response, name: str, path: Path, limit: int) -> None:
    if response.status_code in (202, 206):
        problem = "is not ready" if response.status_code == 202 else "came in part only"
        raise UpstreamError(
            f"{name} {problem} (HTTP {response.status_code}).", http_status=response.status_code
        )
    with path.open("wb", buffering=0) as file:
        for chunk in body.chunks(response, max_bytes=None):
            if file.tell() + len(chunk) > limit:
                raise ParseError(f"{name} is larger than max_file_size ({limit} bytes).")
            try:
                while chunk:
                    chunk = chunk[file.write(chunk) :]
            except OSError as error:  # Left as it is, it would be held against the server.
                raise StorageError(
                    f"{name} could not be saved in {path.parent.parent}: {error.strerror}.", operation="write"
                ) from None
