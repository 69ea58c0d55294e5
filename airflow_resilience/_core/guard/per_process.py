"""A database handle that threads take turns with and a forked child never touches."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic, Protocol, TypeVar


class _Closable(Protocol):
    def close(self) -> None: ...


_H = TypeVar("_H", bound=_Closable)

# Closing a handle that came through fork would end the parent's session or drop SQLite's file locks.
_inherited: list[object] = []


class PerProcess(Generic[_H]):
    def __init__(self, open_handle: Callable[[], _H]) -> None:
        self._open = open_handle
        self._pid = os.getpid()
        self._lock = threading.Lock()
        self._handle: _H | None = None

    @property
    def is_open(self) -> bool:
        return self._handle is not None and self._pid == os.getpid()

    @contextmanager
    def use(self) -> Iterator[_H]:
        """Lend the handle. After any error it is closed, and the next use opens another."""
        if self._pid != os.getpid():
            _inherited.append(self._handle)
            self._lock, self._handle, self._pid = threading.Lock(), None, os.getpid()
        with self._lock:
            if self._handle is None:
                self._handle = self._open()
            try:
                yield self._handle
            except BaseException:
                handle, self._handle = self._handle, None
                handle.close()
                raise
