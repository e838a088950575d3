"""Steps on an image's greys: taking out uneven light, and cutting it to two levels."""

import cv2
import numpy as np

from streamsr.core.geometry import Image
from streamsr.reconstruct.priors import find_modes
from streamsr.track.grid import CAP_CELLS

Span = tuple[slice, slice]


def midpoint(image: Image, text: Span) -> float:
    """The grey halfway between the two modes of the text's cells."""
    return sum(find_modes(image[text])) / 2


def binarized(image: Image, text: Span) -> Image:
    return np.where(image > midpoint(image, text), np.float32(255), np.float32(0))


def illumination(image: Image, text: Span) -> Image:
    """The linear gradient of light over the text's cells, by least squares. It is 0 at their middle.

    Ink that lies more to one side would pass for a gradient, so the letters are first closed over with their paper.
    """
    greys = image[text]
    dark = np.mean((greys - greys.mean()) ** 3) < 0  # there is less ink than paper
    square = np.ones((CAP_CELLS + 1, CAP_CELLS + 1), np.uint8)
    paper = cv2.morphologyEx(greys, cv2.MORPH_CLOSE if dark else cv2.MORPH_OPEN, square)
    light = np.zeros_like(image)
    # On a whole rectangle of cells the two slopes are independent.
    for axis, span in enumerate(text):
        places = np.arange(image.shape[axis]) - (span.start + span.stop - 1) / 2
        light += np.expand_dims(np.polyfit(places[span], paper.mean(axis=1 - axis), 1)[0] * places, 1 - axis)
    return light
