"""Donaldson and Myers' four estimators, as their paper gives them."""

import numpy as np

from streamsr.baselines.greys import illumination
from streamsr.core.geometry import Image
from streamsr.reconstruct.bayesian import FIRST_ITERATIONS, RIM_CELLS, on_text, posed
from streamsr.reconstruct.camera import pillbox_of
from streamsr.reconstruct.priors import bimodal, find_modes, smooth_neighbours
from streamsr.reconstruct.result import Reconstruction
from streamsr.reconstruct.solver import solve
from streamsr.reconstruct.tuning import Tuning
from streamsr.track.window import Window

FINE_TOLERANCE = 0.0005
FEWEST_STEPS, FRAMES_A_STEP = 12, 3
"""The paper's estimators stop early, the more so with few frames: with no smoothness, later steps fit the noise."""
SHARP_PX = 0.45
"""A wider blur than this takes more steps to undo."""
BLUR_MARGIN = 1.1
"""They also lose far more by too narrow a blur than by too wide a one."""
SPREAD = 0.2
"""Blur pulls the modes that EM finds towards each other. Each is moved back by this share of their gap."""


def donaldson_myers(window: Window, tuning: Tuning, smoothness: float = 0, bimodality: float = 0) -> Reconstruction:
    """The paper's camera and priors, in even light, with EM for the modes between steps. With no prior, it is ML.

    It starts from the mean each time, since without smoothness the noise would grow from one read to the next.
    """
    mean, core = window.mean(), window.grid.core
    light = illumination(mean, window.grid.rimmed(RIM_CELLS))
    blur = pillbox_of(BLUR_MARGIN * tuning.blur_px * window.pixel_cells, window.pitch_cells)
    problem, level, deviation = posed(window, blur, light)
    priors = [smooth_neighbours(smoothness * tuning.variance)] if smoothness else []
    x = np.asarray((mean - light - level) / deviation, np.float32)
    x, first = solve(problem._replace(priors=priors), x, FIRST_ITERATIONS)

    def modes(image: Image) -> tuple[float, float]:
        low, high = find_modes(image[core])
        return low - SPREAD * (high - low), high + SPREAD * (high - low)

    steps = round((FEWEST_STEPS + len(window) / FRAMES_A_STEP) * max(1, tuning.blur_px / SHARP_PX) ** 2)
    if bimodality:
        priors.append(bimodal(on_text(window, bimodality * tuning.variance), modes))
    x, iterations = solve(problem._replace(priors=priors), x, steps, FINE_TOLERANCE)
    return Reconstruction.alone(x * deviation + level, first + iterations)
