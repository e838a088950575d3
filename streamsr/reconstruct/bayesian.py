"""The estimators that seek the most probable image: the default, and Donaldson and Myers' four."""

import cv2
import numpy as np

from streamsr.geometry import Image
from streamsr.reconstruct.camera import Blur, gaussian, pillbox_of
from streamsr.reconstruct.greys import illumination
from streamsr.reconstruct.priors import bimodal, find_modes, smooth_neighbours, smooth_steps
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
FINE_TOLERANCE = 0.0005
FEWEST_STEPS, FRAMES_A_STEP = 12, 3
"""The paper's estimators stop early, the more so with few frames: with no smoothness, later steps fit the noise."""
SHARP_PX = 0.45
"""A wider blur than this takes more steps to undo."""
BLUR_MARGIN = 1.1
"""They also lose far more by too narrow a blur than by too wide a one."""
SPREAD = 0.2
"""Blur pulls the modes that EM finds towards each other. Each is moved back by this share of their gap."""
RIM_CELLS = 2
"""The bimodal prior reaches this far beyond the line's box. Its surroundings need not have two greys."""


def _posed(window: Window, blur: Blur, light: Image | float = 0.0) -> tuple[Problem, float, float]:
    """The problem with no priors and without the `light`, and the grey and the deviation that are its 0 and 1."""
    mean, core = window.mean(), window.grid.core
    text = (mean - light)[core]
    level, deviation = float(text.mean()), float(text.std()) + 1
    mass = window.mass.astype(np.float32)
    typical = float(mass[core].mean()) + 1e-9
    # The interpolated mean stands in, lightly, where samples are missing.
    fill = 0.05 * typical
    data = (window.total.astype(np.float32) + fill * mean) / (mass + fill)
    return Problem((data - light - level) / deviation, (mass + fill) / typical, blur, ()), level, deviation


def _on_text(window: Window, weight: float) -> Image:
    weights = np.zeros(window.grid.shape, np.float32)
    weights[window.grid.rimmed(RIM_CELLS)] = weight
    return weights


def default(window: Window, tuning: Tuning, start: Image | None = None) -> Reconstruction:
    """Solve from `start`, the line's last sharp image, or else from the mean."""
    mean, pixel_cells = window.mean(), window.pixel_cells
    problem, level, deviation = _posed(window, gaussian(tuning.blur_px * pixel_cells))
    smooth = smooth_steps(SMOOTHNESS * tuning.variance)
    x, first = ((mean if start is None else start) - level) / deviation, 0
    if start is None:
        x, first = solve(problem._replace(priors=[smooth]), x, FIRST_ITERATIONS)
    modes = find_modes(x[window.grid.core])
    two_greys = bimodal(_on_text(window, BIMODALITY * tuning.variance), lambda _: modes)
    x, iterations = solve(problem._replace(priors=[smooth, two_greys]), x)
    if (lacking := LEAST_BLUR_CELLS**2 - (0.4 * pixel_cells) ** 2) > 0.05:
        mean = np.asarray(cv2.GaussianBlur(mean, (0, 0), lacking**0.5))
    return Reconstruction(x * deviation + level, mean, first + iterations)


def donaldson_myers(window: Window, tuning: Tuning, smoothness: float = 0, bimodality: float = 0) -> Reconstruction:
    """The paper's camera and priors, in even light, with EM for the modes between steps. With no prior, it is ML.

    It starts from the mean each time, since without smoothness the noise would grow from one look to the next.
    """
    mean, core = window.mean(), window.grid.core
    light = illumination(mean, window.grid.rimmed(RIM_CELLS))
    blur = pillbox_of(BLUR_MARGIN * tuning.blur_px * window.pixel_cells, window.pitch_cells)
    problem, level, deviation = _posed(window, blur, light)
    priors = [smooth_neighbours(smoothness * tuning.variance)] if smoothness else []
    x = np.asarray((mean - light - level) / deviation, np.float32)
    x, first = solve(problem._replace(priors=priors), x, FIRST_ITERATIONS)

    def modes(image: Image) -> tuple[float, float]:
        low, high = find_modes(image[core])
        return low - SPREAD * (high - low), high + SPREAD * (high - low)

    steps = round((FEWEST_STEPS + len(window) / FRAMES_A_STEP) * max(1, tuning.blur_px / SHARP_PX) ** 2)
    if bimodality:
        priors.append(bimodal(_on_text(window, bimodality * tuning.variance), modes))
    x, iterations = solve(problem._replace(priors=priors), x, steps, FINE_TOLERANCE)
    return Reconstruction.alone(x * deviation + level, first + iterations)
