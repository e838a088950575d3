"""Finds the cells of the picture that have changed, on a thumbnail."""

import cv2
import numpy as np
from numpy.typing import NDArray

from streamsr.core.geometry import Pixels
from streamsr.core.kernel import kernel
from streamsr.core.zones import CELL, Area

SHRINK = 4
CHANGE_GREYS = 10
FIRST_SWING = 80
"""Until a place has been watched, it is taken to swing by this many greys."""
FORGET_S, KEPT = 1.0, 0.93
"""This share of a place's swing is remembered after that time."""
UNSETTLED_S = 3.0
"""For this long after a change, a cell's reference is refreshed now and then. Otherwise the edges of a sign that has
passed would stay in it, and the next sign would be taken for sway."""
STILL, SWAYED, NEW = 0, 1, 2
"""A swayed cell has changed by no more than a swaying camera explains."""


@kernel("u1(u1, u1)")
def _apart(a: int, b: int) -> int:
    return max(a, b) - min(a, b)


@kernel("void(u2[:, ::1], u1[:, ::1], u1[:, ::1], u1[:, :])")
def _compare(pairs: NDArray[np.uint16], before: Pixels, swing: Pixels, cells: Pixels) -> None:
    """Mark the cells, and bring `before` and `swing` up to date. Each of `pairs` holds two greys, whose mean counts.

    A sway moves each grey towards its neighbours', and back. So a change is put down to it if the place has swung that
    far before, and has neighbours that differ as much. A road that cars have crossed has no such neighbours.
    """
    rows, columns = pairs.shape
    here, steps = np.empty(columns, np.uint8), np.empty(columns, np.uint8)
    slack, states = np.empty(columns, np.uint8), np.zeros(columns, np.uint8)
    above = before[0].copy()
    for y in range(rows):
        old, below, swung, pair = before[y], before[min(y + 1, rows - 1)], swing[y], pairs[y]
        for x in range(columns):
            here[x] = ((pair[x] & 255) + (pair[x] >> 8)) >> 1
        for x in range(columns):
            slack[x] = max(_apart(above[x], old[x]), _apart(below[x], old[x])) >> 1
        middle, right, inner = old[1:], old[2:], slack[1:]
        for x in range(columns - 2):
            inner[x] += max(_apart(old[x], middle[x]), _apart(right[x], middle[x])) >> 1
        for x in range(columns):
            steps[x], above[x] = _apart(here[x], old[x]), old[x]
        for x in range(columns):
            new = steps[x] > CHANGE_GREYS + min(swung[x], 2 * slack[x])
            states[x] = max(states[x], (steps[x] > CHANGE_GREYS) + new)
            old[x] = here[x] if new else old[x]
        for x in range(columns):
            swung[x] = max(swung[x], 2 * min(steps[x], 127) * (steps[x] > CHANGE_GREYS))
        if (y + 1) * SHRINK % CELL == 0 or y + 1 == rows:
            for x in range(columns):
                cell = y * SHRINK // CELL, x * SHRINK // CELL
                cells[cell] = max(cells[cell], states[x])
            states[:] = 0


def _greys(pairs: NDArray[np.uint16]) -> Pixels:
    return (((pairs & 255) + (pairs >> 8)) >> 1).astype(np.uint8)


class Changes:
    """This compares each frame with a running thumbnail of the earlier ones, which have the same size."""

    def __init__(self, area: Area, luma: Pixels, now_s: float) -> None:
        self._area = area
        rows, columns = (side // SHRINK for side in luma[area.pixels].shape)
        self._before = np.zeros((rows, columns), np.uint8)
        if self._before.size:
            self._before[:] = _greys(self._pairs(luma))
        self._swing = np.full_like(self._before, FIRST_SWING)
        self._forgot_s = now_s
        self._changed_s = np.full(area.cells[area.bounds].shape, -np.inf)

    def since_last(self, luma: Pixels, now_s: float) -> Pixels:
        """Returns STILL, SWAYED or NEW for each cell."""
        cells = np.zeros(self._area.cells.shape, np.uint8)
        if self._before.size:
            pairs, inside = self._pairs(luma), cells[self._area.bounds]
            _compare(pairs, self._before, self._swing, inside)
            self._changed_s[inside == NEW] = now_s
            if now_s - self._forgot_s >= FORGET_S:
                self._forget(pairs, now_s)
        return cells * self._area.cells

    def _forget(self, pairs: NDArray[np.uint16], now_s: float) -> None:
        self._swing, self._forgot_s = (self._swing * np.float32(KEPT)).astype(np.uint8), now_s
        side, (rows, columns) = CELL // SHRINK, self._before.shape
        unsettled = self._changed_s > now_s - UNSETTLED_S
        if unsettled.any():
            np.copyto(self._before, _greys(pairs), where=unsettled.repeat(side, 1).repeat(side, 0)[:rows, :columns])

    def _pairs(self, luma: Pixels) -> NDArray[np.uint16]:
        """Every other row is enough, and OpenCV is far quicker at halving than at any other factor."""
        rows, columns = self._before.shape
        image = luma[self._area.pixels][: rows * SHRINK : 2, : columns * SHRINK]
        return cv2.resize(image, (2 * columns, rows), interpolation=cv2.INTER_AREA).view(np.uint16)
