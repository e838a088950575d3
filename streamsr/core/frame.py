"""One observation of the scene."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from streamsr.core.geometry import Matrix, Pixels, apply, inverse, magnification, resizing, similarity

EDGE_SHARE = 0.13
"""The top and bottom of the picture, where a camera prints its name and the time."""


def _resized(image: cv2.typing.MatLike, size: tuple[int, int]) -> cv2.typing.MatLike:
    """OpenCV averages by 2 many times faster than by any other factor, so the rest of the factor is interpolated."""
    if image.shape[1] < 2 * size[0]:
        return cv2.resize(image, size, interpolation=cv2.INTER_LINEAR)
    return cv2.resize(_resized(image, (2 * size[0], 2 * size[1])), size, interpolation=cv2.INTER_AREA)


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

    _planes: dict[int, "Frame"] = field(default_factory=dict, init=False, repr=False, compare=False)

    def plane(self, number: int) -> "Frame":
        """The frame with Y, Cb or Cr, by their number from 0, in the place of its luma."""
        if number and self.chroma and number not in self._planes:
            plane = cv2.resize(self.chroma()[number - 1], self.luma.shape[::-1], interpolation=cv2.INTER_LINEAR)
            self._planes[number] = replace(self, luma=np.asarray(plane, np.uint8), chroma=None)
        return self._planes.get(number, self)

    def colour(self, rows: slice, columns: slice, size: tuple[int, int]) -> Pixels:
        """Returns a part of the picture in BGR, resized to (width, height). Only that part is converted."""
        height, width = self.luma.shape
        (top, bottom, _), (left, right, _) = rows.indices(height), columns.indices(width)

        def resized(plane: Pixels) -> cv2.typing.MatLike:
            down, across = plane.shape[0] / height, plane.shape[1] / width
            part = plane[int(top * down) : math.ceil(bottom * down), int(left * across) : math.ceil(right * across)]
            return _resized(part, size)

        if not self.chroma:
            return np.asarray(cv2.cvtColor(resized(self.luma), cv2.COLOR_GRAY2BGR), np.uint8)
        blue, red = self.chroma()
        planes = cv2.merge([resized(self.luma), resized(red), resized(blue)])
        return np.asarray(cv2.cvtColor(planes, cv2.COLOR_YCrCb2BGR), np.uint8)

    def warped(self, to_frame: Matrix, size: tuple[int, int]) -> Pixels:
        """Returns a BGR crop of (width, height), whose pixels `to_frame` places. It is averaged down if need be."""
        corners = apply(to_frame, np.array([[0.0, 0], [size[0], 0], size, [0, size[1]]]))
        limits = np.array(self.luma.shape[::-1])
        left, top = (np.clip(corners.min(axis=0) - 2, 0, limits - 1).astype(int) // 2 * 2).tolist()
        right, bottom = np.clip((corners.max(axis=0) + 4) // 2 * 2, (left + 1, top + 1), limits).astype(int).tolist()
        shrink = max(1.0, magnification(to_frame))
        width, height = math.ceil((right - left) / shrink), math.ceil((bottom - top) / shrink)
        part = self.colour(slice(top, bottom), slice(left, right), (width, height))
        from_part = similarity(left, top) @ resizing((right - left) / width, (bottom - top) / height)
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        to_part = (inverse(from_part) @ to_frame)[:2]
        return np.asarray(cv2.warpAffine(part, to_part, size, None, flags, cv2.BORDER_REPLICATE), np.uint8)
