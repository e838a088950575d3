"""Chooses where the detector looks: what has changed first, and the rest in turn, within a budget."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from streamsr.detect.net import STRIDE, Detection, DetectorNet
from streamsr.detect.pieces import joined
from streamsr.geometry import Pixels, similarity
from streamsr.video.frame import Frame

PIXELS_PER_S = 1.5e6
"""How much the net may look at for each second of video."""
FIRST_PIXELS = 3e6
"""And at most at once, which takes in the whole of a 1080p picture."""
SOONEST_S, LATEST_S = 0.16, 2.0
"""A band that has changed is looked at again no sooner than the first, and one that has not after the second."""
POLL_S = 0.07
BAND_ROWS, OVERLAP = 192, 16
"""Bands span the picture, so that they seldom cut a line."""
SPAN_STEP = 8 * STRIDE
LEVEL_STEP, MIN_LEVEL_SIDE = 3, 11
HEIGHTS_PX = (2.0, 17.0)
MIN_COARSE_PX = 4.6
"""Smaller text on a shrunk level is found, better, on the level below."""
CHANGE_GREYS, CHANGE_STEP = 20, 3
USUAL_DEVIATION, MAX_GAIN = 40, 3


@dataclass(slots=True)
class _Band:
    shrink: int
    rows: range
    """On its level."""
    seen: Pixels | None = None
    """A sample of the picture when the band was last looked at."""
    looked_s: float = -math.inf
    swept_s: float = -math.inf
    """When all of it was."""

    def sample(self, luma: Pixels) -> Pixels:
        step = CHANGE_STEP * self.shrink
        return np.ascontiguousarray(luma[self.rows.start * self.shrink : self.rows.stop * self.shrink : step, ::step])

    def due(self, frame: Frame) -> tuple[float, range]:
        """How urgent a look is, from 0 for not at all, and the columns of the level to look at."""
        columns = frame.luma.shape[1] // self.shrink
        if self.seen is None:
            return math.inf, range(columns)
        waited_s = frame.pts_s - self.looked_s
        if waited_s < SOONEST_S:
            return 0, range(0)
        changed = cv2.absdiff(self.sample(frame.luma), self.seen) > CHANGE_GREYS
        left, _, width, _ = cv2.boundingRect(changed.view(np.uint8))
        urgency = waited_s * (4 if width else 1)
        if frame.pts_s - self.swept_s >= LATEST_S:
            return urgency, range(columns)
        first = max(0, left * CHANGE_STEP - SPAN_STEP // 2) // SPAN_STEP * SPAN_STEP
        last = math.ceil(((left + width) * CHANGE_STEP + SPAN_STEP // 2) / SPAN_STEP) * SPAN_STEP
        return urgency * bool(width), range(first, min(columns, last))


def _bands(rows: int, columns: int) -> list[_Band]:
    bands, shrink = [], 1
    while shrink == 1 or min(rows, columns) // shrink >= MIN_LEVEL_SIDE:
        level_rows = rows // shrink
        count = math.ceil(level_rows / BAND_ROWS)
        bands += [_Band(shrink, range(level_rows * k // count, level_rows * (k + 1) // count)) for k in range(count)]
        shrink *= LEVEL_STEP
    return bands


def _brightened(image: Pixels) -> Pixels:
    """Stretch the greys of a dim or hazy picture."""
    mean, deviation = (float(value[0, 0]) for value in cv2.meanStdDev(image[::CHANGE_STEP]))
    gain = min(USUAL_DEVIATION / (deviation + 1), MAX_GAIN)
    return np.asarray(cv2.addWeighted(image, gain, image, 0, 128 - gain * mean), np.uint8) if gain > 1 else image


class Sweep:
    """For frames of one size. A `thorough` one takes in the whole of the first, however large."""

    def __init__(self, net: DetectorNet, first: Frame, thorough: bool = False) -> None:
        self._net = net
        self._bands = _bands(*first.luma.shape)
        self._credit = self._most = max(FIRST_PIXELS, 2 * first.luma.size * thorough)
        self._polled_s = first.pts_s - 2 * POLL_S
        self._looks = 0

    def detect(self, frame: Frame) -> list[Detection]:
        elapsed_s = frame.pts_s - self._polled_s
        if elapsed_s < POLL_S:
            return []
        self._polled_s = frame.pts_s
        self._credit = min(self._credit + PIXELS_PER_S * elapsed_s, self._most)
        if self._credit <= 0:
            return []
        self._looks += 1
        found = []
        for urgency, columns, band in sorted(((*b.due(frame), b) for b in self._bands), key=lambda due: -due[0]):
            if urgency and self._credit > 0:
                found += self._look(frame, band, columns)
        return found

    def _look(self, frame: Frame, band: _Band, columns: range) -> list[Detection]:
        shrink, (frame_rows, frame_columns) = band.shrink, frame.luma.shape
        top, bottom = max(0, band.rows.start - OVERLAP), min(frame_rows // shrink, band.rows.stop + OVERLAP)
        image = frame.luma[top * shrink : bottom * shrink, columns.start * shrink : columns.stop * shrink]
        if shrink > 1:
            image = np.asarray(cv2.resize(image, (len(columns), bottom - top), interpolation=cv2.INTER_AREA))
        elif frame.step != (1, 1) and self._looks % 2 == 0:
            # Both fields together show still text best, and one alone shows moving text without combing.
            field = image[:: frame.step[1], :: frame.step[0]]
            image = np.asarray(cv2.resize(field, image.shape[::-1], interpolation=cv2.INTER_LINEAR))
        self._credit -= image.size
        band.seen, band.looked_s = band.sample(frame.luma), frame.pts_s
        if len(columns) == frame_columns // shrink:
            band.swept_s = frame.pts_s

        centre = (shrink - 1) / 2
        to_frame = similarity(columns.start * shrink + centre, top * shrink + centre, shrink)
        smallest = HEIGHTS_PX[0] if shrink == 1 else MIN_COARSE_PX
        return [
            found.mapped(to_frame)
            for found in joined(self._net.find(_brightened(image)))
            if smallest <= found.box.height <= HEIGHTS_PX[1]
            and band.rows.start - 2 <= top + found.box.y < band.rows.stop + 2
        ]
