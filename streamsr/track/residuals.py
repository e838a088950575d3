"""Tells from the residuals of registration whether a frame still shows the same line."""

import numpy as np

from streamsr.core.geometry import Matrix
from streamsr.core.kernel import kernel
from streamsr.track.register import Fit

MAX_RESIDUAL, MAX_GAIN_STEP = 1.2, 1.6
MAX_WORST_RISE, WORST_ALLOWED = 4.0, 0.1
"""A fit is refused when a stretch of it is this many times worse than usual, unless that stretch still fits well."""
MAX_LASTING_RISE, LASTING_ALLOWED = 2.1, 0.22
"""The same, for a residual that stays in one place, as when one stroke of a digit goes. Noise and aliasing do not."""
FIRST_WORST_RISE, FIRST_WORST_ALLOWED = 5.0, (0.12, 0.45)
"""A new track has no usual residuals. Its worst stretch is held to this many times its median, within these bounds."""
SUSPECT_SHARE = 0.7
"""From this share of that limit, a change is suspected."""
ALIASED, FINE_GRAINED = (0.4, 6), (1.0, 2)
"""A fit counts for this share of the lasting residuals, which are judged after so many fits. Where pixels are finer
than the grid, one frame shows a change. The usual residuals would otherwise learn that of a display that fades."""
LEARNING_FITS, PEAK_DEVIATIONS = 25, 3.7


@kernel("f8(f8[:, ::1], f8[:, ::1], f8)")
def _blend(lasting: Matrix, latest: Matrix, share: float) -> float:
    """Moves the lasting residuals towards the latest, and returns the largest."""
    largest = 0.0
    for row in range(lasting.shape[0]):
        for column in range(lasting.shape[1]):
            lasting[row, column] += share * (latest[row, column] - lasting[row, column])
            largest = max(largest, abs(lasting[row, column]))
    return largest


def _has_one_peak(fit: Fit) -> bool:
    """A character that changes leaves a residual in one place. A sign that turns or blurs leaves one everywhere."""
    return bool(np.abs(fit.patches).max() > PEAK_DEVIATIONS * np.sqrt(np.square(fit.patches).mean()))


class ResidualMonitor:
    """This learns the usual residuals of one track, and tests each new fit against them."""

    def __init__(self) -> None:
        self.usual = 0.0
        self.suspects_change = False
        """Whether the last fit hints at a change that only the next few can confirm."""
        self.is_fading = False
        """The same, for a line whose every frame is clear. It may be between two texts, and teaches nothing."""
        self._fits, self._gain, self._refused = 0, 1.0, False
        self._usual_worst = self._usual_lasting = 0.0
        self._lasting: Matrix | None = None

    def carry_on(self, earlier: "ResidualMonitor") -> None:
        """Starts from what was usual for the line's last text. A display that fades would teach it to expect change."""
        self.usual, self._usual_worst, self._usual_lasting = earlier.usual, earlier._usual_worst, earlier._usual_lasting
        self._fits = LEARNING_FITS

    def is_local(self, fit: Fit) -> bool:
        """Whether most of the line fits as it usually does, so that what has changed is a character or two."""
        return self._fits >= 2 and fit.median_residual < MAX_LASTING_RISE * self.usual + 0.01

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
        self.is_fading = fine_grained and self.suspects_change and self._fits >= least_fits and _has_one_peak(fit)
        self._refused = self._fits >= least_fits and (peak > limit or (self.is_fading and self._refused))
        if self._refused:
            return False
        self._fits, self._gain = self._fits + 1, fit.gain
        rate = max(0.1, 1 / self._fits) if (learning or self._fits < LEARNING_FITS) and not self.is_fading else 0.0
        self._usual_lasting += rate * (peak - self._usual_lasting)
        self._usual_worst += rate * (fit.worst_residual - self._usual_worst)
        self.usual += rate * (fit.residual - self.usual)
        return True

    def forget_places(self) -> None:
        """The grid has changed, so the residuals no longer lie where they did."""
        self._lasting = None
