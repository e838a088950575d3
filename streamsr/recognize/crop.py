"""Cuts a line out of its grid, the same way in training as in use."""

import cv2
import numpy as np

from streamsr.core.geometry import Box, Image, Matrix, inverse, similarity

ROWS, CAP_ROWS = 20, 10
"""The height of our reader's input, and of the capitals in it."""
END_CAPS = 0.7


def level(
    image: Image, box: Box, rows: int, cap_rows: float, end_caps: float, distortion: Matrix | None = None
) -> Image:
    """The box, level and `cap_rows` high, in the middle of an image whose width is a multiple of 4."""
    to_crop = similarity(scale=cap_rows / box.height) if distortion is None else distortion * (cap_rows / box.height)
    to_crop[2, 2] = 1
    columns = 4 * max(2, round((box.length + 2 * end_caps * box.height) * to_crop[0, 0] / 4))
    to_box = similarity(box.x, box.y, 1, box.angle) @ inverse(to_crop)
    transform = (to_box @ similarity((1 - columns) / 2, (1 - rows) / 2))[:2]
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    return np.asarray(cv2.warpAffine(image, transform, (columns, rows), None, flags, cv2.BORDER_REPLICATE))


def reader_input(images: Image, box: Box, dark: bool, distortion: Matrix | None = None) -> Image:
    """From [row, column, (sharp, mean)] in grey levels to the same with ink positive, at the reader's size."""
    crop = level(images, box, ROWS, CAP_ROWS, END_CAPS, distortion)
    end = min(round(END_CAPS * CAP_ROWS), crop.shape[1] // 2 - 2)
    capitals = crop[(ROWS - CAP_ROWS) // 2 : (ROWS + CAP_ROWS) // 2, end:-end, 1]
    crop -= capitals.mean()
    crop /= (capitals.std() + 2) * (-1.5 if dark else 1.5)
    return crop.clip(-4, 4)
