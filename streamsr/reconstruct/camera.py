"""The camera model on a line's grid: the blur B, and the data term that it gives.

The warp and the sampling of each observation are already in the window's mean m and weights w, so the
negative log likelihood of an image x is, up to a constant, sum(w * (B x - m)**2) / 2.
"""

import math
from collections.abc import Callable

import cv2
import numpy as np

from streamsr.core.geometry import Image, peak_offset
from streamsr.core.kernel import kernel
from streamsr.track.grid import CAP_CELLS, END_CELLS

BLUR_RANGE_PX = (0.3, 1.0)
"""The standard deviation of a lens and a pixel's aperture together, from the sharpest to the softest."""
BLUR_LAW = (-0.059, 0.465, 0.285, -1.262, 0.066)
"""A least-squares fit on simulated lines of 2.6 to 7 px, good to 18%. See `estimate_blur`."""
SPLAT_VARIANCE = 1 / 6
"""What bilinear splatting adds, in cells squared."""
MAX_RADIUS = 10
FILL = 0.6
"""The share of a pixel's width, and of its height, that gathers light. In a field it is half of this in height."""
MAX_PILLBOX_PX = 1.25
"""A wider pillbox would cancel detail that a soft lens lets through, so any more blur is taken to be Gaussian."""
SMEARS_CELLS = range(4, CAP_CELLS + 1)
"""A shorter smear cannot be told from the width of a stroke, and a longer one leaves nothing to read."""
LEAST_SMEAR_PX = 3.0
"""The lens alone blurs small text by nearly this much."""
SMEARED_BELOW = 0.55
"""A smeared line has less than this share as much slope along it as across it. A sharp one has 0.7 to 2."""
INTEGRATION = 5
"""The paper's blur is integrated on a grid so many times finer than the image."""

Blur = Callable[[Image, Image], object]
"""Writes B times its first argument into its second. Edges are mirrored, which makes B its own adjoint."""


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


def estimate_smear(mean: Image, step_cells: float, pixel_cells: float) -> float:
    """How many cells a line moved along itself in one exposure, if it moves `step_cells` from frame to frame.

    A smear gives each edge an echo of the opposite sign, so the slopes' autocorrelation dips at its length.
    """
    least_cells = max(SMEARS_CELLS.start - 1, LEAST_SMEAR_PX * pixel_cells)
    if step_cells < least_cells:
        return 0.0
    line = cv2.GaussianBlur(mean[CAP_CELLS - 3 : 2 * CAP_CELLS + 3, END_CELLS // 2 : -END_CELLS // 2], (0, 0), 0.7)
    slopes, inner = np.diff(line), slice(END_CELLS // 2, -END_CELLS // 2)
    if np.mean(slopes[:, inner] ** 2) >= SMEARED_BELOW * np.mean(np.diff(line[:, inner], axis=0) ** 2):
        return 0.0
    lags = range(SMEARS_CELLS.start - 1, SMEARS_CELLS.stop + 1)
    echoes = np.array([-float(np.vdot(slopes[:, lag:], slopes[:, :-lag])) for lag in lags])
    best = int(echoes[:-1].argmax())
    smear_cells = lags[best] + peak_offset(echoes[best - 1 : best + 2]) if best else 0.0
    return smear_cells if least_cells <= smear_cells <= step_cells else 0.0


def gaussian(blur_cells: float, smear_cells: float = 0.0) -> Blur:
    """The default's B. `blur_cells` is the deviation of the lens and the pixel's aperture together."""
    sigma = math.sqrt(blur_cells**2 + SPLAT_VARIANCE)
    radius = min(MAX_RADIUS, math.ceil(2.5 * sigma))
    weights = np.exp(-0.5 * (np.arange(-radius, radius + 1, dtype=np.float32) / sigma) ** 2)
    taps = np.asarray(weights / weights.sum(), np.float32)
    reach = math.ceil(smear_cells / 2 - 0.5)
    streak = np.minimum(smear_cells / 2 + 0.5 - np.abs(np.arange(-reach, reach + 1)), 1)
    along = np.convolve(taps, streak / streak.sum()).astype(np.float32) if reach else taps
    return lambda image, out: _separable(image, taps, along, out)


def _boxes(*widths: float) -> Image:
    """The convolution of boxes of these widths, in cells, on the integration grid."""
    taps = np.ones(1)
    for half in (INTEGRATION * width / 2 for width in widths):
        reach = math.ceil(half - 0.5)
        taps = np.convolve(taps, np.minimum(half + 0.5 - np.abs(np.arange(-reach, reach + 1)), 1))
    return taps.astype(np.float32)


def pillbox(diameter_cells: float, aperture_cells: tuple[float, float], softness_cells: float = 0.0) -> Blur:
    """Donaldson and Myers' B: a cell's square, through a pillbox lens, onto the part of a pixel that gathers light."""
    radius = math.ceil((diameter_cells + max(aperture_cells) + 3) / 2 + 2.5 * softness_cells - 1)
    places = np.arange(-INTEGRATION * radius, INTEGRATION * radius + 1, dtype=np.float32)
    lens: np.ndarray = np.clip(INTEGRATION * diameter_cells / 2 + 0.5 - np.hypot(places, places[:, None]), 0, 1)
    if softness_cells:
        lens = cv2.GaussianBlur(lens, (0, 0), INTEGRATION * softness_cells, borderType=cv2.BORDER_CONSTANT)
    across, down = (_boxes(1, width, 1, 1) for width in aperture_cells)  # the last two boxes are the splat
    spread = cv2.sepFilter2D(lens, -1, across, down, borderType=cv2.BORDER_CONSTANT)[::INTEGRATION, ::INTEGRATION]
    spread = spread / spread.sum()
    return lambda image, out: cv2.filter2D(image, -1, spread, out, borderType=cv2.BORDER_REFLECT)


def pillbox_of(blur_cells: float, pitch_cells: float) -> Blur:
    """The pillbox camera whose whole blur has that deviation. `pitch_cells` is the side of a sensor's pixel."""
    aperture = FILL * pitch_cells
    lens = max(blur_cells**2 - aperture**2 / 12, 0.01)
    disc = min(lens, (MAX_PILLBOX_PX * pitch_cells / 4) ** 2)  # a disc's deviation is a quarter of its diameter
    return pillbox(4 * math.sqrt(disc), (aperture, aperture), math.sqrt(lens - disc))


@kernel("void(f4[:, ::1], f4[::1], f4[::1], f4[:, ::1])")
def _separable(image: Image, down: Image, along: Image, out: Image) -> None:
    rows, columns = image.shape
    radius = len(along) // 2
    line = np.empty(columns + 2 * radius, np.float32)
    middle = line[radius : radius + columns]
    for row in range(rows):
        line[:] = 0
        for k in range(len(down)):
            other = row + k - len(down) // 2
            source = image[-1 - other if other < 0 else min(other, 2 * rows - 1 - other)]
            for column in range(columns):
                middle[column] += down[k] * source[column]
        for k in range(radius):
            line[radius - 1 - k], line[radius + columns + k] = middle[k], middle[columns - 1 - k]
        target = out[row]
        target[:] = 0
        for k in range(len(along)):
            shifted = line[k:]
            for column in range(columns):
                target[column] += along[k] * shifted[column]


@kernel("f8(f4[:, ::1], f4[:, ::1], f4[:, ::1])")
def _weigh(blurred: Image, mean: Image, weights: Image) -> float:
    """Turns B x into the weighted residual, and returns the data term."""
    value = np.float32(0)
    for row in range(blurred.shape[0]):
        for column in range(blurred.shape[1]):
            difference = blurred[row, column] - mean[row, column]
            blurred[row, column] = weights[row, column] * difference
            value += blurred[row, column] * difference
    return float(value) / 2


def data_term(x: Image, mean: Image, weights: Image, blur: Blur, gradient: Image) -> float:
    """Returns the term, and overwrites `gradient` with its gradient."""
    residual = np.empty_like(x)
    blur(x, residual)
    value = _weigh(residual, mean, weights)
    blur(residual, gradient)
    return value
