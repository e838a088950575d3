"""Frames in, events out. It is synchronous, and takes its time from the frames."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Protocol

import cv2

from streamsr.config import defaults
from streamsr.config.methods import DEFAULT_METHODS, Methods
from streamsr.core.frame import Frame
from streamsr.core.geometry import Box, resizing
from streamsr.core.stats import Shed, Stats
from streamsr.core.zones import EVERYWHERE, Area, Zones
from streamsr.detect.net import SCRIPTS_MODEL, Detection, DetectorNet
from streamsr.detect.scheduler import SearchScheduler
from streamsr.errors import SourceError
from streamsr.events import TextEvent
from streamsr.inference.ppocr import PPOCR
from streamsr.recognize.formats import Formats
from streamsr.reconstruct.estimator import Estimator
from streamsr.sightings.builtin import builtin_reader
from streamsr.sightings.examine import Reader, Shared
from streamsr.sightings.line import Line
from streamsr.sightings.lines import Lines
from streamsr.sightings.overlay import Overlay
from streamsr.sightings.sightings import OnReading, Sightings

SEEK_S = 0.5
"""A hidden sign is looked for this often."""
REVIEW_S = 0.25
"""While every line sleeps, the sightings are reviewed this often."""


class Detector(Protocol):
    """For frames of one size. It is shown each, and chooses which to look at."""

    def detect(self, frame: Frame, again: Iterable[Box], shed: Shed) -> list[Detection]:
        """`again` are places that are worth another look soon."""


def estimator_for(methods: Methods) -> Estimator:
    if (methods.registration, methods.estimator, methods.binarize) == ("incremental", "default", False):
        return Estimator()
    from streamsr.baselines.estimators import ChosenEstimator

    return ChosenEstimator(methods)


def _detectors(methods: Methods, shared: Shared, thorough: bool) -> Callable[[Frame, Area], Detector]:
    """What makes a detector for frames like a first one. The default imports nothing of the other methods."""
    if methods.detector == "net":
        return partial(SearchScheduler, shared.locator, shared.stats, thorough=thorough)
    from streamsr.baselines.mser import Classifier, MserDetector

    classifier = Classifier()
    return lambda _, area: MserDetector(classifier, area)


def _reader(methods: Methods, second_reader: PPOCR | None) -> Reader:
    if not methods.tesseract_language:
        return builtin_reader(second_reader)
    from streamsr.baselines.tesseract_reader import tesseract_reader

    return tesseract_reader(methods.tesseract_language)


class Pipeline:
    """Reads one source.

    `camera_clock` publishes the date and time that the camera prints on its picture, too. `patterns` are regular
    expressions for the lines that are expected. `on_reading` is for making pictures of the lines. If it is
    `thorough`, the first frame is searched whole, and a line goes on fusing after it has been read.
    """

    def __init__(
        self,
        min_confidence: float = defaults.MIN_CONFIDENCE,
        second_reader: PPOCR | None = None,
        camera_clock: bool = False,
        patterns: Sequence[str] = (),
        methods: Methods = DEFAULT_METHODS,
        on_reading: OnReading | None = None,
        zones: Zones = EVERYWHERE,
        thorough: bool = False,
    ) -> None:
        cv2.setNumThreads(1)
        self.stats, self.min_confidence = Stats(), min_confidence
        net = DetectorNet() if methods.tesseract_language in (None, "eng") else DetectorNet(SCRIPTS_MODEL)
        shared = Shared(net, estimator_for(methods), Formats(patterns), self.stats)
        self._new_detector = _detectors(methods, shared, thorough)
        self._new_lines = partial(Lines, _reader(methods, second_reader), shared, thorough)
        self._sightings = Sightings(min_confidence, on_reading)
        self._zones, self._shape = zones, (1, 1)
        self.area = Area(zones, self._shape)
        self.lines = self._new_lines(self.area)
        self._detector: Detector | None = None
        self._overlay: Overlay | None = None
        self._camera_clock = camera_clock
        self._now_s = self._reviewed_s = self._sought_s = 0.0

    def process(self, frame: Frame, shed: Shed = Shed.NOTHING) -> list[TextEvent]:
        """Frames may be skipped, and may change size."""
        if self._detector is None or frame.luma.shape != self._shape:
            (rows, columns), (old_rows, old_columns) = frame.luma.shape, self._shape
            self._sightings.resize(resizing(columns / old_columns, rows / old_rows))
            self.area, self._shape = Area(self._zones, frame.luma.shape), frame.luma.shape
            self._detector = self._new_detector(frame, self.area)
            self._overlay = None if self._camera_clock else Overlay(frame.luma.shape[0])
            self.lines = self._new_lines(self.area)
        stats, lines = self.stats, self.lines
        interval_s, self._now_s = frame.pts_s - self._now_s, frame.pts_s
        stats.start()
        busy = lines.follow(frame)
        stats.lap("track")
        lines.look(frame.pts_s, shed)
        stats.start()
        again = lines.take_wanted(frame.pts_s)
        if frame.pts_s - self._sought_s >= SEEK_S:
            again, self._sought_s = again + self._sightings.hidden(), frame.pts_s
        detections = self._detector.detect(frame, again, shed)
        lines.admit(detections, frame)
        stats.lap("detect")
        stats.detections, stats.tracks = stats.detections + len(detections), len(lines)
        if not busy and frame.pts_s - self._reviewed_s < REVIEW_S:
            return []
        self._reviewed_s = frame.pts_s
        return self._sightings.update(self._in_scene(), frame.pts_s, interval_s)

    def finish(self) -> list[TextEvent]:
        """Read what is still unread, and end every sighting. The next frame starts afresh."""
        self.stats.start()
        self.lines.finish(self._now_s)
        events = self._sightings.update(self._in_scene(), self._now_s, 0.0, last=True)
        self._detector, self.lines, self.stats.tracks = None, self._new_lines(self.area), 0
        return events

    def run(self, frames: Iterable[Frame]) -> Iterator[TextEvent]:
        """All the events of a source that ends. If it breaks off, its sightings are ended first."""
        try:
            for frame in frames:
                yield from self.process(frame)
        except SourceError:
            yield from self.finish()
            raise
        yield from self.finish()

    def sighted(self) -> dict[str, Line]:
        """The lines that show the open sightings, by the sightings' ids."""
        return self._sightings.shown()

    def _in_scene(self) -> list[Line]:
        return self._overlay.without_clock(list(self.lines)) if self._overlay else list(self.lines)
