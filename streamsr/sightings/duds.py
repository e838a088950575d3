"""Remembers what has been tried and could not be read, so that a fence or a bush is not tried again and again."""

from collections import deque
from dataclasses import dataclass

import cv2
import numpy as np

from streamsr.core.frame import Frame
from streamsr.core.geometry import Box, Pixels, similarity
from streamsr.detect.net import Detection

MAX_DUDS = 256
FIRST_WAIT_S, BACKOFF, LONGEST_WAIT_S = 1.0, 5, 300.0
ROWS, SLACK = 6, 3
"""A dud's picture has this many samples to its height, and may have moved by this many."""
ALIKE, BETTER_SCORE = 0.75, 0.05
RECALLED_SCORE, RECALLED_WITHIN_S = 0.8, 5.0
"""So clear a detection may be text that was blurred or half hidden. The detector is called back after short waits."""


def _picture(frame: Frame, box: Box, margin: int) -> Pixels:
    size = min(round(ROWS * box.length / box.height), 256) + 2 * margin, ROWS + 2 * margin
    to_frame = similarity(box.x, box.y, box.height / ROWS, box.angle) @ similarity((1 - size[0]) / 2, (1 - size[1]) / 2)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return np.asarray(cv2.warpAffine(frame.luma, to_frame[:2], size, None, flags, cv2.BORDER_REPLICATE), np.uint8)


@dataclass(slots=True, eq=False)
class Try:
    """A detection that got a line of its own."""

    found: Detection
    picture: Pixels
    wait_s: float
    """How long the same detection is passed over, if this try fails."""
    until_s: float = 0.0

    def is_like(self, box: Box, frame: Frame) -> bool:
        mine = self.found.box
        if abs(box.x - mine.x) + abs(box.y - mine.y) > mine.length / 2 + mine.height:
            return False
        if not 0.7 < box.height / mine.height < 1.4 or min(mine.cover(box), box.cover(mine)) < 0.55:
            return False
        around = _picture(frame, mine, 1 + SLACK)
        return float(cv2.matchTemplate(around, self.picture, cv2.TM_CCOEFF_NORMED).max()) > ALIKE


class Duds:
    def __init__(self) -> None:
        self._failed: deque[Try] = deque(maxlen=MAX_DUDS)
        self._recalled: deque[Try] = deque(maxlen=MAX_DUDS)

    def attempt(self, found: Detection, frame: Frame) -> Try | None:
        """None if the same has failed too lately. Each failure makes the wait longer."""
        as_clear = (one for one in self._failed if found.score < one.found.score + BETTER_SCORE)
        same = [one for one in as_clear if one.is_like(found.box, frame)]
        if any(frame.pts_s < one.until_s for one in same):
            return None
        wait_s = max((BACKOFF * one.wait_s for one in same), default=FIRST_WAIT_S)
        return Try(found, _picture(frame, found.box, 1), min(wait_s, LONGEST_WAIT_S))

    def add(self, failed: Try, now_s: float) -> None:
        failed.until_s = now_s + failed.wait_s
        if len(self._failed) == MAX_DUDS:
            self._failed.remove(min(self._failed, key=lambda one: one.until_s))
        self._failed.append(failed)
        if failed.found.score >= RECALLED_SCORE and failed.wait_s <= RECALLED_WITHIN_S:
            self._recalled.append(failed)

    def take_due(self, now_s: float) -> list[Box]:
        """The places that are worth another try, now that their wait is over."""
        due = [one for one in self._recalled if one.until_s <= now_s]
        for one in due:
            self._recalled.remove(one)
        return [one.found.box for one in due]
