"""Cuts a long file into parts, so that several workers can read it."""

import math
from dataclasses import dataclass
from itertools import pairwise

LEAD_IN_S = 10.0
"""A worker starts this long before its part, so that it knows what is in view at the cut."""
SHORTEST_S, USUAL_S, MOST_FOR_EACH_WORKER = 60.0, 600.0, 8
_TOLERANCE_S = 1e-4
"""Two workers may round one picture's time differently."""


@dataclass(frozen=True, slots=True)
class Part:
    """A part has the pictures of a file whose times are after `after_s`, up to and including `until_s`."""

    after_s: float = -math.inf
    until_s: float = math.inf

    @property
    def lead_in_from_s(self) -> float:
        return max(0.0, self.after_s - LEAD_IN_S)

    def begins_after(self, pts_s: float) -> bool:
        return pts_s <= self.after_s + _TOLERANCE_S

    def ends_before(self, pts_s: float) -> bool:
        return pts_s > self.until_s + _TOLERANCE_S

    def cuts(self, duration_s: float, workers: int) -> list[float]:
        """Returns where to cut the rest of the file, so that the workers finish together."""
        start_s = max(0.0, self.after_s)
        left_s = duration_s - start_s
        rounds = min(math.ceil(left_s / (workers * USUAL_S)), MOST_FOR_EACH_WORKER)
        count = min(workers * rounds, int(left_s / SHORTEST_S)) if workers > 1 else 1
        return [start_s + left_s * number / count for number in range(1, count)]

    def split(self, cuts: list[float]) -> list["Part"]:
        return [Part(*ends) for ends in pairwise([self.after_s, *cuts, self.until_s])]
