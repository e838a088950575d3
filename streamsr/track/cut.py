"""Takes the samples around a line out of a frame."""

import math

import cv2
import numpy as np

from streamsr.core.frame import Frame
from streamsr.core.geometry import Matrix, Pixels
from streamsr.core.kernel import kernel
from streamsr.track.grid import CAP_CELLS

MARGIN_CELLS = CAP_CELLS, 0.2 * CAP_CELLS
"""So much is taken beyond a grid's ends, and above and below it."""

Span = tuple[int, int, int]
"""Along one axis: the first pixel, the pixel after the last, and how many samples make one."""


@kernel("UniTuple(i8, 3)(f8, f8, f8, i8, i8, i8)")
def _span(centre: float, reach: float, cell_px: float, step: int, origin: int, size: int) -> Span:
    shrink = max(1, int(cell_px / step + 0.25))
    stride = step * shrink
    first = origin + max(0, math.floor((centre - reach - origin) / stride)) * stride
    count = (min(size + step - 1, math.ceil(centre + reach) + stride) - first) // stride
    return first, first + count * stride * (count > 1), shrink


@kernel("UniTuple(UniTuple(i8, 3), 2)(f8[:, ::1], f8[:, ::1], i8, i8, i8, i8, i8, i8, i8, i8)")
def _spans(
    pose: Matrix,
    to_grid: Matrix,
    rows: int,
    columns: int,
    height: int,
    width: int,
    step_x: int,
    step_y: int,
    origin_x: int,
    origin_y: int,
) -> tuple[Span, Span]:
    """Also fills in the transform from the samples to the grid."""
    a, b, c, d = pose[0, 0], pose[0, 1], pose[1, 0], pose[1, 1]
    area, stretch, u, v = a * d - b * c, math.hypot(a, c), (columns - 1) / 2, (rows - 1) / 2
    cell_px, cos, sin = abs(area) / stretch, abs(a) / stretch, abs(c) / stretch
    along, across = stretch * (columns / 2 + MARGIN_CELLS[0]), cell_px * (rows / 2 + MARGIN_CELLS[1])
    xs = _span(a * u + b * v + pose[0, 2], along * cos + across * sin, cell_px, step_x, origin_x, width)
    ys = _span(c * u + d * v + pose[1, 2], along * sin + across * cos, cell_px, step_y, origin_y, height)
    x, y = xs[0] + step_x * (xs[2] - 1) / 2 - pose[0, 2], ys[0] + step_y * (ys[2] - 1) / 2 - pose[1, 2]
    wide, tall = step_x * xs[2] / area, step_y * ys[2] / area
    to_grid[0, 0], to_grid[0, 1], to_grid[0, 2] = d * wide, -b * tall, (d * x - b * y) / area
    to_grid[1, 0], to_grid[1, 1], to_grid[1, 2] = -c * wide, a * tall, (a * y - c * x) / area
    to_grid[2, 0], to_grid[2, 1], to_grid[2, 2] = 0, 0, 1
    return xs, ys


def cut(frame: Frame, pose: Matrix, shape: tuple[int, int]) -> tuple[Pixels, Matrix] | None:
    """A copy of the frame's samples around a grid of this shape, and the transform from them to the grid.

    They are averaged down if they are finer than it.
    """
    to_grid, luma, step = np.empty((3, 3)), frame.luma, frame.step
    height, width = luma.shape
    spans = _spans(pose, to_grid, *shape, height, width, *step, *frame.origin)
    (left, right, shrink_x), (top, bottom, shrink_y) = spans
    if left == right or top == bottom:
        return None
    pixels = luma[top : bottom : step[1], left : right : step[0]]
    if shrink_x == shrink_y == 1:
        return pixels.copy(), to_grid
    small = cv2.resize(pixels, None, fx=1 / shrink_x, fy=1 / shrink_y, interpolation=cv2.INTER_AREA)
    return np.asarray(small, np.uint8), to_grid
