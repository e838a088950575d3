"""`streamsr read`"""

import itertools
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime

from streamsr import hub
from streamsr.cli.output import complain, show
from streamsr.cli.progress import progress
from streamsr.cli.table import SightingTable
from streamsr.config import CameraConfig, Config, with_flags
from streamsr.errors import SourceError
from streamsr.events import TextEvent, envelop
from streamsr.video.decode import Video
from streamsr.video.frame import Frame
from streamsr.video.source import locate

INTERRUPTED = 130


def read_files(files: Sequence[str], as_json: bool, **flags: object) -> int:
    """Returns the exit status. A bad file gets its line, and the rest are still read."""
    config = with_flags(Config(), files, **flags)
    reader = _FileReader(config, as_json)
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
    def __init__(self, config: Config, as_json: bool) -> None:
        self.interrupted = False
        self._config = config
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
                with progress(name, video.duration_s, hidden=self._as_json and sys.stdout.isatty()) as reached:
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

        def frames() -> Iterator[Frame]:
            for frame in video:
                yield frame
                reached(frame.pts_s)
                if self.interrupted:
                    return

        return Pipeline(self._config.min_confidence, self._second_reader, methods=self._config.methods).run(frames())
