"""Decides which detections are worth a line of their own."""

import math
from collections.abc import Callable, Iterable

from streamsr.core.frame import Frame
from streamsr.core.geometry import Box
from streamsr.detect.cores import MIN_SCORE
from streamsr.detect.net import Detection
from streamsr.sightings import association
from streamsr.sightings.association import CLEAR_SCORE, RIVAL_READS, SAME_LINE, SURE_SCORE, LineIndex
from streamsr.sightings.line import Line
from streamsr.sightings.rejected import Attempt, RejectedRegions

WEAK_PER_S, WEAK_AT_ONCE = 3, 120
"""Few detections below a clear score are text, so they are rationed. The fewer remain, the better one must be."""
JUNK_COST, TEXT_REFUND = 3, 12
"""A line that comes to nothing uses up so many more, and one that is read gives so many back. Where there is only
junk the ration is overdrawn, until none but a sure detection starts a line."""


def _is_clear(found: Detection) -> bool:
    return found.seconded or found.score >= CLEAR_SCORE


def _holds_its_place(line: Line, now_s: float) -> bool:
    return (line.visible and (line.track.misses <= 1 or line.is_changing)) or line.track.seen_s >= now_s


class Admission:
    """This starts a line at each detection that no line explains, and that has not failed lately."""

    def __init__(self, start: Callable[[Detection, Frame], Line | None], is_wanted: Callable[[Box], bool]) -> None:
        self._start, self._is_wanted = start, is_wanted
        self._attempts: dict[Line, Attempt] = {}
        self.rejected = RejectedRegions()
        self._least_score, self._rationed_s = MIN_SCORE, 0.0

    def admit(self, detections: Iterable[Detection], lines: list[Line], frame: Frame, starts: int) -> list[Detection]:
        """Starts at most so many lines, the best first. Returns the clear detections that must wait."""
        ranked = sorted(detections, key=lambda one: (one.seconded, one.score + 0.02 * math.log(one.box.length)))
        if not ranked:
            return []
        now_s, deferred = frame.pts_s, []
        self._use_ration(-WEAK_PER_S * max(now_s - self._rationed_s, 0))
        self._rationed_s = max(now_s, self._rationed_s)
        index = LineIndex((line for line in lines if _holds_its_place(line, now_s)), now_s)
        for found in reversed(ranked):
            rivalled = self._rivalled_by(found, index, now_s)
            if rivalled is None or not (attempt := self.rejected.attempt(found, frame)):
                continue
            if starts <= 0:
                deferred += [found] * _is_clear(found)
            elif new := self._start(found, frame):
                self._attempts[new], starts = attempt, starts - 1
                self._use_ration(not _is_clear(found))
                index.add([new])
                for line, box in rivalled:
                    line.meet(new, association.extent(box, found.box))
        return deferred

    def note_outcome(self, line: Line, now_s: float, ended: bool) -> None:
        """The line's reads are over. If it came to nothing, its detection is passed over for a while."""
        if line.is_junk and line.reader.reads and (attempt := self._attempts.pop(line, None)):
            self.rejected.add(attempt, now_s, line.schedule.promising and line.reader.reads < RIVAL_READS)
            self._use_ration(JUNK_COST * (not attempt.found.seconded))
        if ended:
            self._attempts.pop(line, None)

    def note_text(self) -> None:
        """A new line has been read."""
        self._use_ration(-TEXT_REFUND)

    def _use_ration(self, lines: float) -> None:
        rise = lines / WEAK_AT_ONCE * (CLEAR_SCORE - MIN_SCORE)
        self._least_score = min(max(self._least_score + rise, MIN_SCORE), SURE_SCORE)

    def _rivalled_by(self, found: Detection, index: LineIndex, now_s: float) -> list[tuple[Line, Box]] | None:
        """The lines that a detection would compete with, or None if it is not worth a line."""
        clear, rationed = _is_clear(found), not found.seconded and found.score < self._least_score
        if rationed and not clear:
            return None
        near = index.near(found.box)
        if not self._is_wanted(found.box) or any(association.is_nested(found.box, *held) for held in near):
            return None
        same = [(line, box) for line, box in near if box.overlap(found.box) > SAME_LINE]
        for line, box in same if clear else ():
            line.wake()
            if found.seconded and association.has_same_ends(box, found.box):
                line.second(now_s)
        explained = any(not clear or association.is_explained(found, *held, now_s) for held in same)
        return None if explained or (rationed and all(line.is_junk for line, _ in same)) else same
