"""A file's sightings as a table for people."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from datetime import datetime

from rich import box
from rich.console import Console
from rich.table import Column, Table

from streamsr.cli.output import detail
from streamsr.core.redact import printable
from streamsr.events import Message

PAGE_ROWS = 2000
"""A long file's table is printed in parts, so that it is never all in memory."""


class SightingTable:
    """This collects a file's events. It prints a row for each sighting, and below those a line for each other event."""

    def __init__(self, title: str, without_bar: Callable[[], AbstractContextManager[None]] = nullcontext) -> None:
        self._title, self._without_bar = printable(title), without_bar
        self._open: dict[str, Message] = {}
        self._rows: list[tuple[Message, Message]] = []
        self._others: list[Message] = []
        self._printed = False

    def add(self, message: Message) -> None:
        if message["type"] == "text.end":
            self._rows.append((self._open.pop(message["id"], message), message))
        elif message["type"].startswith("text."):
            self._open.setdefault(message["id"], message)
        else:
            self._others.append(message)
        if len(self._rows) + len(self._others) >= PAGE_ROWS:
            self.print()

    def print(self, even_if_empty: bool = False) -> None:
        """Prints what has ended since the last call."""
        empty = not (self._rows or self._others)
        if empty and (self._printed or not even_if_empty):
            return
        console = Console(markup=False, emoji=False, highlight=False)  # A sign may say anything.
        if not console.is_terminal:
            console.width = 1000  # A line of text stays on one line, for grep.
        with self._without_bar():
            console.print(f"{self._title}: no text read" if empty else self._title, style="bold", soft_wrap=True)
            if self._rows:
                console.print(self._table())
            for other in self._others:
                line = "  ".join([*_when(other), other["type"], printable(detail(other))])
                console.print(f" {line}", soft_wrap=True)
        self._rows, self._others, self._printed = [], [], True

    def _table(self) -> Table:
        times = ["Time", "Recorded"] if self._rows[0][0].get("recorded") else ["Time"]
        numbers = (Column(name, justify="right") for name in ("Confidence", "Height px", "Frames", "x, y"))
        table = Table(*times, Column("Text", overflow="fold"), *numbers, box=box.SIMPLE_HEAD, show_edge=False)
        for first, last in sorted(self._rows, key=lambda row: (row[0]["pts"], row[0]["polygon"][0][::-1])):
            table.add_row(
                *_when(first),
                printable(last["text"]),
                f"{last['confidence']:.2f}",
                f"{last['height_px']:.1f}",
                str(last["frames"]),
                "{:.0f}, {:.0f}".format(*first["polygon"][0]),
            )
        return table


def _when(message: Message) -> list[str]:
    """Returns its place in the file, and its local time of filming, as far as they are known."""
    cells = []
    if (pts_s := message.get("pts", message.get("last_seen"))) is not None:
        minutes, seconds = divmod(round(pts_s, 1), 60)
        cells.append(f"{minutes:.0f}:{seconds:04.1f}")
    if recorded := message.get("recorded"):
        cells.append(f"{datetime.fromisoformat(recorded).astimezone():%Y-%m-%d %H:%M:%S}")
    return cells
