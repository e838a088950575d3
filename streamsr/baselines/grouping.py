"""Groups the regions that are text into lines, for the tracker."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from streamsr.baselines.regions import Region
from streamsr.core.geometry import Box, Matrix
from streamsr.detect.net import Detection

MAX_GAP, MAX_STEP, MAX_HEIGHT_RATIO = 1.1, 0.35, 2.0
"""Between neighbours on one line. The first two are in heights of the taller."""
BLUR_PX = 0.8
"""A region is this much taller than the letter in it."""
HIDDEN_SHARE = 0.6
"""A line is dropped if this much of it lies on a stronger one, as the holes in that one's letters do."""


def _groups(regions: Sequence[Region]) -> Iterator[list[int]]:
    """The connected sets of neighbours."""
    xs, ys, widths, heights, dark = np.reshape([region[:5] for region in regions], (-1, 5)).T
    free = np.ones(len(regions), bool)
    for first in range(len(regions)):
        if not free[first]:
            continue
        group, free[first] = [first], False
        for one in group:
            tall, short = np.maximum(heights, heights[one]), np.minimum(heights, heights[one])
            near = np.abs(xs - xs[one]) - (widths + widths[one]) / 2 < MAX_GAP * tall
            alike = (np.abs(ys - ys[one]) < MAX_STEP * tall) & (tall < MAX_HEIGHT_RATIO * short) & (dark == dark[one])
            joined = np.flatnonzero(free & near & alike)
            free[joined] = False
            group += joined.tolist()
        yield group


def _box(regions: Sequence[Region]) -> Box:
    xs, ys, widths, heights = np.array([region[:4] for region in regions]).T
    left, right = (xs - widths / 2).min(), (xs + widths / 2).max()
    x, y = np.average(xs, weights=heights**2), np.average(ys, weights=heights**2)
    # A short line cannot show its slope, and stays level.
    slope = np.average((xs - x) * (ys - y)) / (np.average((xs - x) ** 2) + heights.max() ** 2)
    height = np.percentile(heights - np.maximum(widths - heights, 0) * abs(slope), 75)
    middle, angle = (left + right) / 2, math.atan(slope)
    length = (right - left) / math.cos(angle)
    return Box(float(middle), float(y + slope * (middle - x)), float(length), max(float(height) - BLUR_PX, 2.5), angle)


def _hides(line: Box, other: Box) -> bool:
    return line.cover(replace(other, height=max(other.height, line.height))) >= HIDDEN_SHARE


def into_lines(regions: Sequence[Region], probabilities: Matrix) -> list[Detection]:
    """`probabilities` says how likely each region is to be text."""
    candidates = []
    for group in _groups(regions):
        members = [regions[number] for number in group]
        box, weight = _box(members), float(probabilities[group].sum())
        # One region alone is weak evidence, however sure the classifier is.
        candidates.append((weight * box.height, Detection(box, weight / (len(group) + 0.4), members[0].dark)))
    lines: list[Detection] = []
    for _, found in sorted(candidates, key=lambda candidate: -candidate[0]):
        if not any(_hides(line.box, found.box) for line in lines):
            lines.append(found)
    return lines
