"""Sets a column of upright characters, as on a container or a shop's banner, in a row that the readers can read."""

import cv2
import numpy as np

from streamsr.core.geometry import Box, Image
from streamsr.recognize.crop import Framing, Laid, level
from streamsr.reconstruct.result import Reconstruction

WIDTH_PX, ROWS = 16, 28
"""The column is cut out this wide, with room on both sides."""
INK_SHARE, LEAST_SHARE = 0.3, 0.6
"""A character has this share of the most contrast. It is at least this share of the usual height, or it is a speck."""


def _characters(strip: Image, dark: bool) -> list[tuple[int, int]]:
    """Where each character starts and ends along the strip."""
    middle = strip[(ROWS - WIDTH_PX) // 2 : (ROWS + WIDTH_PX) // 2] * (-1 if dark else 1)
    ink = middle.max(axis=0) - np.percentile(middle, 25)
    edges = np.flatnonzero(np.diff(ink > INK_SHARE * ink.max(), prepend=False, append=False)).reshape(-1, 2)
    heights = edges[:, 1] - edges[:, 0]
    return [(int(a), int(b)) for a, b in edges if b - a >= LEAST_SHARE * np.median(heights)]


def as_row(image: Reconstruction, framing: Framing) -> Laid:
    """Returns the image and its framing as they are, unless that is a column's, which runs down its box."""
    if not framing.column:
        return image, framing
    sharp, mean = (level(one, framing.box, ROWS, WIDTH_PX, 1.0) for one in (image.sharp, image.mean))
    if not (spans := _characters(mean, framing.dark)):
        return image, framing
    height = round(float(np.median([last - first for first, last in spans])))

    def row(strip: Image) -> Image:
        size, ground = (height + 2, WIDTH_PX + 4), float(np.percentile(strip, 75 if framing.dark else 25))
        cells = [cv2.getRectSubPix(strip, size, ((first + last - 1) / 2, (ROWS - 1) / 2)) for first, last in spans]
        return np.pad(np.hstack([np.rot90(cell, -1) for cell in cells]), height, constant_values=ground)

    laid = Reconstruction(row(sharp), row(mean), image.iterations)
    rows, columns = laid.mean.shape
    return laid, Framing(Box((columns - 1) / 2, (rows - 1) / 2, columns - 2 * height, height), framing.dark)
