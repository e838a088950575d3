"""The lines in view: which detections start one, and which lines are one and the same."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import accumulate, groupby

from streamsr.core.frame import Frame
from streamsr.core.geometry import Box
from streamsr.core.stats import Shed
from streamsr.core.text import normalized_text
from streamsr.core.zones import Area
from streamsr.detect.cores import MIN_SCORE
from streamsr.detect.net import Detection
from streamsr.sightings.duds import FIRST_WAIT_S, Duds, Try
from streamsr.sightings.examine import Reader, Shared
from streamsr.sightings.line import LOST_MISSES, NEEDED_LOOKS, SURE, Line
from streamsr.sightings.places import Places
from streamsr.track.track import Track

MAX_LINES, MAX_AWAKE = 768, 160
"""A line is awake while it fuses frames, and costs time in each."""
MAX_STARTS = 64
"""In one frame, once there are any lines. The detector is called back for the rest."""
DEFERRED_S = 0.4
USUAL_COLUMNS = 150
"""A look at a longer grid than this takes more of a frame's budget."""
CLEAR_SCORE, FAIR_SCORE = 0.78, 0.72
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
    more = len(normalized_text(younger.verdict.text)) - len(normalized_text(older.verdict.text))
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
    fair = found.score > (FAIR_SCORE if line.verdict.text else CLEAR_SCORE)
    if line.verdict.confidence < UNSURE and fair and waited_s >= RIVAL_EVERY_S / 3:
        # A line that reads badly may have settled on the wrong box, or on frames from too far away.
        otherwise = abs(longer_caps) > 0.8 or not 0.8 < found.box.height / box.height < 1.25
        if otherwise or not line.verdict.text or line.track.growth > 1.25:
            return True
    enough_caps = min(line.rivalled_caps + 0.5, 1.3) if found.score > CLEAR_SCORE else 1.3
    return waited_s >= RIVAL_EVERY_S and longer_caps > enough_caps


class Lines:
    def __init__(self, reader: Reader, shared: Shared, thorough: bool, area: Area) -> None:
        self._reader, self._shared, self._thorough, self._area = reader, shared, thorough, area
        self._awake: list[Line] = []
        self._wanted: list[Box] = []
        self._deferred: deque[tuple[Detection, Frame]] = deque(maxlen=MAX_LINES)
        """The latest that had to wait. If the source ends, their turn will not come."""
        self._duds = Duds()
        self._looked_s = -math.inf
        self._lines: list[Line] = []
        self._allowance, self._allowed_s = 1.0, 0.0

    def __iter__(self) -> Iterator[Line]:
        return iter(self._lines)

    def __len__(self) -> int:
        return len(self._lines)

    def follow(self, frame: Frame) -> bool:
        """Move the lines on to the frame, but for those that doze. Returns whether any may have news."""
        now_s, gone, self._awake, missed = frame.pts_s, set(), [], False
        for line in [line for line in self._lines if line.dozes_until_s <= now_s]:
            if line.is_gone(now_s):
                gone.add(line)
                self._note_failure(line, now_s)
                self._wanted.append(line.track.box_at(now_s))
                continue
            line.follow(frame, self._area)
            track = line.track
            missed = missed or track.misses > 0
            if track.fusing:
                self._awake.append(line)
            if track.misses == LOST_MISSES and line.confirmed and line.verdict.confidence > UNSURE:
                # Its text may have changed, by too little for the detector to be called.
                self._start(track.box_at(now_s), line.examiner.dark, frame)
        if gone:
            self._lines = [line for line in self._lines if line not in gone]
        return bool(missed or gone or self._awake)

    def look(self, now_s: float, shed: Shed) -> None:
        """Look at the lines that are due, as far as the budget for one frame goes. The rest wait."""
        if not self._awake or now_s - self._looked_s < self._reader.looks_every_s:
            return
        urgency = {line: line.urgency(now_s) for line in self._awake}
        due = sorted((line for line in urgency if urgency[line] >= 1), key=urgency.__getitem__, reverse=True)
        if shed >= Shed.SOLVES:
            extra = [line for line in due if line.is_extra]
            for line in extra:
                line.skip_look(now_s)
            self._shared.stats.shed_solves += len(extra)
            due = [line for line in due if not line.is_extra]
        most = self._reader.max_looks
        spent = accumulate((line.track.window.grid.columns / USUAL_COLUMNS for line in due), initial=0)
        self._look([line for line, looks in zip(due[:most], spent, strict=False) if looks < most], now_s)

    def take_wanted(self, now_s: float) -> list[Box]:
        """The places at which the detector should look again."""
        wanted, self._wanted = self._wanted, []
        return wanted + self._duds.take_due(now_s)

    def finish(self, now_s: float) -> None:
        for _, waiting in groupby(reversed(self._deferred), key=lambda one: id(one[1])):
            detections, frames = zip(*waiting, strict=True)
            self._admit(detections, frames[0], MAX_LINES)
        self._look([line for line in self._lines if line.unread and not line.lost], now_s, last=True)

    def _look(self, due: list[Line], now_s: float, last: bool = False) -> None:
        if not due:
            return
        places, self._looked_s = cache(lambda: Places(self._lines, now_s)), now_s
        for line in due:
            line.examiner.prepare()
        for line in due:
            if line in self._lines:
                line.look(now_s, last)
                self._shared.stats.lap("recognize")
                if line.verdict.text and not line.lost:
                    self._drop_doubles(line, places(), now_s)
                    if line.examiner.looks >= 2 and line.verdict.confidence < SURE:
                        self._wanted.append(line.track.box)  # another detection may have a better box
                if not line.track.fusing:
                    self._note_failure(line, now_s)

    def _note_failure(self, line: Line, now_s: float) -> None:
        if line.attempt and line.is_junk and line.examiner.looks:
            cut_short = line.track.fusing and line.examiner.looks < NEEDED_LOOKS and line.attempt.wait_s <= FIRST_WAIT_S
            self._duds.add(line.attempt, now_s - cut_short * FIRST_WAIT_S)  # Lost so soon, it gets another go at once.
            line.attempt = None

    def admit(self, detections: list[Detection], frame: Frame) -> None:
        """Start a line at each detection that is new, or that shows more of a line than we hold."""
        while self._deferred and self._deferred[0][1].pts_s < frame.pts_s - DEFERRED_S:
            self._deferred.popleft()
        if detections:
            starts = min(MAX_AWAKE - len(self._awake), MAX_STARTS if self._lines else MAX_AWAKE)
            deferred = self._admit(detections, frame, starts)
            self._wanted += [found.box for found in deferred]
            self._deferred += [(found, frame) for found in deferred]

    def _admit(self, detections: Iterable[Detection], frame: Frame, starts: int) -> list[Detection]:
        """Returns the clear ones that must wait, for want of starts."""
        deferred = []
        earned = (frame.pts_s - self._allowed_s) * DOUBTFUL_PER_S / DOUBTFUL_AT_ONCE
        self._allowance, self._allowed_s = min(self._allowance + earned, 1.0), frame.pts_s
        places = Places((line for line in self._lines if line.track.misses <= 1), frame.pts_s)
        for found in sorted(detections, key=lambda found: -found.score - 0.02 * math.log(found.box.length)):
            if found.score < CLEAR_SCORE - self._allowance * (CLEAR_SCORE - MIN_SCORE) or not self._area.holds(
                found.box
            ):
                continue
            held = places.near(found.box)
            same = [(line, box) for line, box in held if box.cover(found.box) > 0.3 or found.box.cover(box) > 0.6]
            for line, _ in same if found.score > CLEAR_SCORE else ():
                line.rouse()
            if not all(_may_rival(found, line, box, frame.pts_s) for line, box in same):
                continue
            if any(line.confirmed and _is_sign_of(found.box, box) for line, box in held):
                continue
            if not (attempt := self._duds.attempt(found, frame)):
                continue
            if starts <= 0:
                if found.score > CLEAR_SCORE:
                    deferred.append(found)
                continue
            for line, box in same:
                line.rivalled_s = frame.pts_s
                line.rivalled_caps = max(line.rivalled_caps, (found.box.length - box.length) / box.height)
            if self._start(found.box, found.dark, frame, attempt):
                places.add(self._lines[-1:])
                starts -= 1
                self._allowance -= (found.score < CLEAR_SCORE) / DOUBTFUL_AT_ONCE
        return deferred

    def _start(self, box: Box, dark: bool, frame: Frame, attempt: Try | None = None) -> bool:
        if not self._area.holds(box) or not self._make_room() or not (track := Track(box, frame)).window:
            return False
        self._lines.append(Line(self._reader.examiner(track, dark, self._shared), self._thorough, attempt))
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
                self._note_failure(loser, now_s)
            if loser is line:
                return
