"""The estimators that have no prior: two plain ones, and the three that Danish describes."""

import numpy as np

from streamsr.baselines import bandlimit
from streamsr.core.geometry import Image
from streamsr.reconstruct.camera import data_term, gaussian
from streamsr.reconstruct.tuning import Tuning
from streamsr.track.window import Window

WIENER_NOISE = 0.25
"""The power of the noise over that of the text, as a multiple of the data's variance."""
BACK_PROJECTIONS = 60
KNOWN_WEIGHT = 0.5
"""A cell is known if it has this share of the usual weight."""


def bicubic(window: Window, tuning: Tuning) -> Image:
    """One frame alone."""
    return window.best.enlarged(window.grid)


def mean(window: Window, tuning: Tuning) -> Image:
    return window.mean()


def interpolation(window: Window, tuning: Tuning) -> Image:
    """Interpolate the scattered samples on to the grid, as the mean does, then undo the blur with a Wiener filter."""
    rows, columns = window.grid.shape
    level = window.mean().mean()
    mirrored = np.pad(window.mean() - level, ((0, rows), (0, columns)), "symmetric")
    point, spread = np.zeros_like(mirrored), np.empty_like(mirrored)
    point[rows, columns] = 1
    gaussian(tuning.blur_px * window.pixel_cells)(point, spread)
    response, noise = np.abs(np.fft.rfft2(spread)), WIENER_NOISE * tuning.variance
    restored = np.fft.irfft2(np.fft.rfft2(mirrored) * response * (1 + noise) / (response**2 + noise), mirrored.shape)
    return np.asarray(restored[:rows, :columns] + level, np.float32)


def papoulis_gerchberg(window: Window, tuning: Tuning) -> Image:
    """It fills the cells that no sample fell on, and undoes no blur. Each offset widens the band that they can hold."""
    known = window.weights > KNOWN_WEIGHT * window.weights[window.grid.core].mean()
    start = np.where(known, window.total / np.maximum(window.weights, 1e-9), window.mean()).astype(np.float32)
    return bandlimit.papoulis_gerchberg(start, known, min(min(window.offsets**0.5, 2) / window.pixel_cells, 0.9))


def back_projection(window: Window, tuning: Tuning) -> Image:
    """Irani and Peleg's: simulate the frames, and spread their error back by the camera's own blur."""
    blur = gaussian(tuning.blur_px * window.pixel_cells)
    seen, weights = window.mean(), window.weights.astype(np.float32)
    x, error, reach = seen.copy(), np.empty_like(seen), np.empty_like(seen)
    blur(weights, reach)
    reach = np.maximum(reach, 0) + np.float32(0.05 * weights.mean() + 1e-9)
    for _ in range(BACK_PROJECTIONS):
        data_term(x, seen, weights, blur, error)
        x -= error / reach
    return x
