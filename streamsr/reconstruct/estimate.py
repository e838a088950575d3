"""Reconstructs a window by the chosen methods."""

from collections.abc import Callable

from streamsr.geometry import Image
from streamsr.methods import DEFAULT_METHODS, EstimatorName, Methods
from streamsr.reconstruct import bayesian, classic
from streamsr.reconstruct.result import Reconstruction
from streamsr.reconstruct.tuning import Tuning, estimate_tuning
from streamsr.track.pairs import by_all_pairs
from streamsr.track.window import Window

Estimate = Callable[[Window, Tuning, Image | None], Reconstruction]
"""Its last argument is the line's last sharp image, if there is one, to start from."""


def _classic(estimator: Callable[[Window, Tuning], Image]) -> Estimate:
    return lambda window, tuning, _: Reconstruction.alone(estimator(window, tuning))


def _donaldson_myers(smoothness: float, bimodality: float) -> Estimate:
    return lambda window, tuning, _: bayesian.donaldson_myers(window, tuning, smoothness, bimodality)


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
    "default": bayesian.default,
}


def registered(window: Window, methods: Methods) -> Window:
    return by_all_pairs(window) if methods.registration == "all-pairs" else window


def reconstruct(
    window: Window,
    start: Image | None = None,
    methods: Methods = DEFAULT_METHODS,
    tune: Callable[[Window], Tuning] = estimate_tuning,
) -> Reconstruction:
    window = registered(window, methods)
    return ESTIMATORS[methods.estimator](window, tune(window), start)
