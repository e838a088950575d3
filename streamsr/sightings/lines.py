"""The lines in view: tracks them, starts one at each new detection, and reads those that are due."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, groupby

from streamsr.core.frame import Frame
from streamsr.core.geometry import Box
from streamsr.core.stats import Shed
from streamsr.core.zones import Area
from streamsr.detect.cores import MIN_SCORE
from streamsr.detect.nearby import find_along
from streamsr.detect.net import Detection
from streamsr.recognize.candidates import LEGIBLE_PX
from streamsr.recognize.reader import Recognizer, Shared
from streamsr.sightings import association
from streamsr.sightings.association import READABLE_FROM, RIVAL_READS, SAME_LINE, LineIndex
from streamsr.sightings.crawls import Crawls
from streamsr.sightings.line import COAST_S, GROWN_CAPS, UNSTEADY_SETTLE_S, Line
from streamsr.sightings.rejected import Attempt, RejectedRegions
from streamsr.sightings.state import State
from streamsr.track.residuals import LEARNING_FITS
from streamsr.track.track import Track, clearest_plane
from streamsr.track.window import CAPACITY

MAX_LINES, MAX_FUSING, MAX_STARTS = 768, 160, 64
"""The most lines in all, of those that cost time in every frame, and of those that start in one frame but the first."""
USUAL_COLUMNS, USUAL_INTERVAL_S, MAX_INTERVALS = 150, 0.04, 6
"""The budget of reads is for a grid of this length and a frame of this interval. A slow source gets more for each."""
CLEAR_SCORE = 0.78
WEAK_PER_S, WEAK_AT_ONCE = 3, 120
"""Few detections below a clear score are text, so they are rationed. The fewer remain, the better one must be."""

Along = Callable[[Frame, Box], list[Detection]]
"""Searches a frame around a line."""


class Lines:
    """This owns the lines of one source, for frames of one size.

    If it is `thorough`, a line fills its window even when it has been read, for the sake of its picture.
    """

    def __init__(
        self, recognizer: Recognizer, shared: Shared, area: Area, second: Along | None = None, thorough: bool = False
    ) -> None:
        self._recognizer, self._shared, self._area, self._second = recognizer, shared, area, second
        self._thorough = thorough
        self._lines: list[Line] = []
        self._active: list[Line] = []
        """Those that were sought in the last frame, and are not idle."""
        self._attempts: dict[Line, Attempt] = {}
        self._rejected = RejectedRegions()
        self._crawls = Crawls(recognizer, shared)
        self._wanted: list[Box] = []
        self._deferred: deque[tuple[Detection, Frame]] = deque(maxlen=MAX_LINES)
        """The latest detections that had to wait. If the source ends, the detector will not find them again."""
        self._read_s = -math.inf
        self._ration, self._rationed_s = 1.0, 0.0

    def __iter__(self) -> Iterator[Line]:
        return iter(self._lines)

    def __len__(self) -> int:
        return len(self._lines)

    @property
    def has_news(self) -> bool:
        return bool(self._active or self._crawls)

    def update(self, recent: Sequence[Frame]) -> None:
        """Tracks the lines into the last of the recent frames. An idle line is skipped until its check is due."""
        frame, self._active = recent[-1], []
        if any(line.state is State.ENDED for line in self._lines):
            self._lines = [line for line in self._lines if line.state is not State.ENDED]
        for line in [line for line in self._lines if line.check_s <= frame.pts_s]:
            self._seek(line, recent)
        self._lines += self._crawls.update(self._active, frame)
        for line in self._active if self._crawls else ():
            if line.visible and line.state is State.TENTATIVE and self._crawls.is_piece(line.track.box_at(frame.pts_s)):
                self._end(line, frame.pts_s)

    def admit(self, detections: list[Detection], recent: Sequence[Frame]) -> None:
        """Matches each detection to a line, or else starts one for it."""
        frame = recent[-1]
        while self._deferred and self._deferred[0][1].pts_s < frame.pts_s - COAST_S:
            self._deferred.popleft()
        if not detections:
            return
        coasting = [line for line in self._active if line.track.misses and line.state is not State.ENDED]
        for found in detections if coasting else ():
            if (line := association.best_match(found.box, coasting, frame.pts_s)) and self._area.holds(found.box):
                line.update(recent, near=found.box)
                coasting.remove(line)
        starts = min(MAX_FUSING - len(self._active), MAX_STARTS if self._lines else MAX_FUSING)
        deferred = self._admit(detections, frame, starts)
        self._wanted += [found.box for found in deferred]
        self._deferred += [(found, frame) for found in deferred]

    def read(self, recent: Sequence[Frame], shed: Shed) -> None:
        """Reads the lines that are due, as far as the budget for one frame goes. The rest wait."""
        now_s = recent[-1].pts_s
        if not self._active or now_s - self._read_s < self._recognizer.reads_every_s:
            return
        urgency = {line: line.urgency(now_s) for line in self._active}
        due = sorted((line for line in urgency if urgency[line] >= 1), key=urgency.__getitem__, reverse=True)
        for line in due.copy() if shed >= Shed.SOLVES else ():
            if line.visible and line.reader.reads >= RIVAL_READS and (line.settled or not line.reading.text):
                line.schedule.skip(now_s)
                due.remove(line)
                self._shared.stats.shed_solves += 1
        intervals = (now_s - recent[-2].pts_s) / USUAL_INTERVAL_S if len(recent) > 1 else 1
        most = self._recognizer.max_reads * min(max(round(intervals), 1), MAX_INTERVALS)
        spent = accumulate((line.track.window.grid.columns / USUAL_COLUMNS for line in due), initial=0)
        self._read([line for line, reads in zip(due[:most], spent, strict=False) if reads < most], recent)

    def take_wanted(self, now_s: float) -> list[Box]:
        """The places that the detector should search again."""
        wanted, self._wanted = self._wanted, []
        return wanted + self._rejected.take_due(now_s)

    def finish(self, recent: Sequence[Frame]) -> None:
        """Reads all that is unread, and then the rivals that those reads start."""
        for _, waiting in groupby(reversed(self._deferred), key=lambda one: id(one[1])):
            detections, frames = zip(*waiting, strict=True)
            self._admit(detections, frames[0], MAX_LINES)
        for _ in range(RIVAL_READS):
            self._read([line for line in self._lines if line.is_unread], recent, last=True)

    def _seek(self, line: Line, recent: Sequence[Frame]) -> None:
        frame, was_visible = recent[-1], line.visible
        box = line.track.box_at(frame.pts_s)
        line.update(recent, self._area.holds(box))
        if line.is_fusing or line.track.misses:
            self._active.append(line)
        if was_visible and not line.visible and line.reading.text:
            self._wanted.append(box)
            # Its text may have changed, by too little for the detector to be called.
            vacant = line.reading.confidence >= READABLE_FROM and line.track.hits and not self._is_taken(box, frame)
            if vacant and (new := self._start(Detection(box, 1.0, line.reader.framing.dark), frame, line.track.plane)):
                new.reader.predecessor, line.heir = line.reader, new
        if line.state is State.ENDED or (not line.visible and line.is_junk and not line.is_unread):
            self._end(line, frame.pts_s)

    def _read(self, due: list[Line], recent: Sequence[Frame], last: bool = False) -> None:
        if not (due := [line for line in due if line.state is not State.ENDED]):
            return
        now_s = self._read_s = recent[-1].pts_s
        for line in due:
            line.reader.prepare()
        for line in due:
            self._check_ends(line)
        for line in due:
            if line.state is not State.ENDED:
                line.read(recent, last or not line.visible)
                self._shared.stats.lap("recognize")
        index = LineIndex(self._lines, now_s)
        for line in sorted(due, key=lambda line: -line.track.box.length):
            self._resolve(line, index, recent)
            if line.state is State.TENTATIVE and line.reader.reads > 1 and line.track.box.height < LEGIBLE_PX:
                self._wanted.append(line.track.box)  # Another detection may have a better box.
            elif not line.schedule.promising:
                self._note_failure(line, now_s)

    def _check_ends(self, line: Line) -> None:
        """Searches the latest frame around a legible line, which shows what lies beyond its grid, and what is new."""
        track, reader = line.track, line.reader
        box, frame = reader.framing.box.mapped(track.pose), track.frame
        if not (frame and reader.looks_like_text and box.height >= LEGIBLE_PX):
            return
        found = []
        if self._second and reader.seconded is None and (not line.is_cut or line.is_still):
            reader.seconded, found = False, self._second(frame, box)
        elif not line.settled and (reader.reads == 1 or not line.is_junk) and (reader.reads > 1 or not reader.seconded):
            along = find_along(self._shared.locator, frame.plane(track.plane), box)
            found = [one for one in along if max(box.overhang(one.box)) >= GROWN_CAPS]
        track.line = reader.framing.box
        self._admit(found, frame, MAX_STARTS)
        self._shared.stats.lap("detect")

    def _resolve(self, line: Line, index: LineIndex, recent: Sequence[Frame]) -> None:
        """Of lines that claim the same text at the same time, only the best goes on."""
        now_s = recent[-1].pts_s
        box = line.track.box_at(now_s)
        if not line.reading.text or line.state is State.ENDED:
            return
        claims = [
            one
            for one, place in index.near(box)
            if one is not line and one.reader.reads and box.overlap(place) > SAME_LINE
        ]
        for other in claims:
            if other.check_s > now_s > other.track.seen_s:  # It is idle, and may have gone since its last check.
                self._seek(other, recent)
        claims = [other for other in claims if other.track.seen_s == line.track.seen_s]
        apart = association.are_apart(line, claims)
        for other in claims:
            if not (loser := line if apart else association.loser(line, other)):
                continue
            winner = other if loser is line else line
            beaten = association.extent(winner.track.box_at(now_s), loser.track.box_at(now_s))
            winner.tried.extendleft((a + beaten[0], b + beaten[1], c + beaten[2]) for a, b, c in reversed(loser.tried))
            winner.tried.append(beaten)
            winner.contests = max(winner.contests, loser.contests) + 1
            if loser.is_unsteady and loser.track.born_s < winner.track.born_s:
                winner.settle_s = UNSTEADY_SETTLE_S
            if max(beaten[:2]) > GROWN_CAPS and loser.is_cut and not winner.is_still:  # More of it may be coming in.
                winner.unsettle()
            self._end(loser, now_s, winner)
            if loser is line:
                return

    def _is_taken(self, box: Box, frame: Frame) -> bool:
        """Whether a place is outside the picture, or has a line of about its length already."""
        rows, columns = frame.luma.shape
        shown = (line.track.box for line in self._active if not line.track.misses)
        return not (0 <= box.x < columns and 0 <= box.y < rows) or any(one.cover(box) > 0.8 for one in shown)

    def _end(self, line: Line, now_s: float, successor: Line | None = None) -> None:
        self._note_failure(line, now_s)
        self._attempts.pop(line, None)
        line.end(successor)

    def _note_failure(self, line: Line, now_s: float) -> None:
        if line.is_junk and line.reader.reads and (attempt := self._attempts.pop(line, None)):
            self._rejected.add(attempt, now_s, line.schedule.promising and line.reader.reads < RIVAL_READS)

    def _admit(self, detections: Iterable[Detection], frame: Frame, starts: int) -> list[Detection]:
        """Returns the clear detections that must wait, for want of starts."""
        ranked = sorted(detections, key=lambda one: (one.seconded, one.score + 0.02 * math.log(one.box.length)))
        if not ranked:
            return []
        earned = max(frame.pts_s - self._rationed_s, 0) * WEAK_PER_S / WEAK_AT_ONCE
        self._ration, self._rationed_s = min(self._ration + earned, 1.0), max(frame.pts_s, self._rationed_s)
        shown = (line for line in self._lines if line.track.misses <= 1 or line.track.seen_s >= frame.pts_s)
        index, deferred = LineIndex(shown, frame.pts_s), []
        for found in reversed(ranked):
            clear = found.seconded or found.score >= CLEAR_SCORE
            if not (clear or found.score >= CLEAR_SCORE - self._ration * (CLEAR_SCORE - MIN_SCORE)):
                continue
            near = index.near(found.box)
            if self._crawls.is_piece(found.box) or any(association.is_nested(found.box, *held) for held in near):
                continue
            same = [(line, box) for line, box in near if box.overlap(found.box) > SAME_LINE]
            for line, box in same if clear else ():
                line.wake()
                if found.seconded and association.has_same_ends(box, found.box):
                    line.second(frame.pts_s)
            if not self._area.holds(found.box) or any(
                association.is_explained(found, *held, frame.pts_s) for held in same
            ):
                continue
            if (same and not clear) or not (attempt := self._rejected.attempt(found, frame)):
                continue
            if starts <= 0:
                deferred += [found] * clear
            elif new := self._start(found, frame, clearest_plane(frame, found.box) if found.seconded else 0):
                self._attempts[new], starts = attempt, starts - 1
                self._ration -= (not clear) / WEAK_AT_ONCE
                index.add([new])
                for line, box in same:
                    line.tried.append(association.extent(box, found.box))
                    line.contested_s = frame.pts_s
                    line.rivals = [new, *(rival for rival in line.rivals if rival.visible)]
        return deferred

    def _start(self, found: Detection, frame: Frame, plane: int) -> Line | None:
        track = Track(found.box, frame, plane=plane)
        if not (track.window and self._area.holds(found.box) and self._make_room()):
            return None
        reader = self._recognizer.line_reader(track, found.dark, self._shared)
        reader.seconded = found.seconded or None
        small = found.box.height < LEGIBLE_PX
        line = Line(track, reader, CAPACITY if self._thorough else LEARNING_FITS if small else 0)
        self._lines.append(line)
        self._active.append(line)
        return line

    def _make_room(self) -> bool:
        if len(self._lines) >= MAX_LINES:
            idle = [line for line in self._lines if not line.is_fusing and line.reading.confidence < READABLE_FROM]
            if not idle:
                return False
            worst = min(idle, key=lambda line: line.reading.confidence)
            self._lines.remove(worst)
            self._end(worst, self._read_s)
        return True
