"""The life of one line: when it is followed, when it is read, and when it may sleep."""

import math
from dataclasses import replace

from streamsr.recognize.verdict import NO_TEXT, Verdict
from streamsr.sight.examine import Examiner
from streamsr.track.track import SETTLING_HITS
from streamsr.track.window import CAPACITY
from streamsr.video.frame import Frame

SURE = 0.97
"""A line read with this confidence is settled."""
ALIASED_PX = 8
LOST_MISSES, DROPPED_S = 3, 0.5
FIRST_LOOK_HITS, MIN_HITS = 2, 4
DEADLINE_S = 0.2
"""A fixed camera on fixed text gives no new offsets. It is read anyway, after this long."""
PATIENCE_LOOKS, PATIENCE_BLANKS = 9, 2
"""A line sleeps after so many looks that did not settle it, or so many in a row that found no text."""
HOPELESS, LEGIBLE_PX, QUIET = 0.05, 5.5, 0.1
"""More frames seldom help what is large and quiet enough to read and reads this badly, so it gets fewer looks."""
DOZE_S, JUNK_DOZE_S, DOZE_PX = 0.16, 1.0, 10
"""A sleeping line is checked this often, or sooner if it would move this far."""
RETRY_S, LOOK_GROWTH = 10.0, 1.1
"""One that is not settled is looked at again after this long, or when it has grown so much."""
CLEAR_END_CAPS, NEAR_END_CAPS, NEAR_END_WAIT_S = 0.9, 0.3, 0.8
WHOLE_AT_EDGE = 0.3
"""The chance that a line which touches the picture's edge ends there."""


class Line:
    def __init__(self, examiner: Examiner, thorough: bool) -> None:
        """A `thorough` line fills its window even when it has been read, for the sake of its picture."""
        self.examiner, self.track, self._thorough = examiner, examiner.track, thorough
        self.verdict: Verdict = NO_TEXT
        self.confirmed = False
        """Whether the verdict rests on enough to be told."""
        self.rivalled_s = self.track.born_s
        """When another detection on this line last got a track of its own."""
        self.rivalled_caps = 0.0
        """By how much the longest of those was longer, and still did not replace it."""
        self._looked_s, self._looked_hits, self._looked_offsets = self.track.born_s, 0, 0
        self._looked_growth = 1.0
        self._patience, self._blanks = PATIENCE_LOOKS, 0

    @property
    def lost(self) -> bool:
        return self.track.misses >= LOST_MISSES

    @property
    def settled(self) -> bool:
        return self.confirmed and self.verdict.confidence >= SURE

    def is_gone(self, now_s: float) -> bool:
        return self.lost and (self.track.hits < MIN_HITS or now_s - self.track.seen_s > DROPPED_S or self._blanks > 0)

    def follow(self, frame: Frame) -> None:
        track = self.track
        if not track.fusing and not track.misses:
            elapsed_s = frame.pts_s - track.seen_s
            doze_s = JUNK_DOZE_S if self.verdict.confidence < 2 * HOPELESS else DOZE_S
            if elapsed_s < doze_s and elapsed_s * math.hypot(*track.drift) < DOZE_PX:
                return
        followed = track.follow(frame)
        if self.settled:
            track.fusing = self._is_gathering()
        elif followed and not track.fusing:
            grown = track.growth > LOOK_GROWTH * self._looked_growth
            if grown or frame.pts_s - self._looked_s > RETRY_S:
                track.fusing, self._patience = True, 2 if self._blanks else 3

    def urgency(self, now_s: float) -> float:
        """A look is due at 1 or more: when the window has enough new offsets, or on a deadline. Both back off."""
        track, fresh = self.track, self.track.hits - self._looked_hits
        if not track.fusing or not fresh or self.settled:
            return 0
        if not self.examiner.looks:
            return fresh / FIRST_LOOK_HITS
        if self.lost:
            return math.inf if track.hits >= MIN_HITS else 0
        grown = track.growth > LOOK_GROWTH * self._looked_growth
        wanted = 3 if grown else min(max(3, 0.45 * self._looked_hits), 16)
        offsets = track.window.offsets_gained - self._looked_offsets
        return max(min(fresh / wanted, offsets / 2), (now_s - self._looked_s) / (DEADLINE_S * wanted / 3))

    @property
    def unread(self) -> bool:
        """Whether a last look could change anything."""
        awake = self.track.fusing and not self.settled and not self._blanks
        return awake and (self.track.hits > self._looked_hits or not self.confirmed)

    def look(self, now_s: float, last: bool = False) -> None:
        track, before = self.track, self.verdict
        last = last or self.lost
        self.verdict = self.examiner.look(last)
        self._looked_s, self._looked_hits, self._looked_offsets = now_s, track.hits, track.window.offsets_gained
        self._looked_growth = track.growth
        self._blanks = 0 if self.verdict.text else self._blanks + 1
        legible = track.best_height_px > LEGIBLE_PX and track.window.noise < QUIET
        self._patience -= 2 if legible and self.verdict.confidence < HOPELESS else 1
        self.confirmed = bool(self.verdict.text and (last or (before.text and not self.examiner.growing)))
        if self.confirmed and not track.has_room(CLEAR_END_CAPS):
            self._doubt_its_ends(last)
        spent = self._blanks >= PATIENCE_BLANKS or self._patience <= 0
        track.fusing = self._is_gathering() if self.settled else not spent

    def _is_gathering(self) -> bool:
        """A small line goes on fusing for a while once it is settled, since a poor image would hide a change."""
        if self._thorough:
            return self.track.hits < CAPACITY
        return self.track.hits < SETTLING_HITS and self.track.box.height < ALIASED_PX

    def _doubt_its_ends(self, last: bool) -> None:
        """Text at the picture's edge could go on beyond it. Wait to see, unless it stays put and no more will show."""
        track = self.track
        stays = math.hypot(*track.travel) < 1.5 * track.box.height
        self.confirmed = stays and (last or track.seen_s - track.born_s >= NEAR_END_WAIT_S)
        if not track.has_room(NEAR_END_CAPS):
            self.verdict = replace(self.verdict, confidence=self.verdict.confidence * WHOLE_AT_EDGE)
