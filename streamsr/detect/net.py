"""Our convolutional detector, at one scale. It finds capitals from 2.5 to about 17 pixels high, at any angle."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from streamsr.geometry import Box, Image, Matrix, Pixels
from streamsr.nets import MODELS, Net

STRIDE = 16
"""The sides of the net's input are multiples of this."""
CORE_LOGIT = -0.4
MIN_CORE_PIXELS, MIN_SCORE = 5, 0.6
CURVES_FROM_CAPS = 7
MAX_LINES = 512
"""The most lines taken from one image: the largest."""


@dataclass(frozen=True, slots=True)
class Detection:
    box: Box
    """Its angle is within a right angle of level: which end the line starts at is for the reader to say."""
    score: float
    dark: bool
    sag: float = 0.0
    """How far the line's ends curve below its middle, in heights."""

    def mapped(self, transform: Matrix) -> "Detection":
        return replace(self, box=self.box.mapped(transform))


def _describe(xs: Matrix, ys: Matrix, chances: Image, shapes: Image) -> Detection:
    """One line, from the pixels of its core and what the net says of each."""
    weights = chances / chances.sum()
    log_height, cos, sin, darkness = (shapes @ weights).tolist()
    height, angle = 6 * math.exp(log_height), math.atan2(sin, cos) / 2
    x, y = float(xs @ weights), float(ys @ weights)
    dx, dy = xs - x, ys - y
    xx, xy, yy = float(dx * dx @ weights), float(dx * dy @ weights), float(dy * dy @ weights)
    if 12 * (xx + yy) > (2.5 * height) ** 2:  # a long core shows its own angle, more exactly than the net
        angle = math.atan2(2 * xy, xx - yy) / 2
    cos, sin = math.cos(angle), math.sin(angle)
    along = dx * cos + dy * sin
    first, last = float(along.min()), float(along.max())
    box = Box(x + cos * (first + last) / 2, y + sin * (first + last) / 2, last - first + 1, height, angle)
    sag = 0.0
    if box.length > CURVES_FROM_CAPS * height:
        arc = ((2 * along - first - last) / box.length) ** 2 - 1 / 3
        sag = float(((dy * cos - dx * sin) * arc) @ weights / ((arc * arc) @ weights)) / height
    return Detection(box, float(chances.mean()), darkness > 0, sag)


SCRIPTS_MODEL = MODELS / "detector-scripts.onnx"
"""A copy that has also been trained on scripts other than Latin."""


class DetectorNet:
    def __init__(self, model: Path = MODELS / "detector.onnx") -> None:
        self._net = Net(model)

    def find(self, image: Pixels | Image) -> list[Detection]:
        rows, columns = image.shape
        padded = cv2.copyMakeBorder(image, 0, -rows % STRIDE, 0, -columns % STRIDE, cv2.BORDER_REPLICATE)
        core, shape = self._net.run(padded[None])
        core = core[0, :rows, :columns]
        mask = (core > CORE_LOGIT).view(np.uint8)
        if not cv2.countNonZero(mask):
            return []
        _, labels, stats, _ = cv2.connectedComponentsWithStats(mask, connectivity=4)
        found = []
        for label in 1 + np.argsort(-stats[1:, cv2.CC_STAT_AREA])[:MAX_LINES]:
            left, top, width, height, area = stats[label]
            if area < MIN_CORE_PIXELS:
                break
            ys, xs = np.nonzero(labels[top : top + height, left : left + width] == label)
            ys, xs = ys + top, xs + left
            chances = 1 / (1 + np.exp(-core[ys, xs]))
            if chances.sum() >= MIN_SCORE * area:
                found.append(_describe(xs, ys, chances, shape[:, ys // 4, xs // 4]))
        return found
