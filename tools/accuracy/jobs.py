"""Runs a camera's whole job on frames, as its worker would."""

from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from streamsr.config.camera import CameraConfig
from streamsr.core.frame import Frame
from streamsr.events import Event
from streamsr.video.decode import Video
from streamsr.video.source import locate
from streamsr.worker.analyzer import Analyzer
from streamsr.worker.job import Job


def frames_of(clip: Path, numbers: range = range(1 << 62)) -> Iterator[Frame]:
    with Video(locate(str(clip))) as video:
        yield from islice(video, numbers.start, numbers.stop)


def analyzed(frames: Iterable[Frame], camera: CameraConfig, second_reader: Path | None = None) -> list[Event]:
    analyzer = Analyzer(Job(camera, second_reader=second_reader))
    return [*(event for frame in frames for event in analyzer.process(frame).events), *analyzer.finish().events]
