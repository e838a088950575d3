"""Frames in, events out. It is synchronous, and takes its time from the frames."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Protocol

from streamsr.config import defaults
from streamsr.config.methods import DEFAULT_METHODS, Methods
from streamsr.core.frame import Frame
from streamsr.core.geometry import Box, resizing
from streamsr.core.stats import Shed, Stats
from streamsr.core.zones import EVERYWHERE, Area, Zones
from streamsr.detect.net import LEGIBLE_MODEL, SCRIPTS_MODEL, Detection, DetectorNet
from streamsr.detect.scheduler import SearchScheduler
from streamsr.detect.second import SecondDetector
from streamsr.errors import SourceError
from streamsr.events import TextEvent
from streamsr.inference.ppocr import PPOCR
from streamsr.recognize.builtin import builtin_recognizer
from streamsr.recognize.formats import Formats
from streamsr.recognize.reader import Recognizer, Shared
from streamsr.reconstruct.estimator import Estimator
from streamsr.sightings.clock import CameraClock
from streamsr.sightings.line import Line
from streamsr.sightings.lines import Lines
from streamsr.sightings.sightings import OnReading, Sightings
from streamsr.sightings.view_memory import ViewMemory

SEEK_S = 0.5
"""A hidden sign is sought this often."""
REVIEW_S = 0.25
"""While every line is idle, the sightings are reviewed this often."""
RECENT_S, RECENT_FRAMES, RECENT_PIXELS = 0.8, 26, 14e6
"""The last frames are kept, up to these bounds, to tell when a text really came and went. The decoder never frees
the most buffers that it has lent, so a burst of frames must not raise their number."""


class Detector(Protocol):
    """A detector is shown each frame of one size, and chooses which parts of which to search."""

    def detect(self, frame: Frame, again: Iterable[Box], shed: Shed) -> list[Detection]:
        """`again` are places that are worth another search soon."""

    def note_text(self, box: Box) -> None:
        """A new line has been read here, so more text is likely."""


def estimator_for(methods: Methods) -> Estimator:
    if (methods.registration, methods.estimator, methods.binarize) == ("incremental", "default", False):
        return Estimator()
    from streamsr.baselines.estimators import ChosenEstimator

    return ChosenEstimator(methods)


def _mser_detectors() -> Callable[[Area], Detector]:
    from streamsr.baselines.mser import Classifier, MserDetector

    return partial(MserDetector, Classifier())


def _recognizer(methods: Methods, second_reader: PPOCR | None) -> Recognizer:
    if not methods.tesseract_language:
        return builtin_recognizer(second_reader)
    from streamsr.baselines.tesseract_reader import tesseract_recognizer

    return tesseract_recognizer(methods.tesseract_language)


class Pipeline:
    """A pipeline reads one source.

    `camera_clock` publishes the date and time that the camera prints on its picture, too. `patterns` are regular
    expressions for the lines that are expected, and `plates` the countries whose plates are.
    `on_reading` is for making pictures of the lines. If it is
    `thorough`, the first frame is searched whole, and a line goes on fusing after it has been read. Pipelines that read
    one recording after another, with the same settings, may share a `memory`.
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
        plates: Sequence[str] = (),
        memory: ViewMemory | None = None,
    ) -> None:
        self.stats, self.min_confidence = Stats(), min_confidence
        latin = methods.tesseract_language in (None, "eng")
        nets = (DetectorNet(), DetectorNet(LEGIBLE_MODEL)) if latin else (DetectorNet(SCRIPTS_MODEL),) * 2
        self._shared = Shared(*nets, estimator_for(methods), Formats(patterns, plates), self.stats)
        self._recognizer = _recognizer(methods, second_reader)
        self._mser = _mser_detectors() if methods.detector == "mser" else None
        seconded = second_reader and not (self._mser or methods.tesseract_language)
        self._second_net = second_reader.detector if second_reader and seconded else None
        self._zones, self._camera_clock, self._thorough, self._memory = zones, camera_clock, thorough, memory
        self.sightings = Sightings(min_confidence, on_reading)
        self._shape: tuple[int, ...] = (1, 1)
        self.area = Area(zones, self._shape)
        self.lines = Lines(self._recognizer, self._shared, self.area)
        self._detector: Detector | None = None
        self._clock: CameraClock | None = None
        self._recent: deque[Frame] = deque(maxlen=RECENT_FRAMES)
        self._reviewed_s = self._sought_s = 0.0
        self.clock_lines: set[Line] = set()
        """These lines were last taken for the camera's clock, and held back."""

    @property
    def recent(self) -> Sequence[Frame]:
        """These are the last frames, oldest first."""
        return self._recent

    def process(self, frame: Frame, shed: Shed = Shed.NOTHING) -> list[TextEvent]:
        """Frames may be skipped, and may change size."""
        detector = self._detector if self._detector and frame.luma.shape == self._shape else self._begin(frame)
        stats, lines, recent, now_s = self.stats, self.lines, self._recent, frame.pts_s
        interval_s = now_s - recent[-1].pts_s if recent else 0.0
        recent.append(frame)
        while len(recent) > 2 and (recent[1].pts_s < now_s - RECENT_S or len(recent) * frame.luma.size > RECENT_PIXELS):
            recent.popleft()
        stats.start()
        lines.update(recent)
        stats.lap("track")
        again = lines.take_wanted(now_s)
        if now_s - self._sought_s >= SEEK_S:
            again, self._sought_s = again + self.sightings.hidden(), now_s
        detections = detector.detect(frame, again, shed)
        lines.admit(detections, recent)
        stats.lap("detect")
        lines.read(recent, shed)
        for box in lines.just_read:
            detector.note_text(box)
        stats.detections, stats.tracks = stats.detections + len(detections), len(lines)
        if not lines.has_news and now_s - self._reviewed_s < REVIEW_S:
            return []
        self._reviewed_s = now_s
        return self.sightings.update(self._in_scene(now_s), frame, interval_s)

    def skip(self, frame: Frame) -> None:
        """Takes only the frame's size, for a source that is not searched for text."""
        if frame.luma.shape != self._shape:
            self.area, self._shape = Area(self._zones, frame.luma.shape), frame.luma.shape

    def finish(self) -> list[TextEvent]:
        """Reads what is still unread, and ends every sighting. The next frame starts afresh."""
        if not self._recent:
            return []
        frame = self._recent[-1]
        self.stats.start()
        self.lines.finish(self._recent)
        if self._memory:
            self._memory.end(frame, self.lines)
        events = self.sightings.update(self._in_scene(frame.pts_s, last=True), frame, 0.0, last=True)
        self._detector, self.stats.tracks = None, 0
        self.lines = Lines(self._recognizer, self._shared, self.area)
        self._recent.clear()
        return events

    def run(self, frames: Iterable[Frame]) -> Iterator[TextEvent]:
        """Yields all the events of a source that ends. If it breaks off, its sightings are ended first."""
        try:
            for frame in frames:
                yield from self.process(frame)
        except SourceError:
            yield from self.finish()
            raise
        yield from self.finish()

    def _begin(self, frame: Frame) -> Detector:
        """Starts afresh for frames like this one. The open sightings stay, and new lines may carry them on."""
        shape, shared = frame.luma.shape, self._shared
        for line in self.lines:
            line.end()
        self.sightings.resize(resizing(shape[1] / self._shape[1], shape[0] / self._shape[0]))
        self.area, self._shape = Area(self._zones, shape), shape
        self._recent.clear()
        self._clock = None if self._camera_clock else CameraClock(shape[0])
        second = SecondDetector(self._second_net, self.stats, self.area, frame) if self._second_net else None
        self.lines = Lines(self._recognizer, shared, self.area, second.along if second else None, self._thorough)
        if self._mser:
            self._detector = self._mser(self.area)
        else:
            nets = shared.locator, shared.legible_locator
            self._detector = SearchScheduler(nets, self.stats, frame, self.area, second, self._thorough)
            if self._memory:
                self._memory.begin(frame, self.lines, self._detector, second)
                self._detector = self._memory
        return self._detector

    def _in_scene(self, now_s: float, last: bool = False) -> list[Line]:
        in_scene = self._clock.without_clock(list(self.lines), now_s, last) if self._clock else list(self.lines)
        self.clock_lines = set(self.lines).difference(in_scene)
        return in_scene
