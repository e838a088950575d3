"""Poses the MAP problem for a window, with the blur and the weights that follow from what it holds."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from streamsr.geometry import Box, Image, Matrix
from streamsr.reconstruct.camera import blur_taps, estimate_blur
from streamsr.reconstruct.priors import find_modes
from streamsr.reconstruct.solver import Problem, solve
from streamsr.track.grid import CAP_CELLS, END_CELLS
from streamsr.track.window import Window

SMOOTHNESS, BIMODALITY = 0.6, 0.35
"""Each prior's weight, over the variance of the data in one cell."""
MODEL_ERROR = 0.006
"""The variance that no number of frames removes: the blur and the motion are only nearly right."""
ALIASING = 0.012
FIRST_ITERATIONS = 6
MIN_SAG = 0.1
LEAST_BLUR_CELLS = 0.8
"""The mean of large text is softened to this, or it would alias when the reader shrinks it."""
_SAMPLING = cv2.INTER_CUBIC, cv2.BORDER_REPLICATE


@dataclass(frozen=True, slots=True)
class Reconstruction:
    """Two images on a line's grid, in grey levels."""

    sharp: Image
    mean: Image
    iterations: int

    def moved(self, to_new: Matrix, shape: tuple[int, int]) -> "Reconstruction":
        """On another grid."""
        return self._warped(lambda image: cv2.warpAffine(image, to_new[:2], shape[::-1], None, *_SAMPLING))

    def straightened(self, line: Box, sag: float) -> "Reconstruction":
        """With the curve taken out of a line whose ends lie `sag` heights below its middle."""
        if abs(sag) < MIN_SAG:
            return self
        rows, columns = (np.arange(size, dtype=np.float32) for size in self.mean.shape)
        xs, ys = np.meshgrid(columns, rows)
        ys += sag * line.height * (np.minimum((2 * (columns - line.x) / line.length) ** 2, 1.2) - 1 / 3)
        return self._warped(lambda image: cv2.remap(image, xs, ys, _SAMPLING[0], None, _SAMPLING[1]))

    def _warped(self, warp: Callable[[Image], np.ndarray]) -> "Reconstruction":
        return Reconstruction(warp(self.sharp), warp(self.mean), self.iterations)


def reconstruct(window: Window, start: Image | None = None) -> Reconstruction:
    """Solve from `start`, the line's last sharp image, or else from the mean."""
    mean, core, pixel_cells = window.mean(), window.grid.core, window.pixel_cells
    level, deviation = float(mean[core].mean()), float(mean[core].std()) + 1
    mass = window.mass.astype(np.float32)
    typical = float(mass[core].mean()) + 1e-9
    # The interpolated mean stands in, lightly, where samples are missing.
    fill = 0.05 * typical
    data = (window.total.astype(np.float32) + fill * mean) / (mass + fill)
    # A codec's errors repeat from frame to frame, so n frames are worth fewer than n.
    variance = MODEL_ERROR + (window.noise + 0.01) * pixel_cells / len(window) ** 0.7 / 2
    # Few offsets leave aliasing, which no misfit shows, and a mean that is smooth whatever the lens.
    variance += ALIASING * pixel_cells / window.offsets**2
    blur_px = min(estimate_blur(mean, pixel_cells, window.noise), 0.4 + 0.1 * window.offsets)
    # The line's surroundings need not have two greys.
    bimodality = np.zeros_like(mean)
    problem = Problem(
        (data - level) / deviation,
        (mass + fill) / typical,
        blur_taps(blur_px * pixel_cells),
        SMOOTHNESS * variance,
        bimodality,
        -1.0,
        1.0,
    )
    x, first = ((mean if start is None else start) - level) / deviation, 0
    if start is None:  # the modes of a blurred image are too close together
        x, first = solve(problem, x, FIRST_ITERATIONS)
    rim = CAP_CELLS // 6
    bimodality[CAP_CELLS - rim : 2 * CAP_CELLS + rim, END_CELLS - rim : rim - END_CELLS] = BIMODALITY * variance
    low, high = find_modes(x[core])
    x, iterations = solve(problem._replace(low=low, high=high), x)
    if (lacking := LEAST_BLUR_CELLS**2 - (0.4 * pixel_cells) ** 2) > 0.05:
        mean = np.asarray(cv2.GaussianBlur(mean, (0, 0), lacking**0.5))
    return Reconstruction(x * deviation + level, mean, first + iterations)
