"""Holds a live source's timestamps to the time that really passes.

Some cameras stamp their frames at a rate that they do not reach, or leave out a pause. Times of arrival are honest, but
the network delays them unevenly. It can only delay, though, so the frame that is least late in each second shows the
real time. Those frames, the anchors, give the rate and the offset in `time = rate * timestamp + offset`.
"""

import statistics
from collections import deque
from typing import NamedTuple

ANCHOR_EVERY_S = 1.0
RATE_ANCHORS, OFFSET_ANCHORS = 9, 4
"""The rate is the median over so many anchors. A delay counts as real time once it has lasted for so many."""
SLEW_S = 1.0
"""This is the time constant with which a new offset takes effect, so that motion between frames stays smooth."""


class _Arrival(NamedTuple):
    delay_s: float
    """The time of arrival less the scaled timestamp. Only its changes mean anything."""
    stamp_s: float
    at_s: float


class LiveClock:
    """A live clock corrects the timestamps of one source. It runs on across reconnections, and never goes back."""

    def __init__(self) -> None:
        self._rate = 1.0
        self._rates = deque([1.0], maxlen=RATE_ANCHORS)
        self._stamp_s = self._scaled_s = self._offset_s = 0.0
        self.reconnect()

    def reconnect(self) -> None:
        """Starts a connection, which has a latency of its own."""
        self._anchors: deque[_Arrival] = deque(maxlen=OFFSET_ANCHORS)
        self._least_late: _Arrival | None = None
        self._at_s: float | None = None
        self._target_s, self._latency_s, self._since_anchor_s = self._offset_s, 0.0, 0.0

    def correct(self, stamp_s: float, at_s: float) -> float:
        """Returns the real time of a frame that arrived at `at_s`. Timestamps must not fall."""
        # The step across an outage is real time already.
        step_s = (stamp_s - self._stamp_s) * (1.0 if self._at_s is None else self._rate)
        self._stamp_s, self._scaled_s = stamp_s, self._scaled_s + step_s
        self._offset_s += max((self._target_s - self._offset_s) * min(1.0, step_s / SLEW_S), -step_s / 2)
        # A stall counts for little, so that the burst after it is among the frames that an anchor is chosen from.
        self._since_anchor_s += 0.0 if self._at_s is None else min(at_s - self._at_s, ANCHOR_EVERY_S / 2)
        self._at_s, arrival = at_s, _Arrival(at_s - self._scaled_s, stamp_s, at_s)
        self._least_late = min(self._least_late or arrival, arrival)
        if self._since_anchor_s >= ANCHOR_EVERY_S:
            self._add_anchor(self._least_late)
            self._least_late, self._since_anchor_s = None, 0.0
        return self._scaled_s + self._offset_s

    def _add_anchor(self, anchor: _Arrival) -> None:
        if not self._anchors:
            self._latency_s = anchor.delay_s - self._offset_s
        elif anchor.stamp_s > (last := self._anchors[-1]).stamp_s:
            self._rates.append((anchor.at_s - last.at_s) / (anchor.stamp_s - last.stamp_s))
        self._anchors.append(anchor)
        if len(self._rates) >= 3:  # A median of fewer would not outvote a stall.
            self._rate = statistics.median(self._rates)
        self._target_s = min(self._anchors).delay_s - self._latency_s
