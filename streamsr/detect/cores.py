"""Turns the detector's maps into lines: each connected component of the core map is one line."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from streamsr.core.geometry import Image, Matrix
from streamsr.core.kernel import kernel

CORE_LOGIT = np.float32(-0.4)
MIN_CORE_PIXELS, MIN_SCORE = 5, 0.6
CURVES_FROM_CAPS = 7
FIELDS = 9

Places = NDArray[np.int32]


@kernel("UniTuple(f8, 9)(i4[:, ::1], f4[::1], f4[:, :, ::1])")
def _describe(places: Places, probabilities: Image, shapes: Image) -> tuple[float, ...]:
    """One line, from the pixels of its core and what the net says of each."""
    count, total = len(probabilities), float(probabilities.sum())
    x, y, said = 0.0, 0.0, np.zeros(4)
    for n in range(count):
        x, y = x + probabilities[n] * places[n, 0] / total, y + probabilities[n] * places[n, 1] / total
        for k in range(4):
            said[k] += probabilities[n] * shapes[k, places[n, 1] // 4, places[n, 0] // 4] / total
    height, angle, darkness = 6 * math.exp(said[0]), math.atan2(said[2], said[1]) / 2, said[3]
    xx = xy = yy = 0.0
    for n in range(count):
        dx, dy, weight = places[n, 0] - x, places[n, 1] - y, probabilities[n] / total
        xx, xy, yy = xx + weight * dx * dx, xy + weight * dx * dy, yy + weight * dy * dy
    if 12 * (xx + yy) > (2.5 * height) ** 2:  # a long core shows its own angle, more exactly than the net
        angle = math.atan2(2 * xy, xx - yy) / 2
    cos, sin, first, last = math.cos(angle), math.sin(angle), 0.0, 0.0
    for n in range(count):
        along = (places[n, 0] - x) * cos + (places[n, 1] - y) * sin
        first, last = min(first, along), max(last, along)
    length, below, squares = last - first + 1, 0.0, 1e-9
    for n in range(count if length > CURVES_FROM_CAPS * height else 0):
        dx, dy = places[n, 0] - x, places[n, 1] - y
        arc = ((2 * (dx * cos + dy * sin) - first - last) / length) ** 2 - 1 / 3
        below, squares = below + probabilities[n] * (dy * cos - dx * sin) * arc, squares + probabilities[n] * arc * arc
    x, y = x + cos * (first + last) / 2, y + sin * (first + last) / 2
    return float(count), x, y, length, height, angle, total / count, darkness, below / squares / height


@kernel("f8[:, ::1](i4[:, ::1], i8, f4[:, ::1], f4[:, :, ::1])")
def _lines(labels: Places, components: int, core: Image, shapes: Image) -> Matrix:
    rows, columns = np.nonzero(labels)
    ends = np.zeros(components + 1, np.int64)
    for n in range(len(rows)):
        ends[labels[rows[n], columns[n]] + 1] += 1
    ends = ends.cumsum()
    places, probabilities = np.empty((len(rows), 2), np.int32), np.empty(len(rows), np.float32)
    for n in range(len(rows)):  # This is a counting sort by component.
        x, y = columns[n], rows[n]
        at = ends[labels[y, x]]
        places[at, 0], places[at, 1], probabilities[at] = x, y, 1 / (1 + math.exp(-core[y, x]))
        ends[labels[y, x]] += 1
    lines, found = np.empty((components, FIELDS)), 0
    for label in range(1, components):
        first, last = ends[label - 1], ends[label]
        if last - first >= MIN_CORE_PIXELS and probabilities[first:last].mean() >= MIN_SCORE:
            for field, value in enumerate(_describe(places[first:last], probabilities[first:last], shapes)):
                lines[found, field] = value
            found += 1
    return lines[:found]


def lines_in(core: Image, rows: int, columns: int, shapes: Image) -> Matrix:
    """A row for each line in the first rows and columns: area, x, y, length, height, angle, score, darkness, sag."""
    on_core = (core[:rows, :columns] > CORE_LOGIT).view(np.uint8)
    if not on_core.any():
        return np.empty((0, FIELDS))
    components, labels = cv2.connectedComponents(on_core, connectivity=4)
    return _lines(np.asarray(labels, np.int32), components, core, shapes)
