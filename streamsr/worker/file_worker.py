"""The process in which `streamsr read` reads one file."""

import ctypes
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING, NamedTuple

from streamsr.config.camera import CameraConfig
from streamsr.config.settings import Config
from streamsr.core.frame import Frame
from streamsr.errors import InputError
from streamsr.video.decode import Video
from streamsr.video.source import locate

if TYPE_CHECKING:
    from streamsr.inference.ppocr import PPOCR

PROGRESS_FRAMES = 25


class Progress(NamedTuple):
    label: str
    reached_s: float
    duration_s: float | None


class Done(NamedTuple):
    damage: str | None


def _end_with_parent() -> None:
    """Even while waiting for a source that sends nothing."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


@dataclass(frozen=True, slots=True)
class FileJob:
    config: Config
    second_reader: "PPOCR | None"
    interrupted: ctypes.c_bool
    """In memory that the command shares with its workers."""

    def run(self, camera: CameraConfig, pipe: Connection, unused: list[Connection]) -> None:
        """Sends Progress and events, and last of all Done or an InputError."""
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        threading.Thread(target=_end_with_parent, daemon=True).start()
        for other in unused:
            other.close()
        with closing(pipe), suppress(BrokenPipeError):  # Nobody is left to tell.
            try:
                with Video(locate(camera)) as video:
                    self._read(video, pipe)
                    pipe.send(Done(None if self.interrupted.value else video.damage()))
            except InputError as error:
                pipe.send(error)

    def _read(self, video: Video, pipe: Connection) -> None:
        from streamsr.pipeline import Pipeline  # Slow to import, and a bad file needs none of it.

        def frames() -> Iterator[Frame]:
            for count, frame in enumerate(video):
                if count % PROGRESS_FRAMES == 0:
                    pipe.send(Progress(video.source.label, frame.pts_s, video.duration_s))
                yield frame
                if self.interrupted.value:
                    return

        pipeline = Pipeline(self.config.min_confidence, self.second_reader, methods=self.config.methods)
        for event in pipeline.run(frames()):
            pipe.send(event)
