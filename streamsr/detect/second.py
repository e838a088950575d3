"""The optional second detector: PP-OCR's, which sees colour and knows far more kinds of lettering than ours.

It costs twenty times as much for each pixel. So it searches shrunken pictures on a budget, and small crops around the
lines that ours has found.
"""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from streamsr.core.frame import Frame
from streamsr.core.geometry import Box, Pixels, resizing, similarity
from streamsr.core.stats import Shed, Stats
from streamsr.core.zones import CELL, Area, Cells
from streamsr.detect.net import MAX_LINES, Detection
from streamsr.inference.ppocr import PPOCRDetector

CORE_PROBABILITY, MIN_SCORE, MIN_SHORT_SCORE = 0.3, 0.6, 0.72
SHORT_ASPECT, SHORT_SHARE = 1.5, 0.85
"""A core that is less than this long for its thickness is short. Its capitals are this share of its height."""
CORE_RIM_PX, CORE_SHARE = 2.5, 0.6
"""A line's core in the net's map is this share of its capitals' height, with this rim all round. It can be as
thin as the capitals, too."""
CAP_PX, ROWS, REACH_CAPS = 12, 64, 4
"""A crop shows the line with capitals of this height, in so many rows, and so far beyond each end."""
CUT_CAPS = 1.2
"""A line whose end comes this near to a crop's edge may go on beyond it, after a space."""
LEAST_COARSE_PX = 11
"""Smaller capitals on a coarse level are found, better, on the level below."""
SOONEST_S = 0.25
SECOND_SLACK_CAPS = 0.75
"""The net places a line's ends only to within this."""
LEVEL_PIXELS = (2.3e5, 3.7e4, 0.7e4)
"""The picture is shrunk to each of these areas. The first is 640 x 360."""
PIXELS_PER_S, QUIET_PIXELS_PER_S, REWARD_S = 2.3e5, 3e4, 2.0
"""The budget for what has changed is the first for this long after a new line has been read, and else the second."""
REFRESH_S = 30.0
"""What has not changed is searched again after this long."""


def _lines(text_map: np.ndarray) -> list[Detection]:
    contours, _ = cv2.findContours(
        (text_map > CORE_PROBABILITY).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    found = []
    for contour in contours[:MAX_LINES]:
        left, top, width, height = cv2.boundingRect(contour)
        inside = cv2.fillPoly(np.zeros((height, width), np.uint8), [contour], (1,), offset=(-left, -top))
        score = cv2.mean(text_map[top : top + height, left : left + width], inside)[0]
        (x, y), (length, thickness), degrees = cv2.minAreaRect(contour)
        if length < thickness:
            length, thickness, degrees = thickness, length, degrees + 90
        # The core of a character or two does not show its direction, and is often taller than it is wide.
        short = length < (SHORT_ASPECT if width > height else SHORT_ASPECT**2) * thickness
        length, thickness, degrees = (width, height, 0) if short else (length + 1, thickness + 1, degrees)
        if score >= (MIN_SHORT_SCORE if short else MIN_SCORE) and thickness > 2 * CORE_RIM_PX:
            cap_px = SHORT_SHARE * thickness if short else max((thickness - 2 * CORE_RIM_PX) / CORE_SHARE, thickness)
            ink_px = max(length - 2 * CORE_RIM_PX + (1 - CORE_SHARE) * cap_px * (not short), cap_px / 2)
            angle = math.remainder(math.radians(degrees), math.pi)
            found.append(Detection(Box(x, y, ink_px, cap_px, angle), score, True, seconded=True))
    return found


def _is_cut(box: Box, size: tuple[int, int]) -> bool:
    corners = box.lengthened(CUT_CAPS, CUT_CAPS).corners()
    return bool((corners < 0).any() or (corners > size).any())


@dataclass(slots=True)
class _Level:
    scale: float
    changed: Cells
    """The cells that have changed since they were last searched at this scale."""
    searched_s: float = -math.inf


class SecondDetector:
    """This runs PP-OCR's detector on the frames of one source, which have one size."""

    def __init__(self, net: PPOCRDetector, stats: Stats, area: Area, first: Frame) -> None:
        self._net, self._stats, self._area = net, stats, area
        pixels = max(first.luma[area.pixels].size, 1)
        scales = {min(1.0, math.sqrt(level / pixels)) for level in LEVEL_PIXELS}
        self._levels = [_Level(scale, area.cells.copy()) for scale in sorted(scales, reverse=True)]
        self._credit, self._credited_s = sum(LEVEL_PIXELS), first.pts_s
        self._rewarded_s = -math.inf

    def detect(self, frame: Frame, changed: Cells, shed: Shed) -> list[Detection]:
        """Searches the levels that have waited longest for their cost, as far as the budget goes."""
        rate = PIXELS_PER_S if frame.pts_s - self._rewarded_s < REWARD_S else QUIET_PIXELS_PER_S
        earned = rate * (frame.pts_s - self._credited_s) * (shed < Shed.SWEEP)
        self._credit, self._credited_s = min(self._credit + earned, sum(LEVEL_PIXELS)), frame.pts_s
        for level in self._levels:
            level.changed |= self._area.cells if frame.pts_s - level.searched_s > REFRESH_S else changed
        found: list[Detection] = []
        due = [level for level in self._levels if level.changed.any() and frame.pts_s - level.searched_s >= SOONEST_S]
        for level in sorted(due, key=lambda level: (level.searched_s - frame.pts_s) / level.scale):
            if self._credit <= 0:
                break
            found += self._search(frame, level)
        return found

    def reward(self) -> None:
        """A new line has been read."""
        self._rewarded_s = self._credited_s

    def along(self, frame: Frame, line: Box) -> list[Detection]:
        """Returns the lines in a crop around this one. One that runs out of the crop's end is not `seconded`."""
        size = 32 * math.ceil(CAP_PX * (line.length / line.height + 2 * REACH_CAPS) / 32), ROWS
        to_frame = line.crop_to_picture(CAP_PX, size)
        found = [(one.mapped(to_frame), _is_cut(one.box, size)) for one in self._find(frame.warped(to_frame, size))]
        return [replace(one, seconded=not cut) for one, cut in found if not cut or line.overlap(one.box) > 0.5]

    def _search(self, frame: Frame, level: _Level) -> list[Detection]:
        """Searches the least rectangle around what has changed, with a cell's margin."""
        left, top, width, height = (CELL * side for side in cv2.boundingRect(level.changed.view(np.uint8)))
        (rows, columns), margin = frame.luma.shape, 2 * round(CELL / level.scale / 2)
        right, bottom = min(columns, left + width + margin), min(rows, top + height + margin)
        left, top = max(0, left - margin), max(0, top - margin)
        size = max(1, round(level.scale * (right - left))), max(1, round(level.scale * (bottom - top)))
        found = self._find(frame.colour(slice(top, bottom), slice(left, right), size))
        level.changed[:], level.searched_s = False, frame.pts_s
        self._credit -= size[0] * size[1]
        if level is not self._levels[0]:
            found = [one for one in found if one.box.height >= LEAST_COARSE_PX]
        to_frame = similarity(left, top) @ resizing((right - left) / size[0], (bottom - top) / size[1])
        whole = right - left == columns and bottom - top == rows
        return [replace(one, seconded=whole or not _is_cut(one.box, size)).mapped(to_frame) for one in found]

    def _find(self, bgr: Pixels) -> list[Detection]:
        self._stats.searched_pixels += bgr.size // 3
        return _lines(self._net.text_map(bgr))
