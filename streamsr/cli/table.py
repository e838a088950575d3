"""A file's sightings as a table for people."""

from rich import box
from rich.console import Console
from rich.table import Column, Table

from streamsr.core.redact import printable
from streamsr.events import TextEvent

PAGE_ROWS = 2000
"""A long file's table is printed in parts, so that it is never all in memory."""


class SightingTable:
    """This collects a file's sightings, and prints a row for each."""

    def __init__(self, title: str) -> None:
        self._title = printable(title)
        self._open: dict[str, TextEvent] = {}
        self._rows: list[tuple[TextEvent, TextEvent]] = []
        self._printed = False

    def add(self, event: TextEvent) -> None:
        first = self._open.setdefault(event.id, event)
        if event.type == "text.end":
            del self._open[event.id]
            self._rows.append((first, event))
            if len(self._rows) >= PAGE_ROWS:
                self.print()

    def print(self) -> None:
        """Prints the sightings that have ended since the last call."""
        console = Console(markup=False, emoji=False, highlight=False)  # A sign may say anything.
        if not console.is_terminal:
            console.width = 1000  # A line of text stays on one line, for grep.
        if self._rows or not self._printed:
            console.print(self._title if self._rows else f"{self._title}: no text read", style="bold", soft_wrap=True)
        if self._rows:
            numbers = (Column(name, justify="right") for name in ("Confidence", "Height px", "Frames", "x, y"))
            table = Table("Time", Column("Text", overflow="fold"), *numbers, box=box.SIMPLE_HEAD, show_edge=False)
            for first, last in sorted(self._rows, key=lambda row: (row[0].pts, row[0].polygon[0][::-1])):
                minutes, seconds = divmod(round(first.pts, 1), 60)
                table.add_row(
                    f"{minutes:.0f}:{seconds:04.1f}",
                    printable(last.text),
                    f"{last.confidence:.2f}",
                    f"{last.height_px:.1f}",
                    str(last.frames),
                    "{:.0f}, {:.0f}".format(*first.polygon[0]),
                )
            console.print(table)
        self._rows.clear()
        self._printed = True
