"""The lines in view: tracks them, reads those that are due, and has rivals compete."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, groupby

from streamsr.core.frame import Frame
from streamsr.core.geometry import Box
from streamsr.core.stats import Shed
from streamsr.core.zones import Area
from streamsr.detect.nearby import find_along
from streamsr.detect.net import Detection
from streamsr.recognize.candidates import LEGIBLE_PX
from streamsr.recognize.reader import Recognizer, Shared
from streamsr.sightings import association
from streamsr.sightings.admission import Admission
from streamsr.sightings.association import CLEAR_SCORE, READABLE_FROM, RIVAL_READS, SAME_LINE, SURE_SCORE, LineIndex
from streamsr.sightings.crawls import Crawls
from streamsr.sightings.line import COAST_S, GROWN_CAPS, LOST_AFTER_S, Line
from streamsr.sightings.state import State
from streamsr.track.residuals import LEARNING_FITS
from streamsr.track.track import Track, clearest_plane
from streamsr.track.window import CAPACITY

MAX_LINES, MAX_FUSING, MAX_STARTS = 768, 160, 64
"""The most lines in all, of those that cost time in every frame, and of those that start in one frame but the first."""
USUAL_COLUMNS, USUAL_INTERVAL_S, MAX_INTERVALS = 150, 0.04, 6
"""The budget of reads is for a grid of this length and a frame of this interval. A slow source gets more for each."""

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
        self._admission = Admission(self._start, self._is_wanted)
        self.rejected = self._admission.rejected
        self._crawls = Crawls(recognizer, shared)
        self.just_read: list[Box] = []
        """The places of the new lines that have been read in the last frame."""
        self._wanted: list[Box] = []
        self._deferred: deque[tuple[Detection, Frame]] = deque(maxlen=MAX_LINES)
        """The latest detections that had to wait. If the source ends, the detector will not find them again."""
        self._read_s, self._interval_s = -math.inf, math.inf

    def __iter__(self) -> Iterator[Line]:
        return iter(self._lines)

    def __len__(self) -> int:
        return len(self._lines)

    @property
    def has_news(self) -> bool:
        return bool(self._active or self._crawls)

    def update(self, recent: Sequence[Frame]) -> None:
        """Tracks the lines into the last of the recent frames. An idle line is skipped until its check is due."""
        frame, self._active, self.just_read = recent[-1], [], []
        self._interval_s = frame.pts_s - recent[-2].pts_s if len(recent) > 1 else math.inf
        if ended := [line for line in self._lines if line.state is State.ENDED]:
            for line in ended:
                self._admission.note_outcome(line, frame.pts_s, ended=True)
            self._lines = [line for line in self._lines if line.state is not State.ENDED]
        for line in [line for line in self._lines if line.check_s <= frame.pts_s]:
            self._seek(line, recent)
        self._lines += self._crawls.update(self._active, recent)
        for line in self._active if self._crawls else ():
            if line.state is not State.CONFIRMED and self._crawls.is_piece(line):
                line.end()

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
        deferred = self._admission.admit(detections, self._lines, frame, starts)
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
        intervals = self._interval_s / USUAL_INTERVAL_S if len(recent) > 1 else 1
        most = self._recognizer.max_reads * min(max(round(intervals), 1), MAX_INTERVALS)
        spent = accumulate((line.track.window.grid.columns / USUAL_COLUMNS for line in due), initial=0)
        self._read([line for line, reads in zip(due[:most], spent, strict=False) if reads < most], recent)

    def take_wanted(self, now_s: float) -> list[Box]:
        """The places that the detector should search again."""
        wanted, self._wanted = self._wanted, []
        return wanted + self._crawls.take_vacated() + self.rejected.take_due(now_s)

    def finish(self, recent: Sequence[Frame]) -> None:
        """Reads all that is unread, and then the rivals that those reads start."""
        for line in self._lines:
            if line.visible and not line.is_junk:
                line.last_seen_s = max(line.last_seen_s, line.track.last_shown_s(recent))
        for _, waiting in groupby(reversed(self._deferred), key=lambda one: id(one[1])):
            detections, frames = zip(*waiting, strict=True)
            self._admission.admit(detections, self._lines, frames[0], MAX_LINES)
        for _ in range(RIVAL_READS):
            self._read([line for line in self._lines if line.is_unread], recent, last=True)

    def _seek(self, line: Line, recent: Sequence[Frame]) -> None:
        frame, was_visible = recent[-1], line.visible
        box = line.track.box_at(frame.pts_s)
        rows, columns = frame.luma.shape
        allowed = 0 <= box.x < columns and 0 <= box.y < rows and self._area.holds(box)
        line.update(recent, allowed)
        if line.is_fusing or line.track.misses:
            self._active.append(line)
        if was_visible and not line.visible and line.reading.text:
            self._wanted.append(box)
            # Its text may have changed, by too little for the detector to be called.
            box, readable = line.track.changed_at or box, line.reading.confidence >= READABLE_FROM or line.is_changing
            vacant = readable and line.track.hits and allowed and not self._is_taken(box)
            if vacant and (new := self._start(Detection(box, 1.0, line.reader.framing.dark), frame, line.track.plane)):
                new.follow(line)
        if line.state is State.ENDED or (not line.visible and line.is_junk and not line.urgency(frame.pts_s)):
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
                is_new = line.reading.confidence < READABLE_FROM and not line.reader.predecessor
                line.read(recent, last or not line.visible)
                if is_new and line.reading.confidence >= READABLE_FROM:
                    self._admission.note_text()
                    self.just_read.append(line.track.box)
                self._shared.stats.lap("recognize")
        index = LineIndex(self._lines, now_s)
        for line in sorted(due, key=lambda line: -line.track.box.length):
            self._resolve(line, index, recent)
            if line.state is State.TENTATIVE and line.reader.reads > 1 and line.track.box.height < LEGIBLE_PX:
                self._wanted.append(line.track.box)  # Another detection may have a better box.
            elif not line.schedule.promising:
                self._admission.note_outcome(line, now_s, ended=False)

    def _check_ends(self, line: Line) -> None:
        """Searches the latest frame around a legible line, which shows what lies beyond its grid, and what is new."""
        track, reader = line.track, line.reader
        box, frame = reader.framing.box.mapped(track.pose), track.frame
        if not (frame and reader.looks_like_text and box.height >= LEGIBLE_PX):
            return
        found = []
        if (
            self._second
            and reader.seconded is None
            and reader.score >= CLEAR_SCORE
            and (not line.is_cut or line.is_still)
        ):
            reader.seconded, found = False, self._second(frame, box)
            reader.goes_on = any(association.goes_on(box, one.box) for one in found)
        elif line.reading.support > 1 if reader.reads > 1 else not reader.seconded:
            along = find_along(self._shared.legible_locator, frame.plane(track.plane), box)
            found = [one for one in along if max(box.overhang(one.box)) >= GROWN_CAPS]
        track.line = reader.framing.box
        self._admission.admit(found, self._lines, frame, MAX_STARTS)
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
            association.succeed(winner, loser, now_s)
            self._end(loser, now_s, winner)
            if loser is line:
                return

    def _is_taken(self, box: Box) -> bool:
        """Whether a line that is being fused covers most of a place, or no more lines may be fused."""
        fusing = [line for line in self._active if not line.track.misses]
        return len(fusing) >= MAX_FUSING or any(line.may_be_text and line.track.box.cover(box) > 0.8 for line in fusing)

    def _end(self, line: Line, now_s: float, successor: Line | None = None) -> None:
        self._admission.note_outcome(line, now_s, ended=True)
        line.end(successor)

    def _is_wanted(self, box: Box) -> bool:
        return self._area.holds(box) and not self._crawls.holds(box)

    def _start(self, found: Detection, frame: Frame, plane: int | None = None) -> Line | None:
        """Only the second detector sees colour, so any other detection is in the luma, unless a plane is given."""
        if plane is None:
            plane = clearest_plane(frame, found.box) if found.seconded else 0
        track = Track(found.box, frame, plane=plane)
        if not (track.window and self._make_room()):
            return None
        reader = self._recognizer.line_reader(track, found.dark, self._shared)
        reader.seconded = found.seconded or None
        small = found.box.height < LEGIBLE_PX
        hurried = found.seconded or found.score >= SURE_SCORE or self._interval_s >= LOST_AFTER_S
        line = Line(track, reader, CAPACITY if self._thorough else LEARNING_FITS if small else 0, hurried)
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
