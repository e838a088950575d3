"""Reconstructs a window by the chosen methods."""

from collections.abc import Callable

from streamsr.baselines import classic
from streamsr.baselines.donaldson_myers import donaldson_myers
from streamsr.baselines.greys import binarized
from streamsr.baselines.pairs import by_all_pairs
from streamsr.config.methods import EstimatorName, Methods
from streamsr.core.geometry import Image
from streamsr.reconstruct.bayesian import map_estimate
from streamsr.reconstruct.estimator import Estimator
from streamsr.reconstruct.result import Reconstruction
from streamsr.reconstruct.tuning import Tuning
from streamsr.track.grid import Grid
from streamsr.track.window import Window

Estimate = Callable[[Window, Tuning, Image | None], Reconstruction]
"""Its last argument is the line's last sharp image, if there is one, to start from."""


def _classic(estimator: Callable[[Window, Tuning], Image]) -> Estimate:
    return lambda window, tuning, _: Reconstruction.alone(estimator(window, tuning))


def _donaldson_myers(smoothness: float, bimodality: float) -> Estimate:
    return lambda window, tuning, _: donaldson_myers(window, tuning, smoothness, bimodality)


ESTIMATORS: dict[EstimatorName, Estimate] = {
    "bicubic": _classic(classic.bicubic),
    "mean": _classic(classic.mean),
    "papoulis-gerchberg": _classic(classic.papoulis_gerchberg),
    "interpolation": _classic(classic.interpolation),
    "back-projection": _classic(classic.back_projection),
    "ml": _donaldson_myers(0, 0),
    "map-s": _donaldson_myers(0.2, 0),
    "map-b": _donaldson_myers(0, 0.5),
    "map-bs": _donaldson_myers(0.3, 0.5),
    "default": map_estimate,
}


class ChosenEstimator(Estimator):
    """This reconstructs a window by the registration, estimator and binarisation that the user chose."""

    def __init__(self, methods: Methods) -> None:
        self._methods = methods

    def registered(self, window: Window) -> Window:
        return by_all_pairs(window) if self._methods.registration == "all-pairs" else window

    def estimate(self, window: Window, tuning: Tuning, start: Image | None = None) -> Reconstruction:
        return ESTIMATORS[self._methods.estimator](window, tuning, start)

    def finished(self, image: Reconstruction, grid: Grid) -> Reconstruction:
        return Reconstruction.alone(binarized(image.sharp, grid.core)) if self._methods.binarize else image
