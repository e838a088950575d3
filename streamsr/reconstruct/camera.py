"""The camera model on a line's grid: the blur B, and the data term that it gives.

The warp and the sampling of each observation are already in the window's mean m and mass w, so the
negative log likelihood of an image x is, up to a constant, sum(w * (B x - m)**2) / 2.
"""

import math

import cv2
import numpy as np

from streamsr.geometry import Image
from streamsr.kernel import kernel
from streamsr.track.grid import CAP_CELLS, END_CELLS

BLUR_RANGE_PX = (0.3, 1.0)
"""The standard deviation of a lens and a pixel's aperture together, from the sharpest to the softest."""
BLUR_LAW = (-0.059, 0.465, 0.285, -1.262, 0.066)
"""A least-squares fit on simulated lines of 2.6 to 7 px, good to 18%. See `estimate_blur`."""
SPLAT_VARIANCE = 1 / 6
"""What bilinear splatting adds, in cells squared."""
MAX_RADIUS = 10


def estimate_blur(mean: Image, pixel_cells: float, noise: float) -> float:
    """The blur in pixels, from a line's aligned mean.

    On the grid all text has about the same spectrum, so how slowly its slopes change shows the blur.
    """
    line = cv2.GaussianBlur(mean[CAP_CELLS - 3 : 2 * CAP_CELLS + 3, END_CELLS - 1 : 1 - END_CELLS], (0, 0), 0.7)
    slowness = []
    for axis in (1, 0):
        slopes = np.diff(line, axis=axis)
        slowness.append((np.mean(slopes**2) + 1e-6) / (np.mean(np.diff(slopes, axis=axis) ** 2) + 1e-6))
    log_blur = np.dot(BLUR_LAW, np.log([math.e, *slowness, max(pixel_cells, CAP_CELLS / 7), noise + 0.01]))
    return min(max(math.exp(log_blur), BLUR_RANGE_PX[0]), BLUR_RANGE_PX[1])


def blur_taps(blur_cells: float) -> Image:
    """One axis of B."""
    sigma = math.sqrt(blur_cells**2 + SPLAT_VARIANCE)
    radius = min(MAX_RADIUS, math.ceil(2.5 * sigma))
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1, dtype=np.float32) / sigma) ** 2)
    return np.asarray(taps / taps.sum(), np.float32)


@kernel("void(f4[:, ::1], f4[::1], f4[:, ::1])")
def blur(image: Image, taps: Image, out: Image) -> None:
    """out = B image. Edges are mirrored, which makes B its own adjoint."""
    rows, columns = image.shape
    radius = len(taps) // 2
    line = np.empty(columns + 2 * radius, np.float32)
    middle = line[radius : radius + columns]
    for row in range(rows):
        line[:] = 0
        for k in range(len(taps)):
            other = row + k - radius
            source = image[-1 - other if other < 0 else min(other, 2 * rows - 1 - other)]
            for column in range(columns):
                middle[column] += taps[k] * source[column]
        for k in range(radius):
            line[radius - 1 - k], line[radius + columns + k] = middle[k], middle[columns - 1 - k]
        target = out[row]
        target[:] = 0
        for k in range(len(taps)):
            shifted = line[k:]
            for column in range(columns):
                target[column] += taps[k] * shifted[column]


@kernel("f8(f4[:, ::1], f4[:, ::1], f4[:, ::1], f4[::1], f4[:, ::1])")
def data_term(x: Image, mean: Image, mass: Image, taps: Image, gradient: Image) -> float:
    """Returns the term, and overwrites `gradient` with its gradient."""
    residual = np.empty_like(x)
    blur(x, taps, residual)
    value = np.float32(0)
    for row in range(x.shape[0]):
        for column in range(x.shape[1]):
            difference = residual[row, column] - mean[row, column]
            residual[row, column] = mass[row, column] * difference
            value += residual[row, column] * difference
    blur(residual, taps, gradient)
    return float(value) / 2
