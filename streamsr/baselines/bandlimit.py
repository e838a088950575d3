"""Papoulis and Gerchberg's completion of an image that is known at only some of its cells."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from streamsr.core.geometry import Image

LOBES = 3
MAX_ITERATIONS, TOLERANCE_GREYS = 20, 0.1


def low_pass(image: Image, cutoff: float) -> Image:
    """Remove what is above `cutoff`, as a share of the grid's Nyquist frequency, with a Lanczos filter."""
    radius = math.floor(LOBES / cutoff)
    places = cutoff * np.arange(-radius, radius + 1)
    taps = np.sinc(places) * np.sinc(places / LOBES)
    taps /= taps.sum()
    return np.asarray(cv2.sepFilter2D(image, -1, taps, taps, borderType=cv2.BORDER_REFLECT), np.float32)


def papoulis_gerchberg(start: Image, known: NDArray[np.bool_], cutoff: float) -> Image:
    """Remove the high frequencies, put back the `known` cells of `start`, and repeat until it settles."""
    image = start
    for _ in range(MAX_ITERATIONS):
        previous, smooth = image, low_pass(image, cutoff)
        image = np.where(known, start, smooth)
        if cv2.norm(image, previous) < TOLERANCE_GREYS * math.sqrt(image.size):
            break
    return smooth
