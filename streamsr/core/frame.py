"""One observation of the scene."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from streamsr.core.geometry import Pixels

EDGE_SHARE = 0.13
"""The top and bottom of the picture, where a camera prints its name and the time."""


@dataclass(frozen=True, slots=True)
class Frame:
    """A frame is a picture, or one field of an interlaced picture.

    `luma` is always the whole displayed picture, upright. A field owns only the pixels
    `luma[origin[1]::step[1], origin[0]::step[0]]`; both fields share `luma` and `index`.
    """

    luma: Pixels
    index: int
    """The picture's number in its source, from 0."""
    pts_s: float
    """Seconds since the source's first picture. It never falls."""
    step: tuple[int, int] = (1, 1)
    """(x, y): (1, 2) for a field, or (2, 1) for a field of a picture turned on its side."""
    origin: tuple[int, int] = (0, 0)
    jolted: bool = False
    """Whether the motion so far says nothing of the motion to this frame, as between photographs."""
    chroma: Callable[[], tuple[Pixels, Pixels]] | None = None
    """Returns the upright Cb and Cr planes, which may be smaller than `luma`. It is None for a grey picture."""

    def colour(self, rows: slice, columns: slice, size: tuple[int, int]) -> Pixels:
        """Returns a part of the picture in BGR, resized to (width, height). Only that part is converted."""
        height, width = self.luma.shape
        (top, bottom, _), (left, right, _) = rows.indices(height), columns.indices(width)

        def resized(plane: Pixels) -> cv2.typing.MatLike:
            down, across = plane.shape[0] / height, plane.shape[1] / width
            part = plane[int(top * down) : math.ceil(bottom * down), int(left * across) : math.ceil(right * across)]
            return cv2.resize(part, size, interpolation=cv2.INTER_AREA if size[0] < part.shape[1] else cv2.INTER_LINEAR)

        if not self.chroma:
            return np.asarray(cv2.cvtColor(resized(self.luma), cv2.COLOR_GRAY2BGR), np.uint8)
        blue, red = self.chroma()
        planes = cv2.merge([resized(self.luma), resized(red), resized(blue)])
        return np.asarray(cv2.cvtColor(planes, cv2.COLOR_YCrCb2BGR), np.uint8)
