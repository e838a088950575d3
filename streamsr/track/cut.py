"""Takes the samples around a line out of a frame."""

import math

import cv2
import numpy as np

from streamsr.core.frame import Frame
from streamsr.core.geometry import Box, Matrix, Pixels
from streamsr.core.kernel import kernel
from streamsr.track.grid import CAP_CELLS, END_CELLS


@kernel("UniTuple(i8, 3)(f8, f8, f8, i8, i8, i8)")
def _span(centre: float, reach: float, cell_px: float, step: int, origin: int, size: int) -> tuple[int, int, int]:
    """Along one axis: the first pixel, how many samples make one, and how many of those there are."""
    shrink = max(1, int(cell_px / step + 0.25))
    stride = step * shrink
    first = origin + max(0, math.floor((centre - reach - origin) / stride)) * stride
    return first, shrink, (min(size + step - 1, math.ceil(centre + reach) + stride) - first) // stride


def cut(frame: Frame, pose: Matrix, box: Box) -> tuple[Pixels, Matrix] | None:
    """A copy of the frame's samples around a grid, averaged down if they are finer than it, and their place."""
    seen = box.mapped(pose)
    cell_px = seen.height / box.height
    along, across = seen.length / 2 + cell_px * (END_CELLS + CAP_CELLS), seen.height / 2 + cell_px * 1.2 * CAP_CELLS
    cos, sin = abs(math.cos(seen.angle)), abs(math.sin(seen.angle))
    (step_x, step_y), (origin_x, origin_y), (height, width) = frame.step, frame.origin, frame.luma.shape
    left, shrink_x, columns = _span(seen.x, along * cos + across * sin, cell_px, step_x, origin_x, width)
    top, shrink_y, rows = _span(seen.y, along * sin + across * cos, cell_px, step_y, origin_y, height)
    if rows < 2 or columns < 2:
        return None
    stride_x, stride_y = step_x * shrink_x, step_y * shrink_y
    pixels = frame.luma[top : top + rows * stride_y : step_y, left : left + columns * stride_x : step_x]
    x, y = left + (stride_x - step_x) / 2, top + (stride_y - step_y) / 2
    place = np.array((stride_x, 0, x, 0, stride_y, y, 0, 0, 1), np.float64).reshape(3, 3)
    if shrink_x == shrink_y == 1:
        return pixels.copy(), place
    small = cv2.resize(pixels, None, fx=1 / shrink_x, fy=1 / shrink_y, interpolation=cv2.INTER_AREA)
    return np.asarray(small, np.uint8), place
