"""Runs the detector on one rectangle of one level of the picture's pyramid."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from streamsr.core.frame import Frame
from streamsr.core.geometry import Box, Pixels, similarity
from streamsr.detect.net import STRIDE, Detection, DetectorNet
from streamsr.detect.pieces import joined

MARGIN = 16
"""The net is shown this much more on each side."""
HEIGHTS_PX = (2.0, 17.0)
MIN_COARSE_PX = 4.6
"""Smaller text on a shrunk level is found, better, on the level below."""
USUAL_DEVIATION, MAX_GAIN = 40, 3
EXTENDED_FROM_SCORE, FURTHER_PX, MAX_EXTENDED = 0.72, (96, 288, 864), 24
"""A good line that runs into the edge of what the net was shown is searched for so much further, in turn."""
CUT_CAPS = 1.3


class Rectangle(NamedTuple):
    """A rectangle is level, and leaves out its right and bottom edges."""

    left: int
    top: int
    right: int
    bottom: int

    @staticmethod
    def around(box: Box) -> "Rectangle":
        cos, sin = abs(math.cos(box.angle)) / 2, abs(math.sin(box.angle)) / 2
        across, down = cos * box.length + sin * box.height, sin * box.length + cos * box.height
        return Rectangle(int(box.x - across), int(box.y - down), int(box.x + across + 1), int(box.y + down + 1))

    def holds(self, x: float, y: float, slack: float = 0.0) -> bool:
        return self.left - slack <= x < self.right + slack and self.top - slack <= y < self.bottom + slack


def brightened(image: Pixels) -> Pixels:
    """Stretch the greys of a dim or hazy picture."""
    mean, deviation = (float(value[0, 0]) for value in cv2.meanStdDev(image[::3]))
    gain = min(USUAL_DEVIATION / (deviation + 1), MAX_GAIN)
    return np.asarray(cv2.addWeighted(image, gain, image, 0, 128 - gain * mean), np.uint8) if gain > 1 else image


class Search:
    """This searches one frame, shrunk by a whole factor.

    `one_field` shows moving text without combing, and still text less well.
    """

    def __init__(self, net: DetectorNet, frame: Frame, shrink: int, one_field: bool) -> None:
        self._net, self._frame, self._shrink, self._one_field = net, frame, shrink, one_field
        self.pixels = self.calls = 0
        """How many pixels the net has been shown, and in how many calls."""
        self._rows, self._columns = (side // shrink for side in frame.luma.shape)

    def lines(self, place: Rectangle) -> list[Detection]:
        """Returns the lines that reach into a rectangle of the level, in the frame's pixels."""
        shown = self._padded(place)
        found = [one for one in self._find(shown) if place.top - 2 <= one.box.y < place.bottom + 2]
        lines, extended = [], 0
        for one in found:
            cut = one.score >= EXTENDED_FROM_SCORE and self._is_cut(one.box, shown)
            if cut and extended < MAX_EXTENDED and place.holds(one.box.x, one.box.y, MARGIN / 2):
                lines.append(self._whole(one))
                extended += 1
            elif not cut and place.holds(one.box.x, one.box.y, 2):
                lines.append(one)
        smallest, centre = HEIGHTS_PX[0] if self._shrink == 1 else MIN_COARSE_PX, (self._shrink - 1) / 2
        to_frame = similarity(centre, centre, self._shrink)
        return [one.mapped(to_frame) for one in lines if smallest <= one.box.height <= HEIGHTS_PX[1]]

    def _padded(self, place: Rectangle) -> Rectangle:
        left, top = max(0, place.left - MARGIN) // 2 * 2, max(0, place.top - MARGIN) // 2 * 2
        right, bottom = place.right + MARGIN, place.bottom + MARGIN
        right, bottom = right + (left - right) % STRIDE, bottom + (top - bottom) % STRIDE
        return Rectangle(left, top, min(self._columns, right), min(self._rows, bottom))

    def _is_cut(self, box: Box, shown: Rectangle) -> bool:
        """Whether it may go on beyond an edge that is not the picture's own."""
        reach = Rectangle.around(Box(box.x, box.y, box.length + 2 * CUT_CAPS * box.height, 1, box.angle))
        across = 0 < shown.left > reach.left or self._columns > shown.right < reach.right
        return across or 0 < shown.top > reach.top or self._rows > shown.bottom < reach.bottom

    def _whole(self, part: Detection) -> Detection:
        for further in FURTHER_PX:
            box = part.box
            shown = self._padded(Rectangle.around(Box(box.x, box.y, box.length + 2 * further, box.height, box.angle)))
            same = [one for one in self._find(shown) if one.box.cover(box) > 0.5]
            part = max(same, key=lambda one: one.box.length, default=part)
            if not same or not self._is_cut(part.box, shown):
                break
        return part

    def _find(self, shown: Rectangle) -> list[Detection]:
        (left, top, right, bottom), shrink, (step_x, step_y) = shown, self._shrink, self._frame.step
        if right <= left or bottom <= top:
            return []
        image: np.ndarray = self._frame.luma[top * shrink : bottom * shrink, left * shrink : right * shrink]
        if shrink > 1:
            rows = image[1::3] if shrink > 3 else image  # Text this large needs no more of them.
            image = cv2.resize(rows, (right - left, bottom - top), interpolation=cv2.INTER_AREA)
        elif self._one_field and self._frame.step != (1, 1):
            image = cv2.resize(image[::step_y, ::step_x], image.shape[::-1], interpolation=cv2.INTER_LINEAR)
        self.pixels, self.calls = self.pixels + image.size, self.calls + 1
        to_level = similarity(left, top)
        return [one.mapped(to_level) for one in joined(self._net.find(brightened(image)))]
