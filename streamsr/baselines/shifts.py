"""Donaldson and Myers' registration: correlate every pair of images, and reconcile the shifts by least squares."""

from collections.abc import Sequence
from itertools import combinations

import cv2
import numpy as np

from streamsr.core.geometry import Image, Matrix


def _vertex(scores: Image, peak: int) -> float:
    """The top of the parabola through a peak and its two neighbours."""
    if not 0 < peak < len(scores) - 1:
        return peak
    before, top, after = scores[peak - 1 : peak + 2].tolist()
    return float(peak + (before - after) / (2 * (before - 2 * top + after) - 1e-9))


def _shift(first: Image, second: Image, reach: int) -> tuple[float, float]:
    scores = np.asarray(cv2.matchTemplate(second, first[reach:-reach, reach:-reach], cv2.TM_CCOEFF_NORMED), np.float32)
    least, most, _, (x, y) = cv2.minMaxLoc(scores)
    if least == most:  # a blank image matches everywhere
        return 0.0, 0.0
    return _vertex(scores[y], x) - reach, _vertex(scores[:, x], y) - reach


def all_pairs(images: Sequence[np.ndarray], reach: int) -> Matrix:
    """Where the scene lies in each image, as (x, y) from its mean place.

    The images have one size, and no two are more than `reach` pixels apart. Each pair gives an equation
    place[j] - place[i] = shift[i, j]. With every pair present, the least-squares answer is each column's mean.
    """
    greys = [image.astype(np.float32) for image in images]
    shifts = np.zeros((len(greys), len(greys), 2))
    for i, j in combinations(range(len(greys)), 2):
        shifts[i, j] = _shift(greys[i], greys[j], reach)
    return np.asarray((shifts - shifts.transpose(1, 0, 2)).mean(axis=0))
