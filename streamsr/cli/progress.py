"""A bar on stderr, if that is a terminal."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from streamsr.core.redact import printable

REDRAW_S = 0.1


class ProgressBar:
    """This shows the share that is done, and the time left. It has no thread, so a fork is safe."""

    def __init__(self, hidden: bool) -> None:
        console, text = Console(stderr=True), TextColumn("{task.description}", markup=False)
        self._hidden = hidden or not console.is_terminal
        self._bar = Progress(
            *(text, BarColumn(), TaskProgressColumn(), TimeRemainingColumn()),
            console=console,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
            disable=self._hidden,
            auto_refresh=False,
        )
        self._task, self._drawn_s = self._bar.add_task("", total=None), 0.0

    def show(self, name: str, done: float, total: float | None) -> None:
        if not self._hidden and time.monotonic() - self._drawn_s >= REDRAW_S:
            self._bar.update(self._task, description=printable(name), completed=done, total=total, refresh=True)
            self._drawn_s = time.monotonic()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Takes the bar off the terminal while something else is printed there."""
        self.__exit__()
        yield
        self.__enter__()

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._hidden:
            self._bar.stop()
