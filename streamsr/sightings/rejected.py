"""Remembers detections that could not be read, so that a fence or a bush is not tried again and again."""

from collections import deque
from dataclasses import dataclass

import cv2
import numpy as np

from streamsr.core.frame import Frame
from streamsr.core.geometry import Box, Pixels
from streamsr.detect.net import Detection
from streamsr.sightings.association import CLEAR_SCORE, SAME_LINE, SAME_SIZE

MAX_REJECTED = 256
FIRST_WAIT_S, BACKOFF, LONGEST_WAIT_S = 1.0, 5, 300.0
"""A detection that has failed is passed over for a time that grows by this factor with each failure."""
ROWS, SLACK = 6, 3
"""Its thumbnail has this many samples to its height, and may have moved by this many."""
ALIKE, BETTER_SCORE = 0.75, 0.05
"""A later one is the same if their thumbnails correlate this well, unless its score is so much higher."""


def _thumbnail(frame: Frame, box: Box, margin: int) -> Pixels:
    size = min(round(ROWS * box.length / box.height), 256) + 2 * margin, ROWS + 2 * margin
    to_frame, flags = box.crop_to_picture(ROWS, size)[:2], cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return np.asarray(cv2.warpAffine(frame.luma, to_frame, size, None, flags, cv2.BORDER_REPLICATE), np.uint8)


@dataclass(slots=True, eq=False)
class Attempt:
    """An attempt is a detection that got a line of its own."""

    found: Detection
    thumbnail: Pixels
    wait_s: float
    """How long the same detection is passed over, if this attempt fails."""
    until_s: float = 0.0

    def covers(self, found: Detection, frame: Frame) -> bool:
        """Whether another detection shows the same thing, and no more clearly."""
        mine, box = self.found.box, found.box
        if abs(box.x - mine.x) + abs(box.y - mine.y) > mine.length / 2 + mine.height:
            return False
        if (found.seconded, found.score - BETTER_SCORE) >= (self.found.seconded, self.found.score):
            return False
        if abs(np.log(box.height / mine.height)) > SAME_SIZE or min(mine.cover(box), box.cover(mine)) < SAME_LINE:
            return False
        around = _thumbnail(frame, mine, 1 + SLACK)
        return float(cv2.matchTemplate(around, self.thumbnail, cv2.TM_CCOEFF_NORMED).max()) > ALIKE


class RejectedRegions:
    """This holds the failed attempts of one source, each until its wait is over."""

    def __init__(self) -> None:
        self._failed: deque[Attempt] = deque(maxlen=MAX_REJECTED)
        self._recalled: deque[Attempt] = deque(maxlen=MAX_REJECTED)

    def attempt(self, found: Detection, frame: Frame) -> Attempt | None:
        """Returns None if the same has failed too lately."""
        same = [one for one in self._failed if one.covers(found, frame)]
        if any(frame.pts_s < one.until_s for one in same):
            return None
        wait_s = max((BACKOFF * one.wait_s for one in same), default=FIRST_WAIT_S)
        return Attempt(found, _thumbnail(frame, found.box, 1), min(wait_s, LONGEST_WAIT_S))

    def add(self, failed: Attempt, now_s: float, cut_short: bool = False) -> None:
        """An attempt that was `cut_short` proved little, so the first such need not wait.

        A clear detection may be text that was blurred or half hidden. The detector returns after its first two waits.
        """
        failed.until_s = now_s + failed.wait_s - cut_short * FIRST_WAIT_S
        if len(self._failed) == MAX_REJECTED:
            self._failed.remove(min(self._failed, key=lambda one: one.until_s))
        self._failed.append(failed)
        if failed.found.score >= CLEAR_SCORE and failed.wait_s <= BACKOFF * FIRST_WAIT_S:
            self._recalled.append(failed)

    def inherit(self, earlier: "RejectedRegions", shift_s: float) -> None:
        """Takes over the failures of an earlier recording of this view. The shift brings its times to this one's."""
        for failed in {*earlier._failed, *earlier._recalled}:
            failed.until_s += shift_s
        self._failed, self._recalled = earlier._failed, earlier._recalled

    def take_due(self, now_s: float) -> list[Box]:
        """The places that are worth another attempt, now that their wait is over."""
        due = [one for one in self._recalled if one.until_s <= now_s]
        for one in due:
            self._recalled.remove(one)
        return [one.found.box for one in due]
