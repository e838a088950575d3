"""What the live page shows of a camera: its picture, and each line that is tracked."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from streamsr.core.frame import Frame
from streamsr.core.geometry import Pixels, resizing
from streamsr.core.view import LineView, Trial, View, ViewRequest
from streamsr.core.zones import Area
from streamsr.pipeline import Pipeline
from streamsr.render.evidence import jpeg
from streamsr.render.reasons import is_text, why_unpublished
from streamsr.sightings.line import Line

VIEW_PX, VIEW_QUALITY = 1280, 70
WATCHED_S, LINGER_S, MAX_LINGERING = 2.0, 3.0, 50
"""A line that left unread stays on show for a while, or nobody would see why."""
MAX_LINES = 200

ReadBox = Callable[[Frame, list[float]], str | None]
"""This returns the number in a box of a frame, if it is sure of one."""


class LiveView:
    """This makes the page's view of a camera when it is asked for one, and does nothing otherwise."""

    def __init__(self, requests: deque[ViewRequest], read_box: ReadBox) -> None:
        """Another thread may add to `requests`."""
        self._requests, self._read_box, self._asked_s = requests, read_box, -math.inf
        self._gone: dict[Line, float] = {}

    def view(self, pipeline: Pipeline, frame: Frame) -> View | None:
        now_s, request = frame.pts_s, self._requests.pop() if self._requests else None
        if request is None and now_s - self._asked_s > WATCHED_S:
            self._gone.clear()
            return None
        read = {sighting.line for sighting in pipeline.sightings}
        lost = {line: now_s for line in pipeline.lines if not line.visible and _is_unread(line, pipeline)}
        recent = [
            (line, at_s) for line, at_s in (self._gone | lost).items() if not line.visible and now_s - at_s < LINGER_S
        ]
        self._gone = dict(recent[-MAX_LINGERING:])
        if request is None:
            return None
        self._asked_s = now_s
        shown = [line for line in pipeline.lines if line.visible and (line in read or is_text(line))]
        shown = sorted(shown, key=lambda line: -line.reading.confidence)[:MAX_LINES]
        places = [line.track.box for line in shown]
        shown += [line for line in self._gone if not any(place.cover(line.track.box) > 0.3 for place in places)]
        lines = [_viewed(line, line in read, pipeline, now_s) for line in shown]
        box = request.trial_box
        trial = Trial(box, self._read_box(_masked(frame, pipeline.area), box)) if box else None
        height, width = frame.luma.shape
        return View(
            jpeg(frame, pipeline.area, VIEW_PX, VIEW_QUALITY), width, height, lines, pipeline.area.faults, trial
        )


def _masked(frame: Frame, area: Area) -> Frame:
    """Whoever may see the live view may try a box, and must not learn what a mask hides."""

    def blackened(plane: Pixels) -> Pixels:
        down, across = (side / whole for side, whole in zip(plane.shape, frame.luma.shape, strict=True))
        area.blacken_masks(plane := plane.copy(), resizing(across, down))
        return plane

    def chroma(planes: tuple[Pixels, Pixels]) -> tuple[Pixels, Pixels]:
        return blackened(planes[0]), blackened(planes[1])

    return replace(frame, luma=blackened(frame.luma), chroma=frame.chroma and partial(chroma, frame.chroma()))


def _is_unread(line: Line, pipeline: Pipeline) -> bool:
    return is_text(line) and line.reading.confidence < pipeline.min_confidence


def _viewed(line: Line, read: bool, pipeline: Pipeline, now_s: float) -> LineView:
    box, reading = line.track.box_at(now_s) if line.visible else line.track.box, line.reading
    polygon, confidence = (box.corners(0.45) + 0.5).round(1).tolist(), round(reading.confidence, 2)
    return LineView(polygon, reading.text, confidence, "read" if read else why_unpublished(line, pipeline))
