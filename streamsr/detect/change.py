"""Finds the cells of the picture that have changed, on a thumbnail."""

import cv2
import numpy as np
from numpy.typing import NDArray

from streamsr.core.geometry import Pixels
from streamsr.core.kernel import kernel
from streamsr.core.zones import CELL, Area, Cells

SHRINK = 4
SIDE = CELL // SHRINK
"""The side of a cell in the thumbnail."""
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


@kernel("void(u2[:, ::1], u1[:, :], u1[:, ::1], u1[:, ::1], u1[:, :])")
def _compare(pairs: NDArray[np.uint16], now: Pixels, before: Pixels, swing: Pixels, cells: Pixels) -> None:
    """Mark the cells, and update `now`, `before` and `swing`. Each of `pairs` holds two greys, whose mean counts.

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
            now[y, x] = here[x]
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
        self.thumbnail: Pixels = np.zeros(SIDE * np.array(area.cells.shape), np.uint8)
        """The latest frame, in whole cells."""
        top, left = (SIDE * span.start for span in area.bounds)
        self._now = self.thumbnail[top : top + rows, left : left + columns]
        self._swing = np.full_like(self._before, FIRST_SWING)
        self._forgot_s = now_s
        self._changed_s = np.full(area.cells[area.bounds].shape, -np.inf)

    def since_last(self, luma: Pixels, now_s: float) -> Pixels:
        """Returns STILL, SWAYED or NEW for each cell."""
        cells = np.zeros(self._area.cells.shape, np.uint8)
        if self._before.size:
            pairs, inside = self._pairs(luma), cells[self._area.bounds]
            _compare(pairs, self._now, self._before, self._swing, inside)
            self._changed_s[inside == NEW] = now_s
            if now_s - self._forgot_s >= FORGET_S:
                self._forget(now_s)
        return cells * self._area.cells

    def _forget(self, now_s: float) -> None:
        self._swing, self._forgot_s = (self._swing * np.float32(KEPT)).astype(np.uint8), now_s
        rows, columns = self._before.shape
        unsettled = self._changed_s > now_s - UNSETTLED_S
        if unsettled.any():
            np.copyto(self._before, self._now, where=unsettled.repeat(SIDE, 1).repeat(SIDE, 0)[:rows, :columns])

    def _pairs(self, luma: Pixels) -> NDArray[np.uint16]:
        """Every other row is enough, and OpenCV is far quicker at halving than at any other factor."""
        rows, columns = self._before.shape
        image = luma[self._area.pixels][: rows * SHRINK : 2, : columns * SHRINK]
        return cv2.resize(image, (2 * columns, rows), interpolation=cv2.INTER_AREA).view(np.uint16)


class Background:
    """This remembers how each cell looked when it last stood still and was found to hold no text.

    A road that a car has just left has changed, but need not be searched again.
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._greys = np.zeros((SIDE * shape[0], SIDE * shape[1]), np.uint8)
        self._unknown = np.ones(shape, np.bool_)

    def learn(self, cells: tuple[slice, slice], thumbnail: Pixels, still: Cells) -> None:
        place = tuple(slice(SIDE * span.start, SIDE * span.stop) for span in cells)
        np.copyto(self._greys[place], thumbnail[place], where=still[cells].repeat(SIDE, 1).repeat(SIDE, 0))
        self._unknown[cells] &= ~still[cells]

    def forget(self, cells: tuple[slice, slice]) -> None:
        self._unknown[cells] = True

    def differs(self, thumbnail: Pixels) -> Cells:
        rows = len(self._unknown)
        steps = np.asarray(cv2.absdiff(thumbnail, self._greys)).reshape(rows, SIDE, -1).max(axis=1)
        # A cell's row of flags is read as one integer.
        return np.asarray(self._unknown | ((steps > CHANGE_GREYS).view(f"u{SIDE}") > 0))
