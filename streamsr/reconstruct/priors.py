"""What we expect of an image of text. Each prior is a penalty: it returns its value and adds to a gradient."""

import math
from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from streamsr.core.geometry import Image
from streamsr.core.kernel import kernel

EDGE = np.float32(0.2)
"""A step between cells larger than this is an edge, and costs only in proportion. The line's deviation is 1."""
BINS = 32
_FROM_NEIGHBOURS = np.array([[0, -1, 0], [-1, 4, -1], [0, -1, 0]], np.float32) / 4


class Prior(NamedTuple):
    """A prior is a penalty on the image: its negative log probability, up to a constant."""

    penalty: Callable[[Image, Image], float]
    """Takes the image, and the gradient to add to."""
    curvature: Image | float
    """A bound on its second derivative, which sets the solver's step."""


def smooth_steps(weight: float) -> Prior:
    """Huber's penalty on the step from each cell to the next, across and down."""
    return Prior(lambda x, gradient: _step_penalty(x, weight, gradient), 8 * weight)


def smooth_neighbours(weight: float) -> Prior:
    """Donaldson and Myers' smoothness: Huber's penalty on each cell's distance from the mean of its four neighbours."""

    def penalty(x: Image, gradient: Image) -> float:
        distances = cv2.filter2D(x, -1, _FROM_NEIGHBOURS, borderType=cv2.BORDER_REFLECT)
        clipped = distances.clip(-EDGE, EDGE)
        gradient += weight * cv2.filter2D(clipped, -1, _FROM_NEIGHBOURS, borderType=cv2.BORDER_REFLECT)
        return weight * float(np.vdot(clipped, distances - clipped / 2))

    return Prior(penalty, 4 * weight)


def bimodal(weight: Image, modes: Callable[[Image], tuple[float, float]]) -> Prior:
    """`modes` is asked for the two greys before each step."""
    return Prior(lambda x, gradient: _double_well(x, weight, *modes(x), gradient), 4 * weight)


@kernel("f8(f4[:, ::1], f4, f4[:, ::1])")
def _step_penalty(x: Image, weight: float, gradient: Image) -> float:
    rows, columns = x.shape
    pull = np.zeros(columns + 1, np.float32)
    value, half = np.float32(0), np.float32(0.5)
    for row in range(rows):
        here, out = x[row], gradient[row]
        for column in range(columns - 1):
            step = here[column + 1] - here[column]
            clipped = min(max(step, -EDGE), EDGE)
            pull[column + 1] = weight * clipped
            value += clipped * (step - half * clipped)
        for column in range(columns):
            out[column] += pull[column] - pull[column + 1]
        if row + 1 < rows:
            below, out_below = x[row + 1], gradient[row + 1]
            for column in range(columns):
                step = below[column] - here[column]
                clipped = min(max(step, -EDGE), EDGE)
                out[column] -= weight * clipped
                out_below[column] += weight * clipped
                value += clipped * (step - half * clipped)
    return float(weight * value)


@kernel("f8(f4[:, ::1], f4[:, ::1], f4, f4, f4[:, ::1])")
def _double_well(x: Image, weight: Image, low: float, high: float, gradient: Image) -> float:
    """Donaldson and Myers' double well: weight * (x - low)**2 * (x - high)**2 / (high - low)**2.

    Further than a fifth of the gap outside the modes it goes on in a straight line, so that a glint or a
    dark border can neither be flattened nor upset the solver.
    """
    gap = high - low
    scale, reach = np.float32(1) / (gap * gap), np.float32(0.2) * gap
    value = np.float32(0)
    for row in range(x.shape[0]):
        for column in range(x.shape[1]):
            near = min(max(x[row, column], low - reach), high + reach)
            a, b, share = near - low, near - high, scale * weight[row, column]
            slope = np.float32(2) * share * a * b * (a + b)
            gradient[row, column] += slope
            value += share * a * a * b * b + slope * (x[row, column] - near)
    return float(value)


@kernel("UniTuple(f8, 2)(f4[:, :])")
def find_modes(x: Image) -> tuple[float, float]:
    """The means of two Gaussians of one variance, fitted to the histogram by EM."""
    least, most = np.float32(1e9), np.float32(-1e9)
    for row in range(x.shape[0]):
        for column in range(x.shape[1]):
            least, most = min(least, x[row, column]), max(most, x[row, column])
    width = max(float(most - least), 1e-3) / BINS
    shares = np.zeros(BINS)
    for row in range(x.shape[0]):
        for column in range(x.shape[1]):
            shares[min(int((x[row, column] - least) / width), BINS - 1)] += 1 / x.size
    low, high, variance = BINS / 4, 3 * BINS / 4, (BINS / 8) ** 2
    for _ in range(6):
        weight_low, weight_high, sum_low, sum_high, squares = 1e-9, 1e-9, 0.0, 0.0, 0.0
        for k in range(BINS):
            odds = ((k - high) ** 2 - (k - low) ** 2) / (2 * variance)
            upper = shares[k] / (1 + math.exp(min(odds, 50.0)))
            lower = shares[k] - upper
            weight_low, weight_high = weight_low + lower, weight_high + upper
            sum_low, sum_high = sum_low + lower * k, sum_high + upper * k
            squares += lower * (k - low) ** 2 + upper * (k - high) ** 2
        low, variance = sum_low / weight_low, squares + 0.1
        high = max(sum_high / weight_high, low + 1)
    return float(least) + (low + 0.5) * width, float(least) + (high + 0.5) * width
