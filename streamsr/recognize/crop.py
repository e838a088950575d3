"""Cuts a line out of its grid."""

from typing import NamedTuple

import cv2
import numpy as np

from streamsr.core.geometry import Box, Image, Matrix, inverse, similarity
from streamsr.reconstruct.result import Reconstruction

END_CAPS = 0.7
"""Our readers see this far beyond each end of a line."""
SLANTS, SLANT_ROWS = np.linspace(-0.8, 0.8, 17), 12


class Framing(NamedTuple):
    """A framing is one hypothesis of how a line lies in its image."""

    box: Box
    dark: bool
    slant: float = 0.0
    """How far the letters lean forward, over their height."""
    tallness: float = 1.0
    """The box's height, over the height that the detector gives the line."""
    column: bool = False
    """Whether the characters stand upright, one below the other, along the box."""

    def distortion(self, stretch: float = 1.0) -> Matrix:
        """The transform that sets the letters upright, and widens them."""
        return np.array([[stretch, stretch * self.slant, 0], [0, 1, 0], [0, 0, 1.0]])


Laid = tuple[Reconstruction, Framing]
"""This is a picture in which a line's characters stand in one row, and where they lie in it."""


def estimate_slant(image: Image, box: Box) -> float:
    """The slant at which the strokes' edges line up best in columns."""
    edges = np.diff(level(image, box, SLANT_ROWS, SLANT_ROWS, 0.0), axis=1)
    rows, columns = edges.shape

    def alignment(slant: float) -> float:
        upright = cv2.warpAffine(edges, np.array([[1, slant, -slant * (rows - 1) / 2], [0, 1, 0]]), (columns, rows))
        return float(np.square(upright.sum(axis=0)).sum() / (np.square(upright).sum() + 1e-6))

    return float(max(SLANTS, key=alignment))


def level(
    image: Image, box: Box, rows: int, cap_rows: float, end_caps: float, distortion: Matrix | None = None
) -> Image:
    """The box, level and `cap_rows` high, in the middle of an image whose width is a multiple of 4."""
    to_crop = similarity(scale=cap_rows / box.height) if distortion is None else distortion * (cap_rows / box.height)
    to_crop[2, 2] = 1
    columns = 4 * max(5, round((box.length + 2 * end_caps * box.height) * to_crop[0, 0] / 4))
    to_box = similarity(box.x, box.y, 1, box.angle) @ inverse(to_crop)
    transform = (to_box @ similarity((1 - columns) / 2, (1 - rows) / 2))[:2]
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    return np.asarray(cv2.warpAffine(image, transform, (columns, rows), None, flags, cv2.BORDER_REPLICATE))
