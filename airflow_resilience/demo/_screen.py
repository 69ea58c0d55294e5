"""The demo's output, for a terminal or a log."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.table import Table


class Screen:
    def __init__(self) -> None:
        self._console = Console(markup=False, emoji=False, highlight=False)

    def say(self, text: str = "", style: str | None = None) -> None:
        self._console.print(text, style=style, soft_wrap=True)

    @contextmanager
    def step(self, title: str) -> Iterator[Callable[[str], None]]:
        """Show a spinner, and yield a function that puts progress beside it."""
        started = time.monotonic()
        with self._console.status(title) as status:
            yield lambda progress: status.update(f"{title}: {progress}")
        self.say(f"{time.monotonic() - started:4.0f} s  {title}")

    def table(self, title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        rows = list(rows)
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for index, name in enumerate(header):
            is_number = bool(rows) and isinstance(rows[0][index], int)
            table.add_column(name, justify="right" if is_number else "left", overflow="fold")
        for row in rows:
            table.add_row(*(f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in row))
        self.say(f"\n{title}", "bold")
        self._console.print(table)
