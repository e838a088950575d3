"""All that a worker uses of the pipeline and its renderers. Importing this compiles kernels, and is slow."""

from collections import deque
from dataclasses import replace
from typing import NamedTuple

from streamsr.core.evidence import Crops, Evidence
from streamsr.core.frame import Frame
from streamsr.core.stats import Shed
from streamsr.core.view import View, ViewRequest
from streamsr.core.zones import Zones
from streamsr.events import Passage, TextEvent, Value
from streamsr.pipeline import Pipeline
from streamsr.render.evidence import EvidenceCollector, pictures_of
from streamsr.render.live_view import LiveView
from streamsr.sightings.line import Line
from streamsr.sightings.passages import Passages
from streamsr.sightings.values import Values
from streamsr.sightings.view_memory import ViewMemory
from streamsr.worker.job import Job, prepare_nets

_VIEW_MEMORY = ViewMemory()
"""A worker reads one file at a time, and all with the same settings."""


class Analysis(NamedTuple):
    """This is what one frame, or the end of a source, gave."""

    events: list[TextEvent | Passage | Value]
    warnings: list[str]
    evidence: Evidence | None = None
    view: View | None = None


class Analyzer:
    """An analyzer turns the frames of one job, whether a camera's or a file's, into what the worker reports."""

    def __init__(self, job: Job, view_requests: deque[ViewRequest] | None = None) -> None:
        camera, second_reader = job.camera, prepare_nets(job)
        self._reads_text = camera.reads_text
        self._collector = EvidenceCollector(list(camera.zones)) if job.evidence else None
        self._passages: Passages | None = None
        if job.evidence and camera.reads_text:
            self._passages = Passages(camera.plates, list(camera.zones), job.min_confidence, self._pictures)
        self._pipeline = Pipeline(
            min_confidence=job.min_confidence,
            second_reader=second_reader,
            camera_clock=camera.camera_clock,
            patterns=camera.patterns,
            methods=job.methods,
            on_reading=self._collector.on_reading if self._collector else None,
            zones=Zones(list(camera.zones.values()), list(camera.masks.values())),
            plates=camera.plates,
            memory=_VIEW_MEMORY if job.in_folder else None,
        )
        self.stats = self._pipeline.stats
        self._values = Values(camera.values, second_reader, self.stats)
        self._live_view = None if view_requests is None else LiveView(view_requests, self._values.read_box)
        self._frame: Frame | None = None
        self._shape: tuple[int, ...] = ()

    def process(self, frame: Frame, shed: Shed = Shed.NOTHING) -> Analysis:
        pipeline, events, passages = self._pipeline, list[TextEvent](), list[Passage]()
        if self._reads_text:
            events = pipeline.process(frame, shed)
        else:
            pipeline.skip(frame)
        if self._passages and (events or self._passages.is_due(frame.pts_s, pipeline.lines.has_news)):
            passages = self._passages.update(pipeline.lines, pipeline.sightings.with_just_ended(), pipeline.area, frame)
        values = self._values.update(frame)
        warnings = [*pipeline.area.faults, *self._values.faults] if frame.luma.shape != self._shape else []
        self._frame, self._shape = frame, frame.luma.shape
        evidence = self._evidence(frame, events)
        view = self._live_view.view(self._pipeline, frame) if self._live_view else None
        return Analysis([*events, *passages, *values], warnings, evidence, view)

    def finish(self) -> Analysis:
        """Ends every sighting and passage. The next frame starts afresh."""
        frame, self._frame = self._frame, None
        if not frame:
            return Analysis([], [])
        pipeline, lines, sightings = self._pipeline, self._pipeline.lines, list(self._pipeline.sightings)
        events, passages = pipeline.finish(), list[Passage]()
        if self._passages:
            sightings += pipeline.sightings.with_just_ended()
            passages = self._passages.update(lines, sightings, pipeline.area, frame, last=True)
        self._values.finish()
        return Analysis([*events, *passages], [], self._evidence(frame, events))

    def text_heights(self) -> list[float]:
        """Returns how far down the picture each line that has been read lies, from 0 to 1."""
        lines = self._pipeline.lines
        return [line.track.box.y / self._shape[0] for line in lines if line.settled and not line.is_junk]

    def _evidence(self, frame: Frame, events: list[TextEvent]) -> Evidence | None:
        evidence = self._collector.evidence(self._pipeline, frame, events) if self._collector else None
        if self._passages and (crops := self._passages.take_crops()):
            evidence = evidence or Evidence()
            return replace(evidence, crops=evidence.crops | crops)
        return evidence

    def _pictures(self, line: Line, frame: Frame) -> Crops | None:
        pictures = pictures_of(line, frame, self._pipeline.area)
        return pictures and replace(pictures[0], scene=pictures[1])
