"""`streamsr read`"""

import itertools
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from streamsr import hub
from streamsr.cli.output import complain, show
from streamsr.cli.table import SightingTable
from streamsr.config import CameraConfig, Config, with_flags
from streamsr.errors import SourceError
from streamsr.events import TextEvent, envelop
from streamsr.safe import printable
from streamsr.video.decode import Video
from streamsr.video.source import locate

INTERRUPTED = 130


def read_files(files: Sequence[str], as_json: bool, min_confidence: float | None) -> int:
    """Returns the exit status. A bad file gets its line, and the rest are still read."""
    config = with_flags(Config(), files, min_confidence=min_confidence)
    reader = _FileReader(config.min_confidence, as_json)
    signal.signal(signal.SIGINT, reader.interrupt)
    status = 0
    for name, camera in config.cameras.items():
        try:
            reader.read(name, camera)
        except SourceError as error:
            complain(str(error))
            status = 1
        if reader.interrupted:
            return INTERRUPTED
    return status


class _FileReader:
    def __init__(self, min_confidence: float, as_json: bool) -> None:
        self.interrupted = False
        self._min_confidence = min_confidence
        self._as_json = as_json
        self._seqs = itertools.count(1)
        path = hub.find()
        self._second_reader = hub.load(path) if path else None

    def interrupt(self, *_: object) -> None:
        """Ctrl-C stops after this frame, and shows what was read. A second one stops at once."""
        self.interrupted = True
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    def read(self, name: str, camera: CameraConfig) -> None:
        source = locate(camera)
        table = SightingTable(source.label)
        with Video(source) as video:
            try:
                # A bar would tear the lines of JSON, if both went to the terminal.
                with _progress(name, video.duration_s, hidden=self._as_json and sys.stdout.isatty()) as reached:
                    for event in self._events(video, reached):
                        if self._as_json:
                            show(envelop(event, name, datetime.now(UTC), next(self._seqs)), as_json=True)
                        else:
                            table.add(event)
            finally:
                if not self._as_json and video.pictures:
                    table.print()
            if not self.interrupted and (damage := video.damage()):
                complain(f"{source.label}: {damage}")

    def _events(self, video: Video, reached: Callable[[float], None]) -> Iterator[TextEvent]:
        from streamsr.pipeline import Pipeline  # Slow to import, and a bad file needs none of it.

        pipeline = Pipeline(self._min_confidence, self._second_reader)
        try:
            for frame in video:
                yield from pipeline.process(frame)
                reached(frame.pts_s)
                if self.interrupted:
                    break
        except SourceError:
            yield from pipeline.finish()
            raise
        yield from pipeline.finish()


@contextmanager
def _progress(name: str, duration_s: float | None, hidden: bool) -> Iterator[Callable[[float], None]]:
    console = Console(stderr=True)
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn())
    hidden = hidden or not console.is_terminal
    with Progress(*columns, console=console, transient=True, redirect_stdout=False, disable=hidden) as bar:
        task = bar.add_task(printable(name), total=duration_s)
        yield lambda pts_s: bar.update(task, completed=pts_s)
