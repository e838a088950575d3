"""The default estimator: the most probable image under a smoothness prior and Donaldson and Myers' bimodal prior.

With v the variance of the data in one cell, and `low` and `high` the two modes that EM finds, it minimises

    sum(weights * (B x - mean)**2) / 2
    + SMOOTHNESS * v * sum(huber(steps of x))
    + BIMODALITY * v * sum((x - low)**2 * (x - high)**2) / (high - low)**2
"""

import cv2
import numpy as np

from streamsr.core.geometry import Image
from streamsr.reconstruct.camera import Blur, gaussian
from streamsr.reconstruct.priors import bimodal, find_modes, smooth_steps
from streamsr.reconstruct.result import Reconstruction
from streamsr.reconstruct.solver import Problem, solve
from streamsr.reconstruct.tuning import Tuning
from streamsr.track.window import Window

SMOOTHNESS, BIMODALITY = 0.6, 0.35
"""Each prior's weight in the default, over the variance of the data in one cell."""
FIRST_ITERATIONS = 6
"""These go without the bimodal prior, since the modes of a blurred image are too close together."""
LEAST_BLUR_CELLS = 0.8
"""The mean of large text is softened to this, or it would alias when the reader shrinks it."""
RIM_CELLS = 2
"""The bimodal prior reaches this far beyond the line's box. Its surroundings need not have two greys."""


def posed(window: Window, blur: Blur, light: Image | float = 0.0) -> tuple[Problem, float, float]:
    """The problem with no priors and without the `light`, and the grey and the deviation that are its 0 and 1."""
    mean, core = window.mean(), window.grid.core
    text = (mean - light)[core]
    level, deviation = float(text.mean()), float(text.std()) + 1
    weights = window.weights.astype(np.float32)
    typical = float(weights[core].mean()) + 1e-9
    # The interpolated mean stands in, lightly, where samples are missing.
    fill = 0.05 * typical
    data = (window.total.astype(np.float32) + fill * mean) / (weights + fill)
    return Problem((data - light - level) / deviation, (weights + fill) / typical, blur, ()), level, deviation


def on_text(window: Window, weight: float) -> Image:
    weights = np.zeros(window.grid.shape, np.float32)
    weights[window.grid.rimmed(RIM_CELLS)] = weight
    return weights


def map_estimate(window: Window, tuning: Tuning, start: Image | None = None) -> Reconstruction:
    """Solve from `start`, the line's last sharp image, or else from the mean."""
    mean, pixel_cells = window.mean(), window.pixel_cells
    problem, level, deviation = posed(window, gaussian(tuning.blur_px * pixel_cells, tuning.smear_cells))
    smooth = smooth_steps(SMOOTHNESS * tuning.variance)
    x, first = ((mean if start is None else start) - level) / deviation, 0
    if start is None:
        x, first = solve(problem._replace(priors=[smooth]), x, FIRST_ITERATIONS)
    modes = find_modes(x[window.grid.core])
    two_greys = bimodal(on_text(window, BIMODALITY * tuning.variance), lambda _: modes)
    x, iterations = solve(problem._replace(priors=[smooth, two_greys]), x)
    sharp = x * deviation + level
    if tuning.smear_cells:  # The readers are shown the mean that a short exposure would have given.
        mean = np.empty_like(sharp)
        gaussian(tuning.blur_px * pixel_cells)(sharp, mean)
    if (lacking := LEAST_BLUR_CELLS**2 - (0.4 * pixel_cells) ** 2) > 0.05:
        mean = np.asarray(cv2.GaussianBlur(mean, (0, 0), lacking**0.5))
    return Reconstruction(sharp, mean, first + iterations, bool(tuning.smear_cells))
