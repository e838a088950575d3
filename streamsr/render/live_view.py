"""What the live page shows of a camera: its picture, each line that is tracked, and why one is not read."""

import math
import threading

from streamsr.core.evidence import LineView, Reason, View
from streamsr.core.frame import Frame
from streamsr.pipeline import Pipeline
from streamsr.render.evidence import jpeg
from streamsr.sightings.association import RIVAL_READS
from streamsr.sightings.line import Line
from streamsr.sightings.state import State

VIEW_PX, VIEW_QUALITY = 1280, 70
WATCHED_S, LINGER_S, MAX_LINGERING = 2.0, 3.0, 50
"""A line that left unread stays on show for a while, or nobody would see why."""
BRIEF_HITS, FEW_OFFSETS, STILL_PX, SMALL_PX = 8, 3, 5.5, 4.0
TEXT_CONFIDENCE, TEXT_LENGTH = 0.02, 4
"""What reads worse and shorter than this is seldom text at all."""


def reason(line: Line) -> Reason:
    track = line.track
    if not line.visible and track.hits < BRIEF_HITS:
        return "too brief"
    if track.window.offsets < FEW_OFFSETS and track.best_height_px < STILL_PX:
        return "no motion to fuse"
    return "too small" if track.best_height_px < SMALL_PX else "too blurred"


class LiveView:
    """This makes the page's view of a camera when it is asked for one, and does nothing otherwise."""

    def __init__(self, asked: threading.Event) -> None:
        self._asked, self._asked_s = asked, -math.inf
        self._gone: dict[Line, float] = {}

    def view(self, pipeline: Pipeline, frame: Frame) -> View | None:
        now_s, asked = frame.pts_s, self._asked.is_set()
        if not asked and now_s - self._asked_s > WATCHED_S:
            self._gone.clear()
            return None
        read = {sighting.line for sighting in pipeline.sightings}
        lost = {line: now_s for line in pipeline.lines if not line.visible and _is_unread(line, pipeline)}
        recent = [
            (line, at_s) for line, at_s in (self._gone | lost).items() if not line.visible and now_s - at_s < LINGER_S
        ]
        self._gone = dict(recent[-MAX_LINGERING:])
        if not asked:
            return None
        self._asked.clear()
        self._asked_s = now_s
        shown = [line for line in pipeline.lines if line.visible and (line in read or _is_text(line))]
        places = [line.track.box for line in shown]
        shown += [line for line in self._gone if not any(box.cover(line.track.box) > 0.3 for box in places)]
        lines = [_viewed(line, line in read, now_s) for line in shown]
        return View(
            jpeg(frame.luma, pipeline.area, VIEW_PX, VIEW_QUALITY), frame.luma.shape[1], frame.luma.shape[0], lines
        )


def _is_text(line: Line) -> bool:
    return line.reading.confidence >= TEXT_CONFIDENCE or len(line.reading.text) >= TEXT_LENGTH


def _is_unread(line: Line, pipeline: Pipeline) -> bool:
    return _is_text(line) and line.reading.confidence < pipeline.min_confidence


def _viewed(line: Line, read: bool, now_s: float) -> LineView:
    box, reading = line.track.box if not line.visible else line.track.box_at(now_s), line.reading
    polygon, confidence = (box.corners(0.45) + 0.5).round(1).tolist(), round(reading.confidence, 2)
    if read:
        return LineView(polygon, reading.text, confidence, "read")
    trying = line.state is State.TENTATIVE and line.reader.reads <= RIVAL_READS
    return LineView(polygon, reading.text, confidence, "reading" if trying else reason(line))
