"""Turns the detector's maps into lines: each connected patch of a line's core is one."""

import math

import numpy as np
from numpy.typing import NDArray

from streamsr.core.geometry import Image, Matrix
from streamsr.core.kernel import kernel

CORE_LOGIT = np.float32(-0.4)
MIN_CORE_PIXELS, MIN_SCORE = 5, 0.6
CURVES_FROM_CAPS = 7
FIELDS = 9

Places = NDArray[np.int32]


@kernel("i8(f4[:, ::1], i8, i8, i8, i8, i4[:, ::1], f4[::1])")
def _flood(core: Image, rows: int, columns: int, x: int, y: int, places: Places, chances: Image) -> int:
    """List the patch that has this pixel, and wipe it from `core`. Returns its size."""
    places[0, 0], places[0, 1], chances[0], core[y, x] = x, y, core[y, x], CORE_LOGIT - 1
    done, count = 0, 1
    while done < count:
        x, y = places[done, 0], places[done, 1]
        for dx, dy in ((-1, 0), (1, 0), (0, -1), (0, 1)):
            near_x, near_y = x + dx, y + dy
            if 0 <= near_x < columns and 0 <= near_y < rows and core[near_y, near_x] > CORE_LOGIT:
                places[count, 0], places[count, 1], chances[count] = near_x, near_y, core[near_y, near_x]
                core[near_y, near_x], count = CORE_LOGIT - 1, count + 1
        chances[done], done = 1 / (1 + math.exp(-chances[done])), done + 1
    return count


@kernel("UniTuple(f8, 9)(i4[:, ::1], f4[::1], f4[:, :, ::1])")
def _describe(places: Places, chances: Image, shapes: Image) -> tuple[float, ...]:
    """One line, from the pixels of its core and what the net says of each."""
    count, total = len(chances), float(chances.sum())
    x, y, said = 0.0, 0.0, np.zeros(4)
    for n in range(count):
        x, y = x + chances[n] * places[n, 0] / total, y + chances[n] * places[n, 1] / total
        for k in range(4):
            said[k] += chances[n] * shapes[k, places[n, 1] // 4, places[n, 0] // 4] / total
    height, angle, darkness = 6 * math.exp(said[0]), math.atan2(said[2], said[1]) / 2, said[3]
    xx = xy = yy = 0.0
    for n in range(count):
        dx, dy, weight = places[n, 0] - x, places[n, 1] - y, chances[n] / total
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
        below, squares = below + chances[n] * (dy * cos - dx * sin) * arc, squares + chances[n] * arc * arc
    x, y = x + cos * (first + last) / 2, y + sin * (first + last) / 2
    return float(count), x, y, length, height, angle, total / count, darkness, below / squares / height


@kernel("f8[:, ::1](f4[:, ::1], i8, i8, f4[:, :, ::1])")
def lines_in(core: Image, rows: int, columns: int, shapes: Image) -> Matrix:
    """A row for each line in the first rows and columns: area, x, y, length, height, angle, score, darkness, sag.

    It spoils `core`.
    """
    counts = np.zeros(rows, np.int32)
    for y in range(rows):
        count, row = 0, core[y]
        for x in range(columns):
            count += row[x] > CORE_LOGIT
        counts[y] = count
    most = counts.sum()
    places, chances = np.empty((most, 2), np.int32), np.empty(most, np.float32)
    lines, found = np.empty((most // MIN_CORE_PIXELS, FIELDS)), 0
    for y in range(rows):
        for x in range(columns if counts[y] else 0):
            if core[y, x] > CORE_LOGIT:
                area = _flood(core, rows, columns, x, y, places, chances)
                if area >= MIN_CORE_PIXELS and chances[:area].sum() >= MIN_SCORE * area:
                    lines[found] = _describe(places[:area], chances[:area], shapes)
                    found += 1
    return lines[:found]
