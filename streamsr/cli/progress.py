"""A bar on stderr, if that is a terminal."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from streamsr.core.redact import printable

REDRAW_S = 0.1


@contextmanager
def progress(name: str, hidden: bool) -> Iterator[Callable[[float, float | None], None]]:
    """Gives a function to call with the time reached and the duration. It has no thread, so a fork is safe."""
    console = Console(stderr=True)
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn())
    hidden = hidden or not console.is_terminal
    bar = Progress(*columns, console=console, transient=True, redirect_stdout=False, disable=hidden, auto_refresh=False)
    task, drawn_s = bar.add_task(printable(name), total=None), 0.0

    def reached(pts_s: float, duration_s: float | None) -> None:
        nonlocal drawn_s
        if time.monotonic() - drawn_s >= REDRAW_S:
            bar.update(task, completed=pts_s, total=duration_s, refresh=True)
            drawn_s = time.monotonic()

    with bar:
        yield reached
