"""The blur and the priors' weights, which follow from what a window holds."""

from typing import NamedTuple

from streamsr.reconstruct.camera import estimate_blur, estimate_smear
from streamsr.track.window import Window

MODEL_ERROR = 0.006
"""The variance that no number of frames removes: the blur and the motion are only nearly right."""
ALIASING = 0.012
USUAL_BLUR_PX = 0.45
"""This is taken where the blur cannot be measured, as under a smear."""


class Tuning(NamedTuple):
    """A tuning holds the parameters of the camera model that are estimated for each line."""

    blur_px: float
    """The standard deviation of the lens and a pixel's aperture together."""
    variance: float
    """The variance of the data in one cell, over that of the line. Each prior's weight is a fixed multiple of it."""
    smear_cells: float = 0.0
    """How far the line moves along itself during an exposure."""


def data_variance(window: Window) -> float:
    pixel_cells = window.pixel_cells
    # A codec's errors repeat from frame to frame, so n frames are worth fewer than n.
    variance: float = MODEL_ERROR + (window.noise + 0.01) * pixel_cells / len(window) ** 0.7 / 2
    # Few offsets leave aliasing, which no residual shows.
    return variance + ALIASING * pixel_cells / window.offsets**2


def estimate_tuning(line: Window) -> Tuning:
    """Estimates the parameters for a window whose grid lies around one line."""
    # With few offsets the mean is smooth, whatever the lens.
    blur_px = min(estimate_blur(line.mean(), line.pixel_cells, line.noise), 0.4 + 0.1 * line.offsets)
    smear_cells = estimate_smear(line.mean(), line.step_cells, line.pixel_cells)
    return Tuning(min(blur_px, USUAL_BLUR_PX) if smear_cells else blur_px, data_variance(line), smear_cells)
