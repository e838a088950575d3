"""Tells from the residuals of registration whether a frame still shows the same line."""

import numpy as np

from streamsr.core.geometry import Matrix
from streamsr.core.kernel import kernel
from streamsr.track.register import Fit

MAX_RESIDUAL, MAX_GAIN_STEP = 1.2, 1.6
MAX_WORST_RISE, WORST_ALLOWED = 4.0, 0.1
"""A fit is refused when a stretch of it is this many times worse than usual, unless that stretch still fits well."""
MAX_LASTING_RISE, LASTING_ALLOWED = 2.1, 0.3
"""The same, for a residual that stays in one place, as when one stroke of a digit goes. Noise and aliasing do not."""
FIRST_WORST_RISE, FIRST_WORST_ALLOWED = 5.0, (0.12, 0.45)
"""A new track has no usual residuals. Its worst stretch is held to this many times its median, within these bounds."""
SUSPECT_SHARE = 0.7
"""From this share of that limit, a change is suspected."""
ALIASED, FINE_GRAINED = (0.4, 6), (1.0, 2)
"""A fit counts for this share of the lasting residuals, which are judged after so many fits. Where pixels are finer
than the grid, one frame shows a change. The usual residuals would otherwise learn that of a display that fades."""
LEARNING_FITS = 25


@kernel("f8(f8[:, ::1], f8[:, ::1], f8)")
def _blend(lasting: Matrix, latest: Matrix, share: float) -> float:
    """Moves the lasting residuals towards the latest, and returns the largest."""
    largest = 0.0
    for row in range(lasting.shape[0]):
        for column in range(lasting.shape[1]):
            lasting[row, column] += share * (latest[row, column] - lasting[row, column])
            largest = max(largest, abs(lasting[row, column]))
    return largest


class ResidualMonitor:
    """This learns the usual residuals of one track, and tests each new fit against them."""

    def __init__(self) -> None:
        self.usual = 0.0
        self.suspects_change = False
        """Whether the last fit hints at a change that only the next few can confirm."""
        self._fits, self._gain = 0, 1.0
        self._usual_worst = self._usual_lasting = 0.0
        self._lasting: Matrix | None = None

    def is_plausible(self, fit: Fit) -> bool:
        if fit.residual > MAX_RESIDUAL or not 1 / MAX_GAIN_STEP < fit.gain / self._gain < MAX_GAIN_STEP:
            return False
        return self._fits < 2 or fit.worst_residual < max(WORST_ALLOWED, MAX_WORST_RISE * self._usual_worst)

    def is_good(self, fit: Fit) -> bool:
        """Whether the fit is so good that no other place need be tried."""
        return self.is_plausible(fit) and fit.residual < 3 * self.usual + 0.05

    def could_be_unchanged(self, fit: Fit) -> bool:
        """A stricter test of the first fits of a sharp line, for frames far enough apart to show different values."""
        least, most = FIRST_WORST_ALLOWED
        return self._fits >= 2 or fit.worst_residual < min(max(FIRST_WORST_RISE * fit.median_residual, least), most)

    def accept(self, fit: Fit, learning: bool, fine_grained: bool) -> bool:
        """Takes in the fit, unless the line has changed. Without `learning`, a slow change shows too."""
        if not self.is_plausible(fit):
            return False
        share, least_fits = FINE_GRAINED if fine_grained else ALIASED
        if self._lasting is None:
            self._lasting = np.zeros_like(fit.patches)
        peak = _blend(self._lasting, fit.patches, share)
        limit = max(LASTING_ALLOWED, MAX_LASTING_RISE * self._usual_lasting)
        self.suspects_change = peak > SUSPECT_SHARE * limit
        if self._fits >= least_fits and peak > limit:
            return False
        self._fits, self._gain = self._fits + 1, fit.gain
        rate = max(0.1, 1 / self._fits) if learning or self._fits < LEARNING_FITS else 0.0
        self._usual_lasting += rate * (peak - self._usual_lasting)
        self._usual_worst += rate * (fit.worst_residual - self._usual_worst)
        self.usual += rate * (fit.residual - self.usual)
        return True

    def forget_places(self) -> None:
        """The grid has changed, so the residuals no longer lie where they did."""
        self._lasting = None
