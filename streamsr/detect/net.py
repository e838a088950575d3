"""Our convolutional detector, at one scale. It finds capitals from 2.5 to about 17 pixels high, at any angle."""

from dataclasses import dataclass, replace
from pathlib import Path

import cv2

from streamsr.core.geometry import Box, Image, Matrix, Pixels
from streamsr.detect.cores import lines_in
from streamsr.inference.net import MODELS, own_net

STRIDE = 16
"""The sides of the net's input are multiples of this."""
MAX_LINES = 512
"""The most lines taken from one image: the largest."""


@dataclass(frozen=True, slots=True)
class Detection:
    """A detection is a line of text that a detector found in one image."""

    box: Box
    """Its angle is within a right angle of level: which end the line starts at is for the reader to say."""
    score: float
    dark: bool
    """Whether the ink is darker than its background."""
    sag: float = 0.0
    """How far the line's ends curve below its middle, in heights."""
    seconded: bool = False
    """Whether the second detector found it. That one judges a line's ends well, and its height only roughly."""

    def mapped(self, transform: Matrix) -> "Detection":
        return replace(self, box=self.box.mapped(transform))


SCRIPTS_MODEL = MODELS / "detector-scripts.onnx"
"""A copy that has also been trained on scripts other than Latin."""
LEGIBLE_MODEL = MODELS / "detector-legible.onnx"
"""A copy that has been trained further on plates, displays and photographs. It finds less of tiny text."""


class DetectorNet:
    """This runs our detector on one image, at that image's own scale."""

    def __init__(self, model: Path = MODELS / "detector.onnx") -> None:
        self._net = own_net(model)

    def find(self, image: Pixels | Image) -> list[Detection]:
        rows, columns = image.shape
        padded = cv2.copyMakeBorder(image, 0, -rows % STRIDE, 0, -columns % STRIDE, cv2.BORDER_REPLICATE)
        core, shape = self._net.run(padded[None])
        found = lines_in(core[0], rows, columns, shape)
        return [
            Detection(Box(x, y, length, height, angle), score, darkness > 0, sag)
            for _, x, y, length, height, angle, score, darkness, sag in sorted(found.tolist(), reverse=True)[:MAX_LINES]
        ]
