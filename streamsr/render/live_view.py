"""What the live page shows of a camera: its picture, each line that is followed, and why one is not read."""

import math
import threading

from streamsr.core.evidence import LineView, Reason, View
from streamsr.core.frame import Frame
from streamsr.pipeline import Pipeline
from streamsr.render.witness import jpeg
from streamsr.sightings.line import NEEDED_LOOKS, Line

VIEW_PX, VIEW_QUALITY = 1280, 70
WATCHED_S, LINGER_S, MAX_LINGERING = 2.0, 3.0, 50
"""A line that left unread stays on show for a while, or nobody would see why."""
BRIEF_HITS, FEW_OFFSETS, STILL_PX, SMALL_PX = 8, 3, 5.5, 4.0
TEXT_CONFIDENCE, TEXT_LENGTH = 0.02, 4
"""What reads worse and shorter than this is seldom text at all."""


def reason(line: Line) -> Reason:
    track = line.track
    if line.lost and track.hits < BRIEF_HITS:
        return "too brief"
    if track.window.offsets < FEW_OFFSETS and track.best_height_px < STILL_PX:
        return "no motion to fuse"
    return "too small" if track.best_height_px < SMALL_PX else "too blurred"


class Viewfinder:
    """While nobody asks, it does nothing."""

    def __init__(self, asked: threading.Event) -> None:
        self._asked, self._asked_s = asked, -math.inf
        self._gone: dict[Line, float] = {}

    def view(self, pipeline: Pipeline, frame: Frame) -> View | None:
        now_s, asked = frame.pts_s, self._asked.is_set()
        if not asked and now_s - self._asked_s > WATCHED_S:
            self._gone.clear()
            return None
        read = set(pipeline.sighted().values())
        lost = {line: now_s for line in pipeline.lines if line.lost and _is_unread(line, pipeline)}
        recent = [(line, at_s) for line, at_s in (self._gone | lost).items() if line.lost and now_s - at_s < LINGER_S]
        self._gone = dict(recent[-MAX_LINGERING:])
        if not asked:
            return None
        self._asked.clear()
        self._asked_s = now_s
        shown = [line for line in pipeline.lines if not line.lost and (line in read or _is_text(line))]
        places = [line.track.box for line in shown]
        shown += [line for line in self._gone if not any(box.cover(line.track.box) > 0.3 for box in places)]
        lines = [_viewed(line, line in read, now_s) for line in shown]
        return View(jpeg(frame.luma, VIEW_PX, VIEW_QUALITY), frame.luma.shape[1], frame.luma.shape[0], lines)


def _is_text(line: Line) -> bool:
    return line.verdict.confidence >= TEXT_CONFIDENCE or len(line.verdict.text) >= TEXT_LENGTH


def _is_unread(line: Line, pipeline: Pipeline) -> bool:
    return _is_text(line) and line.verdict.confidence < pipeline.min_confidence


def _viewed(line: Line, read: bool, now_s: float) -> LineView:
    box, verdict = line.track.box if line.lost else line.track.box_at(now_s), line.verdict
    polygon, confidence = (box.corners(0.45) + 0.5).round(1).tolist(), round(verdict.confidence, 2)
    if read:
        return LineView(polygon, verdict.text, confidence, "read")
    trying = line.track.fusing and not line.lost and line.examiner.looks <= NEEDED_LOOKS
    return LineView(polygon, verdict.text, confidence, "reading" if trying else reason(line))
