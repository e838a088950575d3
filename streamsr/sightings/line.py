"""The life of one line: when it is followed, when it is read, and when it may sleep."""

import math
from dataclasses import replace

from streamsr.core.frame import Frame
from streamsr.core.zones import Area
from streamsr.recognize.verdict import LONG, NO_TEXT, Verdict
from streamsr.sightings.duds import Try
from streamsr.sightings.examine import Examiner
from streamsr.track.track import SETTLING_HITS
from streamsr.track.window import CAPACITY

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
NO_HOPE, FAINT_PX = 0.01, 4.0
"""Nor, unless it is smaller than this, do they help what is no text at first, or reads this badly later."""
DOZE, JUNK_DOZE = (0.06, 0.15, 0.79), (0.4, 0.99, 4.99)
"""A sleeping line is checked after this share of its age, but after at least and at most so many seconds."""
DOZE_PX = 10
"""Or sooner, if it would move this far."""
RETRY_S, RETRY_BACKOFF, LOOK_GROWTH = (10.0, 300.0), 3, 1.1
"""One that is not settled is looked at again after longer and longer, or when it has grown so much."""
NEEDED_LOOKS = 3
"""Under load, a line gets only these, and one more if it is lost while awake."""
CLEAR_END_CAPS, NEAR_END_CAPS, NEAR_END_WAIT_S = 0.9, 0.3, 0.8
WHOLE_AT_EDGE = 0.3
"""The probability that a line which touches the picture's edge ends there."""


class Line:
    def __init__(self, examiner: Examiner, thorough: bool, attempt: Try | None) -> None:
        """A `thorough` line fills its window even when it has been read, for the sake of its picture."""
        self.examiner, self.track, self._thorough = examiner, examiner.track, thorough
        self.attempt = attempt
        """The detection that started it, until that is known to have failed."""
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
        self._retry_s = RETRY_S[0]
        self.dozes_until_s = -math.inf

    @property
    def lost(self) -> bool:
        return self.track.misses >= LOST_MISSES

    @property
    def settled(self) -> bool:
        return self.confirmed and self.verdict.confidence >= SURE

    def is_gone(self, now_s: float) -> bool:
        return self.lost and (self.track.hits < MIN_HITS or now_s - self.track.seen_s > DROPPED_S or self._blanks > 0)

    @property
    def is_extra(self) -> bool:
        """Whether another look is among the least useful work."""
        return self.examiner.looks >= NEEDED_LOOKS and not self.lost and (self.confirmed or not self.verdict.text)

    def skip_look(self, now_s: float) -> None:
        """It goes on fusing for the next, unless that is of little use. Then it sleeps until its retry."""
        track = self.track
        self._looked_s, self._looked_offsets = now_s, track.window.offsets_gained
        track.fusing = not self.is_junk and track.hits < 2 * CAPACITY

    def follow(self, frame: Frame, area: Area) -> None:
        track = self.track
        if not area.whole and not area.holds(track.box_at(frame.pts_s)):
            track.miss(frame)
            return
        followed = track.follow(frame)
        if self.settled:
            track.fusing = self._is_gathering()
        elif followed and not track.fusing:
            grown = track.growth > LOOK_GROWTH * self._looked_growth
            waited_s = (frame.pts_s - self._looked_s) / (RETRY_BACKOFF if self.is_junk else 1)
            if grown or (self.verdict.text and waited_s > self._retry_s):
                track.fusing, self._patience = True, 2 if self._blanks else 3
                self._retry_s = self._retry_s if grown else min(RETRY_BACKOFF * self._retry_s, RETRY_S[1])
        self._doze()

    @property
    def is_junk(self) -> bool:
        return self.verdict.confidence < 2 * HOPELESS

    def rouse(self) -> None:
        """The detector was called to its place, so its text may have changed."""
        self.dozes_until_s = min(self.dozes_until_s, self.track.seen_s + (JUNK_DOZE if self.is_junk else DOZE)[1])

    def _doze(self) -> None:
        track, junk = self.track, self.is_junk
        if track.fusing or track.misses or (track.uneasy and not junk):
            self.dozes_until_s = -math.inf
            return
        share, least_s, most_s = JUNK_DOZE if junk else DOZE
        doze_s = min(max(share * (track.seen_s - track.born_s), least_s), most_s)
        self.dozes_until_s = track.seen_s + min(doze_s, DOZE_PX / (math.hypot(*track.drift) + 1e-6))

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
        self._patience -= self._disappointment()
        self.confirmed = bool(self.verdict.text and (last or (before.text and not self.examiner.growing)))
        if self.confirmed and not track.has_room(CLEAR_END_CAPS):
            self._doubt_its_ends(last)
        spent = self._blanks >= PATIENCE_BLANKS or self._patience <= 0
        track.fusing = self._is_gathering() if self.settled else not spent
        self._doze()

    def _disappointment(self) -> int:
        """How many looks' patience the last one has used."""
        track, verdict, first = self.track, self.verdict, self.examiner.looks == 1
        if self.examiner.seconded and verdict.text:
            return 1
        hopeless = verdict.confidence < NO_HOPE and len(verdict.text) < LONG and not (first and verdict.text)
        if hopeless and track.best_height_px >= FAINT_PX:
            return PATIENCE_LOOKS if first or verdict.text else PATIENCE_LOOKS // 2
        legible = track.best_height_px > LEGIBLE_PX and track.window.noise < QUIET
        return 2 if legible and verdict.confidence < HOPELESS else 1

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
