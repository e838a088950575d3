"""Danish's key frames, and the image of twice the size that is made from each with its two neighbours."""

from collections.abc import Sequence

import cv2
import numpy as np

from streamsr.baselines.bandlimit import papoulis_gerchberg
from streamsr.baselines.shifts import all_pairs
from streamsr.core.geometry import Image, Matrix, Pixels, similarity, to_pixels

BINS, MEMORY_FRAMES = 64, 250
MAX_SHIFT_PX, MAX_COMPARED_PX = 8, 512
CUTOFF = 0.75
"""Three frames give at most three of every four cells."""


class KeyFrames:
    """This picks the key frames, whose histogram differs from the last one's by more than the running mean."""

    def __init__(self) -> None:
        self._histogram: Image | None = None
        self._mean, self._count = 0.0, 0

    def is_key(self, luma: Pixels) -> bool:
        previous = self._histogram
        self._histogram = np.asarray(cv2.calcHist([luma], [0], None, [BINS], [0, 256]), np.float32)
        if previous is None:
            return True
        difference = cv2.norm(self._histogram, previous, cv2.NORM_L1)
        self._count = min(self._count + 1, MEMORY_FRAMES)
        self._mean += (difference - self._mean) / self._count
        return difference > self._mean


def shifts_from_first(pictures: Sequence[Pixels]) -> Matrix:
    """How far the middle of each picture has moved from where it is in the first."""
    reach = min(MAX_SHIFT_PX, min(pictures[0].shape) // 4)
    if not reach:
        return np.zeros((len(pictures), 2))
    top, left = (max(0, size - MAX_COMPARED_PX) // 2 for size in pictures[0].shape)
    places = all_pairs([p[top : top + MAX_COMPARED_PX, left : left + MAX_COMPARED_PX] for p in pictures], reach)
    return np.asarray(places - places[0])


def enlarged(picture: Pixels) -> Image:
    """At twice its size, by bicubic interpolation. Its pixel (x, y) goes to (2x, 2y)."""
    greys, size = picture.astype(np.float32), (2 * picture.shape[1], 2 * picture.shape[0])
    large = cv2.warpAffine(greys, similarity(scale=2)[:2], size, None, cv2.INTER_CUBIC, cv2.BORDER_REPLICATE)
    return np.asarray(large, np.float32)


def doubled(pictures: Sequence[Pixels], shifts: Matrix) -> Pixels:
    """The first picture enlarged, with the detail that the others add.

    The others' pixels go to the nearest cells that are still free, and Papoulis-Gerchberg finds the rest.
    """
    image, size, border = enlarged(pictures[0]), pictures[0].shape[::-1], cv2.BORDER_REPLICATE
    known = np.zeros(image.shape, bool)
    for picture, (x, y) in zip(pictures, np.round(-2 * shifts).astype(int).tolist(), strict=True):
        cells = np.s_[y % 2 :: 2, x % 2 :: 2]
        if not known[cells][0, 0]:
            image[cells] = cv2.warpAffine(picture, similarity(x // 2, y // 2)[:2], size, borderMode=border)
            known[cells] = True
    return to_pixels(papoulis_gerchberg(image, known, CUTOFF))
