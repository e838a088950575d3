"""Frames in, events out. It is synchronous, does no I/O once built, and takes its time from the frames."""

from collections.abc import Sequence

import cv2

from streamsr.detect.net import DetectorNet
from streamsr.detect.sweep import Sweep
from streamsr.events import TextEvent
from streamsr.geometry import resizing
from streamsr.recognize.formats import Formats
from streamsr.recognize.net import ReaderNet
from streamsr.recognize.ppocr import PPOCR
from streamsr.sight.examine import Nets, Stats
from streamsr.sight.line import Line
from streamsr.sight.lines import Lines
from streamsr.sight.overlay import Overlay
from streamsr.sight.sightings import Sightings
from streamsr.video.frame import Frame


class Pipeline:
    """Reads one source.

    `camera_clock` publishes the date and time that the camera prints on its picture, too. `patterns` are regular
    expressions for the lines that are expected.
    """

    def __init__(
        self,
        min_confidence: float = 0.9,
        second_reader: PPOCR | None = None,
        camera_clock: bool = False,
        patterns: Sequence[str] = (),
    ) -> None:
        cv2.setNumThreads(1)
        self.stats = Stats()
        self._nets = Nets(DetectorNet(), ReaderNet(), second_reader, Formats(patterns))
        self._sightings = Sightings(min_confidence)
        self.lines = Lines(self._nets, self.stats)
        self._sweep: Sweep | None = None
        self._overlay: Overlay | None = None
        self._camera_clock = camera_clock
        self._shape = (1, 1)
        self._now_s = 0.0

    def process(self, frame: Frame) -> list[TextEvent]:
        """Frames may be skipped, and may change size."""
        if self._sweep is None or frame.luma.shape != self._shape:
            (rows, columns), (old_rows, old_columns) = frame.luma.shape, self._shape
            self._sightings.resize(resizing(columns / old_columns, rows / old_rows))
            self._sweep, self._shape = Sweep(self._nets.detector, frame), frame.luma.shape
            self._overlay = None if self._camera_clock else Overlay(frame.luma.shape[0])
            self.lines = Lines(self._nets, self.stats)
        self._now_s = frame.pts_s
        self.lines.follow(frame)
        detections = self._sweep.detect(frame)
        self.lines.admit(detections, frame)
        self.stats.detections += len(detections)
        self.stats.tracks = len(self.lines)
        return self._sightings.update(self._in_scene(), frame.pts_s)

    def finish(self) -> list[TextEvent]:
        """Read what is still unread, and end every sighting. The next frame starts afresh."""
        self.lines.finish(self._now_s)
        events = self._sightings.update(self._in_scene(), self._now_s, last=True)
        self._sweep, self.lines, self.stats.tracks = None, Lines(self._nets, self.stats), 0
        return events

    def _in_scene(self) -> list[Line]:
        return self._overlay.without_clock(list(self.lines)) if self._overlay else list(self.lines)
