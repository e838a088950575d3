"""All that a worker uses of the pipeline and its renderers. Importing this compiles kernels, and is slow."""

from collections import deque
from typing import NamedTuple

from streamsr.core.evidence import Evidence
from streamsr.core.frame import Frame
from streamsr.core.stats import Shed
from streamsr.core.view import View, ViewRequest
from streamsr.core.zones import Zones
from streamsr.events import TextEvent
from streamsr.pipeline import Pipeline
from streamsr.render.evidence import EvidenceCollector
from streamsr.render.live_view import LiveView
from streamsr.worker.job import Job, load_second_reader


class Analysis(NamedTuple):
    """This is what one frame, or the end of a source, gave."""

    events: list[TextEvent]
    warnings: list[str]
    evidence: Evidence | None = None
    view: View | None = None


class Analyzer:
    """An analyzer turns the frames of one job, whether a camera's or a file's, into what the worker reports."""

    def __init__(self, job: Job, view_requests: deque[ViewRequest] | None = None) -> None:
        camera = job.camera
        self._collector = EvidenceCollector(list(camera.zones)) if job.evidence else None
        self._live_view = None if view_requests is None else LiveView(view_requests, lambda *_: None)
        self._pipeline = Pipeline(
            min_confidence=job.min_confidence,
            second_reader=load_second_reader(job.second_reader),
            camera_clock=camera.camera_clock,
            patterns=camera.patterns,
            methods=job.methods,
            on_reading=self._collector.on_reading if self._collector else None,
            zones=Zones(list(camera.zones.values()), list(camera.masks.values())),
        )
        self.stats = self._pipeline.stats
        self._frame: Frame | None = None
        self._shape: tuple[int, ...] = ()

    def process(self, frame: Frame, shed: Shed = Shed.NOTHING) -> Analysis:
        events = self._pipeline.process(frame, shed)
        warnings = list(self._pipeline.area.faults) if frame.luma.shape != self._shape else []
        self._frame, self._shape = frame, frame.luma.shape
        evidence = self._evidence(frame, events)
        view = self._live_view.view(self._pipeline, frame) if self._live_view else None
        return Analysis(events, warnings, evidence, view)

    def finish(self) -> Analysis:
        """Ends every sighting. The next frame starts afresh."""
        frame, self._frame = self._frame, None
        if not frame:
            return Analysis([], [])
        events = self._pipeline.finish()
        return Analysis(events, [], self._evidence(frame, events))

    def text_heights(self) -> list[float]:
        """Returns how far down the picture each line that has been read lies, from 0 to 1."""
        lines = self._pipeline.lines
        return [line.track.box.y / self._shape[0] for line in lines if line.settled and not line.is_junk]

    def _evidence(self, frame: Frame, events: list[TextEvent]) -> Evidence | None:
        return self._collector.evidence(self._pipeline, frame, events) if self._collector else None
