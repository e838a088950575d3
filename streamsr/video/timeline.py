"""Numbers a source's pictures, and turns its timestamps into a time that never falls."""

import math

from streamsr.video.clock import LiveClock

DEFAULT_INTERVAL_S = 1 / 25
REWIND_S = 1.0
"""A timestamp further back than this is a new clock. A nearer one is a glitch."""


class Timeline:
    """A timeline numbers and times the pictures of one source. It runs on across reconnections."""

    def __init__(self) -> None:
        self.index = -1
        self.pts_s = 0.0
        self.clock = LiveClock()
        """A live source's times pass through this afterwards."""
        self._interval_s = DEFAULT_INTERVAL_S
        self._max_gap_s = math.inf
        self._offset_s = math.nan
        self._floor_s = self._dropped_s = 0.0

    @property
    def interval_s(self) -> float:
        return self._interval_s

    @property
    def end_s(self) -> float:
        """When the current picture gives way to the next."""
        return self.pts_s + self._interval_s

    def begin(self, rate: float | None, max_gap_s: float) -> None:
        """Starts a connection that claims `rate` pictures a second. A jump beyond `max_gap_s` is a new clock."""
        self._interval_s = 1 / rate if rate and rate <= 240 else DEFAULT_INTERVAL_S
        self._max_gap_s = max(max_gap_s, 4 * self._interval_s)
        self._offset_s = math.nan
        self.clock.reconnect()

    def skip(self, outage_s: float) -> None:
        """Lets time pass with no pictures."""
        if self.index >= 0:
            self.pts_s += outage_s

    def drop(self, pictures: int) -> None:
        """Keeps the numbers of pictures that were never decoded, and allows for their time."""
        self.index += pictures
        self._dropped_s += pictures * self._interval_s

    def advance(self, stamp_s: float | None) -> float:
        """Moves to the next picture, whose own timestamp may be missing, repeated or wild."""
        pts_s = self.end_s if self.index >= 0 else 0.0
        if stamp_s is not None:
            step_s = stamp_s + self._offset_s - self.pts_s
            if not -REWIND_S < step_s <= self._max_gap_s + 2 * self._dropped_s:  # The first's step is NaN.
                self._offset_s = pts_s - stamp_s
            elif step_s > 1e-6:
                pts_s = stamp_s + self._offset_s
        self.index, self._dropped_s = self.index + 1, 0.0
        self.pts_s = max(pts_s, self._floor_s)
        return self.pts_s

    def second_field(self) -> float:
        """The time of the current picture's later field."""
        self._floor_s = self.pts_s + self._interval_s / 2
        return self._floor_s
