"""The steps from a window to the image that is read."""

from collections.abc import Callable

from streamsr.core.geometry import Image
from streamsr.reconstruct.bayesian import map_estimate
from streamsr.reconstruct.result import Reconstruction
from streamsr.reconstruct.tuning import Tuning, estimate_tuning
from streamsr.track.grid import Grid
from streamsr.track.window import Window

Tune = Callable[[Window], Tuning]


class Estimator:
    """This is the default way to reconstruct a window. The baselines override its steps."""

    def reconstruct(self, window: Window, start: Image | None = None, tune: Tune = estimate_tuning) -> Reconstruction:
        """`start` is the line's last sharp image, if it has one."""
        window = self.registered(window)
        return self.estimate(window, tune(window), start)

    def registered(self, window: Window) -> Window:
        """The default keeps the tracker's registration."""
        return window

    def estimate(self, window: Window, tuning: Tuning, start: Image | None = None) -> Reconstruction:
        return map_estimate(window, tuning, start)

    def finished(self, image: Reconstruction, grid: Grid) -> Reconstruction:
        """The image as readers and people see it. The default leaves it as it is."""
        return image
