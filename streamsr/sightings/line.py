"""A line is a track, the belief about its text, and its state."""

import math
from collections import deque
from collections.abc import Sequence

import numpy as np

from streamsr.core.frame import Frame
from streamsr.core.geometry import Box, Matrix
from streamsr.core.text import normalized_text
from streamsr.recognize.candidates import LEGIBLE_PX
from streamsr.recognize.reader import LineReader
from streamsr.recognize.reading import NO_TEXT, Reading
from streamsr.sightings.schedule import ReadSchedule
from streamsr.sightings.state import Facts, State, next_state
from streamsr.track.margins import MAX_CLEARANCE_CAPS, have_ends_moved
from streamsr.track.residuals import LEARNING_FITS
from streamsr.track.track import Track

CONFIRMED_FROM = 0.97
"""A line with this confidence needs no more reads."""
LOST_AFTER_S, COAST_S = 0.1, 0.5
"""A line is lost after this long out of sight, which rides out a bad frame. It is then sought for so much longer."""
SETTLE_S, UNSTEADY_SETTLE_S = 0.19, 0.6
"""A line's ends must hold for this long, or it may be a piece: text that is being typed, or uncovered.
Ends that have been seen to move must hold for longer, as typing has its pauses."""
MAX_UNSTEADY_S = 1.0
"""Ground that still changes after this long, while the text holds, is a moving background."""
GROWN_CAPS = 0.6
"""An end that moves by this much has gained or lost a character."""
ROOM_CAPS, MOVING_ROOM_CAPS = 0.3, 0.9
"""A line is cut unless it has this much room before the picture's edge. One that moves needs more than a space takes,
as its next word may be about to come in."""
CHECK_SHARE, CHECK_S, JUNK_CHECK_S = 0.06, (0.11, 0.45), (1.0, 5.0)
"""An idle line is checked after this share of its age, within these bounds. One with a digit may be a value that
lasts only a quarter of a second, so it keeps to the least."""
CHECK_PX = 10
"""It is checked sooner if it would move further than this, since the tracker seeks it little further."""
JUNK_BELOW = 0.1
"""An idle line with less confidence is seldom text, and a change to it matters little."""


class Line:
    """A line joins a track to its reader, and holds the state that says what is done with both."""

    def __init__(
        self, track: Track, reader: LineReader, fused_frames: int = LEARNING_FITS, hurried: bool = True
    ) -> None:
        """A confirmed line goes on fusing until it has `fused_frames`, since a poor image would hide a change."""
        self.track, self.reader, self.schedule = track, reader, ReadSchedule(track, hurried)
        self.state = State.TENTATIVE
        self.reading: Reading = NO_TEXT
        self.first_seen_s = self.last_seen_s = track.born_s
        self.appeared = False
        """Whether a recent frame shows that it was not there before `first_seen_s`."""
        self.settled = False
        """Whether its ends have held for long enough to be believed."""
        self.settle_s = SETTLE_S
        self.is_unsteady = False
        """Whether its ends were last seen to move."""
        self._margins_at = 0
        self.rivals: list[Line] = []
        """The other hypotheses of its extent that are still being read."""
        self.tried: deque[tuple[float, float, float]] = deque(maxlen=8)
        """The extents that have been tried: the overhang at each end, and the log of the ratio of heights."""
        self.contests, self.contested_s = 0, track.born_s
        """How many rivals it and its forerunners have met, and when the last began."""
        self.heir: Line | None = None
        """The line that was started at its place when it was lost. Once that reads as text, this one is not sought."""
        self.has_known_ends = False
        """Whether it took its ends from a line that changed in place."""
        self.successor: Line | None = None
        """The line that took its place."""
        self.check_s = -math.inf
        """When it must next be sought in a frame."""
        self._fused_frames = fused_frames
        self._grown_s = track.born_s
        self._missed_s = self._unseen_s = 0.0
        self._dated = False

    @property
    def visible(self) -> bool:
        return self.state not in (State.LOST, State.ENDED)

    @property
    def is_junk(self) -> bool:
        return self.reading.confidence < JUNK_BELOW

    @property
    def is_speck(self) -> bool:
        """Almost any mark reads as some one character, so that is not even a guess."""
        return self.is_junk and len(self.reading.text) == 1

    @property
    def may_be_text(self) -> bool:
        return not self.is_junk or (self.visible and not self.reader.reads)

    @property
    def is_fusing(self) -> bool:
        gathering = self.state is not State.REJECTED and not self.is_junk and self.track.hits < self._fused_frames
        return gathering or (self.schedule.promising and not self._is_sure)

    @property
    def is_changing(self) -> bool:
        """Whether a part of a legible value has just changed, as a digit of a display does."""
        return bool(self.track.changed_at) and self.track.box.height >= LEGIBLE_PX and self._may_be_value

    @property
    def is_still(self) -> bool:
        return math.hypot(*self.track.motion.travel) < 1.5 * self.track.box.height

    @property
    def is_cut(self) -> bool:
        """Whether it may go on beyond the picture's edge."""
        track = self.track
        stays = self.is_still and track.hits > 0 and track.motion.speed < GROWN_CAPS * track.box.height
        return not track.has_room(self.reader.framing.box, ROOM_CAPS if stays else MOVING_ROOM_CAPS)

    @property
    def is_unread(self) -> bool:
        """Whether a last read could add anything."""
        return self.schedule.promising and not self._is_sure and self.schedule.has_news

    def update(self, recent: Sequence[Frame], allowed: bool = True, near: Box | None = None) -> None:
        """Seeks the line in the last of the recent frames, if the zones allow that."""
        track, frame, skipped = self.track, recent[-1], self.check_s > -math.inf
        allowed = allowed and not (self.heir and self.heir.may_be_text)
        if allowed and track.update(frame, self.is_fusing, near):
            self.last_seen_s, self._unseen_s = frame.pts_s, 0.0
            if self.state is not State.TENTATIVE and not self._is_sure:
                self.schedule.retry_if_due(self.reading, frame.pts_s)
        elif not near:
            if not allowed:
                track.miss()
            if track.misses == 1:
                earlier = list(recent)[:-1]
                self._missed_s = earlier[-1].pts_s if earlier else track.seen_s
                if skipped and not self.is_junk:
                    self.last_seen_s = track.last_shown_s(earlier)
            self._unseen_s = frame.pts_s - self._missed_s
        self._transition()

    def urgency(self, now_s: float) -> float:
        """A read is due at 1 or more."""
        if self.state is not State.TENTATIVE:
            return math.inf if self.state is State.LOST and self.is_unread and self._is_worth_a_last_read else 0
        if self.has_known_ends and not self.settled and self.track.seen_s - self._grown_s >= self.settle_s:
            return 1.0  # It may not last much longer.
        if self.reading.confidence >= CONFIRMED_FROM:  # Only its ends are in doubt.
            return float(self.track.seen_s - self.schedule.read_s >= SETTLE_S)
        return self.schedule.urgency(now_s)

    def read(self, recent: Sequence[Frame], last: bool) -> None:
        """Reads the line, whose reader has been prepared. `last` says that no more frames will show it."""
        track, before, now_s = self.track, self.track.line, recent[-1].pts_s
        reading = self.reader.read(cut := self.is_cut, last)
        # The last frames of a line that is going are often its worst, so the same text is no less sure for them.
        is_same = last and not cut and normalized_text(reading.text) == normalized_text(self.reading.text)
        self.reading = self.reading if is_same and reading.confidence < self.reading.confidence else reading
        self.schedule.note_read(self.reading, cut, now_s)
        track.line = self.reader.framing.box
        if self.reader.reads > 1 and max(before.overhang(track.line)) > GROWN_CAPS:
            self._grown_s = track.seen_s
        matters = bool(self.reading.text) and (self.schedule.promising or not self.is_junk)
        if matters and not self.settled and track.box.height >= LEGIBLE_PX:
            self._watch_margins()
        self.settled = track.seen_s - self._grown_s >= self.settle_s
        if matters and not self._dated and (track.hits >= 2 or last):
            self._dated, self.first_seen_s = True, track.first_shown_s(recent)
            self.appeared = self.first_seen_s > recent[0].pts_s
        if matters:
            self._centre_grid()
        self._transition()

    def read_still(self, image: Frame, to_frame: Matrix, first_seen_s: float) -> None:
        """Reads a line that lies in a stitched image, and moves it to its place in the frame, where it is lost."""
        self.reader.seconded = True
        for _ in range(2):
            self.reader.prepare()
            self.read([image], last=True)
        self.track.pose = to_frame @ self.track.pose
        self.track.line, self.first_seen_s, self.settled = self.track.line, first_seen_s, True
        self._unseen_s, self.schedule.promising = LOST_AFTER_S, False
        self._transition()

    def second(self, now_s: float) -> None:
        """The second detector has found this line too, so it is worth the second reader's time."""
        if not self.reader.seconded:
            self.reader.seconded = True
            if not self._is_sure:
                self.schedule.retry(now_s)
                self._transition()

    def inherit(self, earlier: "Line") -> None:
        """An earlier line showed the same text, and was lost. This one goes on with its evidence."""
        self.reader.adopt(earlier.reader)
        self._dated, self.first_seen_s, self.appeared = True, earlier.first_seen_s, earlier.appeared
        if normalized_text(earlier.reading.text) == normalized_text(self.reading.text):
            self._grown_s = earlier._grown_s
            self.reading = max(self.reading, earlier.reading, key=lambda reading: reading.confidence)
            self.settled = self.track.seen_s - self._grown_s >= self.settle_s
        earlier.end()
        self._transition()

    def follow(self, lost: "Line") -> None:
        """This line was started where another was lost. If only a part of that changed, the rest is known already."""
        self.reader.predecessor, lost.reader.predecessor, lost.heir = lost.reader, None, self
        if lost.is_changing:
            self.track.carry_on(lost.track)
            self.reader.seconded, self.tried, self.has_known_ends = lost.reader.seconded, lost.tried.copy(), True
            self._grown_s = self._grown_s if lost.is_unsteady else max(lost.track.seen_s, self._grown_s - LOST_AFTER_S)

    def meet(self, rival: "Line", extent: tuple[float, float, float]) -> None:
        """Another line has been started on the same text, with this extent."""
        self.tried.append(extent)
        self.contested_s, self.rivals = rival.track.born_s, [rival, *(one for one in self.rivals if one.visible)]

    def unsettle(self) -> None:
        """An end may have moved, so the ends must hold afresh, and for longer."""
        self.is_unsteady = True
        if self.track.seen_s - self.track.born_s < MAX_UNSTEADY_S:
            self._grown_s, self.settle_s, self.settled = self.track.seen_s, UNSTEADY_SETTLE_S, False
            self._transition()

    def wake(self) -> None:
        """The detector was called to its place, so its text may have changed."""
        self.check_s = min(self.check_s, self.track.seen_s + (JUNK_CHECK_S if self.is_junk else CHECK_S)[0])

    def end(self, successor: "Line | None" = None) -> None:
        self.successor, self.heir, self.rivals = successor, None, []
        self._transition(ended=True)

    @property
    def _may_be_value(self) -> bool:
        return (self.has_known_ends or not self.is_junk) and any(map(str.isdigit, self.reading.text))

    @property
    def _is_sure(self) -> bool:
        return self.settled and self.reading.confidence >= CONFIRMED_FROM

    @property
    def _is_worth_a_last_read(self) -> bool:
        """A false detection is usually lost within a frame or two. A legible line needs no more than that."""
        return self.track.hits > 3 or self.schedule.urgency(self.track.seen_s) >= 1 or bool(self.reading.text)

    def _transition(self, ended: bool = False) -> None:
        expired = ended or (self.track.misses > 1 and self._unseen_s > COAST_S)
        visible = self._unseen_s < LOST_AFTER_S
        facts = Facts(expired, visible, self._is_sure, self.schedule.promising, bool(self.reading.text))
        self.state = next_state(self.state, facts)
        self.check_s = self._next_check_s()
        if not self.is_unread and self.state is not State.TENTATIVE:
            self.track.frame = None

    def _next_check_s(self) -> float:
        track = self.track
        if self.is_fusing or track.misses or (track.suspects_change and not self.is_junk):
            return -math.inf
        least_s, most_s = JUNK_CHECK_S if self.is_junk else CHECK_S
        wait_s = min(max(CHECK_SHARE * (track.seen_s - track.born_s) * (not self._may_be_value), least_s), most_s)
        return track.seen_s + min(wait_s, CHECK_PX / (track.motion.speed + 1e-6))

    def _watch_margins(self) -> None:
        """Compares the line's ends with what the last read saw of them."""
        window, (line, dark, *_) = self.track.window, self.reader.framing
        whole = (one for one in reversed(window.observations) if one.shows(line, MAX_CLEARANCE_CAPS))
        latest = next(whole, window.observations[0])
        earlier = next((one for one in window.observations if one.number >= self._margins_at), latest)
        if earlier.number < latest.number:
            self.is_unsteady = False
            if have_ends_moved(earlier.enlarged(window.grid), latest.enlarged(window.grid), line, dark, self.is_still):
                self.unsettle()
        self._margins_at = latest.number

    def _centre_grid(self) -> None:
        """Lays a new grid if the line has turned out to lie elsewhere on this one."""
        line, expected = self.track.line, self.track.window.grid.box
        off_caps = float(np.abs(line.corners() - expected.corners()).max()) / expected.height
        if abs(math.log(line.height / expected.height)) > 0.2 or off_caps > 0.45:
            self.reader.move(self.track.reframe(line), self.track.line)
