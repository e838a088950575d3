"""Decides when a line is read, and when more reads are no longer worth their cost."""

import math

import numpy as np

from streamsr.recognize.candidates import LEGIBLE_PX
from streamsr.recognize.reading import Reading
from streamsr.track.track import Track

FIRST_READS, RETRY_READS = 9, 3
"""A line is allowed so many reads at first, and so many at each retry."""
NO_TEXT_NATS, LEAST_NATS = -11.0, -8.0
"""These stand for the log odds of a read that found no text, and bound those of one that found some."""
GAIN_HEIGHTS_PX, GAIN_NATS = (3.2, 4.2), (1.5, 0.6)
"""A read may raise the log odds by this much, at and beyond these heights. Fusion helps the smallest text most."""
LONG_SYMBOLS = 7
"""What is not text seldom reads as more symbols than this, so a longer text's doubt is taken for each so many."""
FRESH_FRAMES, FRESH_SHARE = (3, 16), 0.45
"""A read waits for this share of the frames that the last one had, within these bounds, and for two new offsets."""
DEADLINE_S = 0.2
"""A fixed camera gives no new offsets. It is read anyway after this long, or longer if more frames are awaited."""
RETRY_S, RETRY_BACKOFF = (1.0, 300.0), 4
"""An unsure line is retried after a wait that grows by this factor, within these bounds, and is longer the less sure
the line is."""
RETRY_GROWTH = 1.1
"""It is also retried when it has grown by this factor, as text that nears does."""


class ReadSchedule:
    """This keeps the count of one line's reads, and what its track had gathered at the last of them."""

    def __init__(self, track: Track, hurried: bool = True) -> None:
        """Unless it is `hurried`, even legible text must last for three frames. Most false detections do not."""
        self._track, self._hurried = track, hurried
        self._reads = 0
        self.promising = True
        self._left, self._retry_s = FIRST_READS, RETRY_S[0]
        self.read_s, self._hits, self._offsets, self._growth = track.born_s, -1, 0, 1.0

    @property
    def has_news(self) -> bool:
        return self._track.hits > self._hits

    def urgency(self, now_s: float) -> float:
        """A read is due at 1 or more. Legible text is read at once, and small text when it has three frames."""
        track, fresh = self._track, self._track.hits - self._hits
        if self._hits < 0:
            return 2 if self._hurried and track.box.height >= LEGIBLE_PX else track.hits / 2
        wanted = min(max(FRESH_FRAMES[0], FRESH_SHARE * self._hits * (not self._has_grown)), FRESH_FRAMES[1])
        by_offsets = min(fresh / wanted, (track.window.offsets_gained - self._offsets) / 2)
        return max(by_offsets, (now_s - self.read_s) / DEADLINE_S * FRESH_FRAMES[0] / wanted) if fresh else 0

    def note_read(self, reading: Reading, cut: bool, now_s: float) -> None:
        """The line stays promising while its remaining reads could still bring it to even odds.

        The first read of small text has too few frames to judge by, and a line that is `cut` may yet come into view.
        """
        self.skip(now_s)
        nats, height_px = NO_TEXT_NATS, self._track.best_height_px
        if reading.text:
            nats = max(math.log(reading.confidence + 1e-30) * min(1, LONG_SYMBOLS / len(reading.text)), LEAST_NATS)
        self._left, self._reads = self._left - 1, self._reads + 1
        too_few_frames = self._reads == 1 and height_px < LEGIBLE_PX and len(reading.text) > 1
        early = bool(reading.text) and (self._reads <= RETRY_READS + 1 if cut else too_few_frames)
        gain = float(np.interp(height_px, GAIN_HEIGHTS_PX, GAIN_NATS))
        self.promising = early or (self._left > 0 and nats + gain * self._left > 0)

    def skip(self, now_s: float) -> None:
        track = self._track
        self.read_s, self._hits = now_s, track.hits
        self._offsets, self._growth = track.window.offsets_gained, track.growth

    def retry_if_due(self, reading: Reading, now_s: float) -> None:
        if self._has_grown:
            self.retry(now_s)
        elif reading.text and now_s - self.read_s > self._retry_s / max(reading.confidence, 1 / RETRY_BACKOFF**2):
            self._retry_s = min(RETRY_BACKOFF * self._retry_s, RETRY_S[1])
            self.retry(now_s)

    def retry(self, now_s: float) -> None:
        self.read_s, self._left, self.promising = now_s, max(self._left if self.promising else 0, RETRY_READS), True

    @property
    def _has_grown(self) -> bool:
        return self._track.growth > RETRY_GROWTH * self._growth
