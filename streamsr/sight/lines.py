"""The lines in view: which detections start one, and which lines are one and the same."""

import math
from collections.abc import Iterator

from streamsr.detect.net import MIN_SCORE, Detection
from streamsr.geometry import Box
from streamsr.recognize.gist import gist
from streamsr.sight.examine import Reader, Shared
from streamsr.sight.line import LOST_MISSES, Line
from streamsr.sight.places import Places
from streamsr.track.track import Track
from streamsr.video.frame import Frame

MAX_LINES = 256
CLEAR_SCORE = 0.78
RIVAL_EVERY_S = 1.0
LONGER_CAPS = 0.35
UNSURE = 0.4
DOUBTFUL_PER_S, DOUBTFUL_AT_ONCE = 3, 120
"""Few detections that are short of a clear score are text. The fewer such starts remain, the better one must be."""


def _loser(older: Line, younger: Line) -> Line | None:
    """Which of two lines on the same text to drop, if it is yet time to say."""
    if not older.verdict.text or not younger.verdict.text:
        return younger if older.verdict.text else older
    old, young = older.track.box, younger.track.box
    more = len(gist(younger.verdict.text)) - len(gist(older.verdict.text))
    longer = more > 0 and young.length > old.length + LONGER_CAPS * old.height
    if not longer and older.verdict.confidence > UNSURE:
        return younger
    if younger.examiner.looks < 3 and not younger.settled:
        return None
    sure, was_sure = younger.verdict.confidence, older.verdict.confidence
    if sure < UNSURE and young.length > 2 * old.length:
        return None  # it may be several signs taken for one
    if longer:
        return older if sure > was_sure * (0.3 if more > 1 else 0.9) else younger
    return older if sure > 1.5 * was_sure + (UNSURE if more < -1 else 0.02) else younger


def _is_sign_of(found: Box, line: Box) -> bool:
    """From afar, a small sign looks like one tall line."""
    along, across = found.offset_of(line)
    inside = abs(along) < found.length / 2 and abs(across) < found.height / 2
    return inside and found.height > 2 * line.height and line.length > found.length / 2


def _may_rival(found: Detection, line: Line, box: Box, now_s: float) -> bool:
    """Whether a detection on a line that we hold is worth a track of its own."""
    waited_s, longer_caps = now_s - line.rivalled_s, (found.box.length - box.length) / box.height
    if line.verdict.confidence < UNSURE and found.score > CLEAR_SCORE and waited_s >= RIVAL_EVERY_S / 3:
        # A line that reads badly may have settled on the wrong box, or on frames from too far away.
        otherwise = abs(longer_caps) > 0.8 or not 0.8 < found.box.height / box.height < 1.25
        if otherwise or not line.verdict.text or line.track.growth > 1.25:
            return True
    enough_caps = min(line.rivalled_caps + 0.5, 1.3) if found.score > CLEAR_SCORE else 1.3
    return waited_s >= RIVAL_EVERY_S and longer_caps > enough_caps


class Lines:
    def __init__(self, reader: Reader, shared: Shared, thorough: bool) -> None:
        self._reader, self._shared, self._thorough = reader, shared, thorough
        self._looked_s = -math.inf
        self._lines: list[Line] = []
        self._allowance, self._allowed_s = 1.0, 0.0

    def __iter__(self) -> Iterator[Line]:
        return iter(self._lines)

    def __len__(self) -> int:
        return len(self._lines)

    def follow(self, frame: Frame) -> None:
        """Move every line on to the frame, and look at those that are due."""
        self._lines = [line for line in self._lines if not line.is_gone(frame.pts_s)]
        for line in self._lines.copy():
            line.follow(frame)
            if line.track.misses == LOST_MISSES and line.confirmed and line.verdict.confidence > UNSURE:
                # Its text may have changed, and the detector may not come by for a while.
                self._start(line.track.box_at(frame.pts_s), line.examiner.dark, frame)
        if frame.pts_s - self._looked_s < self._reader.looks_every_s:
            return
        urgency = {line: line.urgency(frame.pts_s) for line in self._lines}
        due = sorted((line for line in urgency if urgency[line] >= 1), key=urgency.__getitem__, reverse=True)
        self._look(due[: self._reader.max_looks], frame.pts_s)

    def finish(self, now_s: float) -> None:
        self._look([line for line in self._lines if line.unread and not line.lost], now_s, last=True)

    def _look(self, due: list[Line], now_s: float, last: bool = False) -> None:
        if not due:
            return
        places, self._looked_s = Places(self._lines, now_s), now_s
        for line in due:
            line.examiner.prepare()
        for line in due:
            if line in self._lines:
                line.look(now_s, last)
                self._drop_doubles(line, places, now_s)

    def admit(self, detections: list[Detection], frame: Frame) -> None:
        """Start a line at each detection that is new, or that shows more of a line than we hold."""
        if not detections:
            return
        earned = (frame.pts_s - self._allowed_s) * DOUBTFUL_PER_S / DOUBTFUL_AT_ONCE
        self._allowance, self._allowed_s = min(self._allowance + earned, 1.0), frame.pts_s
        places = Places((line for line in self._lines if line.track.misses <= 1), frame.pts_s)
        for found in sorted(detections, key=lambda found: -found.score - 0.02 * math.log(found.box.length)):
            if found.score < CLEAR_SCORE - self._allowance * (CLEAR_SCORE - MIN_SCORE):
                continue
            held = places.near(found.box)
            same = [(line, box) for line, box in held if box.cover(found.box) > 0.3 or found.box.cover(box) > 0.6]
            if not all(_may_rival(found, line, box, frame.pts_s) for line, box in same):
                continue
            if any(line.confirmed and _is_sign_of(found.box, box) for line, box in held):
                continue
            for line, box in same:
                line.rivalled_s = frame.pts_s
                line.rivalled_caps = max(line.rivalled_caps, (found.box.length - box.length) / box.height)
            if self._start(found.box, found.dark, frame):
                places.add(self._lines[-1:])
                self._allowance -= (found.score < CLEAR_SCORE) / DOUBTFUL_AT_ONCE

    def _start(self, box: Box, dark: bool, frame: Frame) -> bool:
        if not self._make_room() or not (track := Track(box, frame)).window:
            return False
        self._lines.append(Line(self._reader.examiner(track, dark, self._shared), self._thorough))
        return True

    def _make_room(self) -> bool:
        if len(self._lines) >= MAX_LINES:
            idle = [line for line in self._lines if not line.track.fusing and line.verdict.confidence < UNSURE]
            if not idle:
                return False
            self._lines.remove(min(idle, key=lambda line: line.verdict.confidence))
        return True

    def _drop_doubles(self, line: Line, places: Places, now_s: float) -> None:
        """Of two lines on the same text keep one: the older, unless the other reads more of it, or better."""
        if line.lost or not line.verdict.text:
            return
        box = line.track.box_at(now_s)
        for other, other_box in places.near(box):
            if other is line or other.track.misses or not other.examiner.looks or other not in self._lines:
                continue
            if max(box.cover(other_box), other_box.cover(box)) < 0.6:
                continue
            older, younger = sorted((line, other), key=lambda one: one.track.born_s)
            loser = _loser(older, younger)
            if loser:
                self._lines.remove(loser)
            if loser is line:
                return
