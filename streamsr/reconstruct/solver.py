"""Finds the most probable image: the x that minimises

    sum(weights * (B x - mean)**2) / 2  +  the priors' penalties

where `mean` is the weighted mean of the samples near each cell of the grid, `weights` is the sum of their weights, and
B is the camera's blur. It does so by Nesterov's accelerated descent, with a step for each cell and a restart
whenever momentum points uphill.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamsr.core.geometry import Image
from streamsr.core.kernel import kernel
from streamsr.reconstruct.camera import Blur, data_term
from streamsr.reconstruct.priors import Prior

MAX_ITERATIONS = 40
TOLERANCE = 0.003
"""The solve ends when the root mean square of a plain gradient step falls below this."""


class Problem(NamedTuple):
    """A problem holds the terms of the objective. Greys are in line deviations, and `weights` average 1."""

    mean: Image
    weights: Image
    blur: Blur
    priors: Sequence[Prior]


def objective(problem: Problem, x: Image, gradient: Image) -> float:
    """Returns the objective, and overwrites `gradient` with its gradient."""
    value = data_term(x, problem.mean, problem.weights, problem.blur, gradient)
    return value + sum(prior.penalty(x, gradient) for prior in problem.priors)


@kernel("UniTuple(f8, 2)(f4[:, ::1], f4[:, ::1], f4[:, ::1], f4[:, ::1], f4)")
def _advance(x: Image, ahead: Image, gradient: Image, step: Image, momentum: float) -> tuple[float, float]:
    """Step x from `ahead`, and look ahead again. Returns the step's mean square, and the slope along the move."""
    squares, slope = np.float32(0), np.float32(0)
    for row in range(x.shape[0]):
        for column in range(x.shape[1]):
            descent = step[row, column] * gradient[row, column]
            move = ahead[row, column] - descent - x[row, column]
            x[row, column] += move
            ahead[row, column] = x[row, column] + momentum * move
            squares += descent * descent
            slope += gradient[row, column] * move
    return float(squares) / x.size, float(slope)


def solve(
    problem: Problem, start: Image, max_iterations: int = MAX_ITERATIONS, tolerance: float = TOLERANCE
) -> tuple[Image, int]:
    """The minimum nearest to `start`, and the number of iterations that it took."""
    curvature = np.empty_like(start)
    problem.blur(problem.weights, curvature)
    curvature += sum(prior.curvature for prior in problem.priors)
    step = np.reciprocal(curvature)
    x, ahead, gradient = start.copy(), start.copy(), np.empty_like(start)
    run = 0
    for iteration in range(1, max_iterations + 1):
        objective(problem, ahead, gradient)
        squares, slope = _advance(x, ahead, gradient, step, run / (run + 3))
        if squares < tolerance**2:
            return x, iteration
        run = 0 if slope > 0 else run + 1
    return x, max_iterations
