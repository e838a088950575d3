"""Finds the lines near a box, without measuring each against it."""

import math
from collections.abc import Iterable

import numpy as np

from streamsr.core.geometry import Box
from streamsr.sightings.line import Line


def _reach(box: Box) -> tuple[float, float]:
    """Half the width and height of a level rectangle around it, with room for the box to be corrected."""
    along = box.length / 2 + 2 * box.height
    return along * abs(math.cos(box.angle)) + box.height, along * abs(math.sin(box.angle)) + box.height


class Places:
    """Where the lines are at one moment."""

    def __init__(self, lines: Iterable[Line], now_s: float) -> None:
        self._lines: list[Line] = []
        self._now_s = now_s
        self._table = np.empty((0, 4))
        self.add(lines)

    def add(self, lines: Iterable[Line]) -> None:
        added = list(lines)
        boxes = (line.track.box_at(self._now_s) for line in added)
        self._lines += added
        self._table = np.vstack([self._table, np.reshape([(box.x, box.y, *_reach(box)) for box in boxes], (-1, 4))])

    def near(self, box: Box) -> list[tuple[Line, Box]]:
        close = (np.abs(self._table[:, :2] - (box.x, box.y)) < self._table[:, 2:] + _reach(box)).all(axis=1)
        return [(self._lines[k], self._lines[k].track.box_at(self._now_s)) for k in np.flatnonzero(close)]
