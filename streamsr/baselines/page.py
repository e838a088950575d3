"""Makes a line look like print, as Tesseract wants: dark on white, level, alone, and with a margin."""

import cv2
import numpy as np

from streamsr.core.geometry import Box, Image, Pixels
from streamsr.recognize.crop import level
from streamsr.reconstruct.priors import find_modes

HEIGHT_CAPS, END_CAPS = 2.9, 0.9
"""Vowel signs and stacked letters reach far above a line, and below it."""
OWN_CAPS = 0.15
"""Ink this near the line's box is its own, whatever it touches."""
INK = 0.35
BLACK = 1.4
"""In units from the paper's mode to the ink's, which thin strokes leave too pale."""


def printed(image: Image, box: Box, dark: bool, cap_rows: int) -> Pixels:
    crop = level(image, box, round(HEIGHT_CAPS * cap_rows), cap_rows, END_CAPS)
    rows, columns = crop.shape
    top, left = round((rows - cap_rows) / 2 - OWN_CAPS * cap_rows), round((END_CAPS - OWN_CAPS) * cap_rows)
    own = np.s_[top : rows - top, left : columns - left]
    low, high = find_modes(crop[own])
    ink = ((high - crop) if dark else (crop - low)) / (high - low)
    ink[_foreign(ink, own, cap_rows)] = 0
    page = 255 * (1 - ink / BLACK).clip(0, 1)
    return np.pad(page.astype(np.uint8), cap_rows // 3, constant_values=255)


def _foreign(ink: Image, own: tuple[slice, slice], cap_rows: int) -> np.ndarray:
    """What reaches the crop's edge is another line, a border, or what lies beyond the sign."""
    count, labels = cv2.connectedComponents((ink > INK).view(np.uint8))
    stays = np.ones(count, bool)
    stays[np.concatenate([[0], labels[0], labels[-1], labels[:, 0], labels[:, -1]])] = False
    near = cv2.dilate(
        np.take(stays, labels.astype(np.intp)).view(np.uint8), np.ones((cap_rows // 8 * 2 + 1,) * 2, np.uint8)
    )
    near[own] = 1
    return np.asarray(near == 0)
