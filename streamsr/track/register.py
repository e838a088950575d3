"""Aligns a frame's pixels with a track's own image, to a small part of a pixel."""

from dataclasses import dataclass

import numpy as np

from streamsr.geometry import Image, Matrix, Pixels
from streamsr.kernel import kernel
from streamsr.track.grid import CAP_CELLS, END_CELLS, STRAIGHT, Bend, project, sample

MAX_STEPS = 10
MIN_PIXELS = 12
RIM = 0.35 * CAP_CELLS
"""Pixels this near the line's box are aligned. Those further out may belong to something that moves otherwise."""
PATCH_CELLS = CAP_CELLS // 3
OVERHANG = 0.4 * CAP_CELLS
STIFFNESS = np.array([np.inf, np.inf, 0.012, 0.012, 0.004, 0.004, 0.3, np.inf, 1e-5, 4e-6]) ** -2
"""One over the variance expected between frames of: x, y, scale, turn, stretch, shear, gain, offset and the bend.

A short line cannot show all of these. What it does not show stays as predicted.
"""
BENDS_FROM_CELLS = 12 * CAP_CELLS
"""On a shorter grid no bend is sought."""


@dataclass(frozen=True, slots=True)
class Fit:
    """pixel = gain * template(bend(to_grid(pixel's place))) + offset, and how well that holds."""

    to_grid: Matrix
    bend: Bend
    gain: float
    offset: float
    misfit: float
    """The mean squared residual on the line, over the variance of the line itself."""
    worst: float
    """The same for the worst stretch one capital long: it rises when one character changes or is hidden."""
    patches: Matrix
    """The mean residual in each small square of the line, over the line's deviation."""


@kernel("void(f8[:, ::1])")
def _solve(system: Matrix) -> None:
    """Solve a positive definite system whose last column is its right side, leaving the answer there."""
    size = system.shape[0]
    for pivot in range(size):
        for row in range(size):
            if row != pivot:
                factor = system[row, pivot] / system[pivot, pivot]
                for column in range(pivot, size + 1):
                    system[row, column] -= factor * system[pivot, column]
    for row in range(size):
        system[row, size] /= system[row, row]


@kernel("i8(u1[:, ::1], f8[:, ::1], UniTuple(f8, 2), i8, i8, f8[:, ::1])")
def _gather(pixels: Pixels, to_grid: Matrix, bend: Bend, rows: int, columns: int, points: Matrix) -> int:
    """List the pixels on the line as (u, v, grey), in cells from the grid's centre."""
    count = 0
    for i in range(pixels.shape[0]):
        for j in range(pixels.shape[1]):
            u, v = project(j, i, to_grid, bend, rows, columns)
            if abs(v) < rows / 2 - CAP_CELLS + RIM and abs(u) < columns / 2 - END_CELLS + OVERHANG:
                points[count, 0], points[count, 1], points[count, 2] = u, v, pixels[i, j]
                count += 1
    return count


@kernel("void(f4[:, ::1], f8[:, ::1], f8[::1])")
def _descend(template: Image, points: Matrix, p: Matrix) -> None:
    """Gauss-Newton on the parameters `p` (see STIFFNESS) with Huber weights. Leaves residuals in points[:, 3]."""
    rows, columns = template.shape
    size = len(p) if columns >= BENDS_FROM_CELLS else len(p) - 2
    system, slope, start_gain = np.empty((size, size + 1)), np.empty(len(p) + 1), p[6]
    variance, settled = 1e4, False
    for step in range(MAX_STEPS + 1):
        system[:] = 0
        limit, squares = 2 * variance**0.5, 0.0
        for n in range(points.shape[0]):
            u, v = points[n, 0], points[n, 1]
            x = u + p[0] + (p[2] - p[8] * u) * u + (p[5] - p[3]) * v + (columns - 1) / 2
            y = v + p[1] + (p[3] + p[9] * u) * u + (p[2] + p[4] - p[8] * u) * v + (rows - 1) / 2
            x, y = min(max(x, 1.0), columns - 2.01), min(max(y, 1.0), rows - 2.01)
            value = sample(template, x, y)
            residual = points[n, 3] = points[n, 2] - p[6] * value - p[7]
            if settled:
                continue
            dx = p[6] * (sample(template, x + 0.5, y) - sample(template, x - 0.5, y))
            dy = p[6] * (sample(template, x, y + 0.5) - sample(template, x, y - 0.5))
            slope[0], slope[1], slope[2], slope[3] = dx, dy, dx * u + dy * v, dy * u - dx * v
            slope[4], slope[5], slope[6], slope[7] = dy * v, dx * v, value, 1.0
            slope[8], slope[9] = -u * slope[2], dy * u * u
            slope[size] = residual
            weight = limit / max(abs(residual), limit)
            squares += weight * residual * residual
            for a in range(size):
                for b in range(a, size + 1):
                    system[a, b] += weight * slope[a] * slope[b]
        if settled:
            return
        variance = squares / points.shape[0] + 1
        for a in range(size):
            system[a, :a] = system[:a, a]
            prior = 2 * variance * STIFFNESS[a]  # neighbouring residuals are not independent
            system[a, a] += prior + 1e-3
            system[a, size] -= prior * (p[a] - start_gain * (a == 6))
        _solve(system)
        for a in range(size):
            p[a] += system[a, size]
        settled = step == MAX_STEPS - 1 or abs(system[0, size]) + abs(system[1, size]) < 0.04


@kernel("UniTuple(f8, 2)(f8[:, ::1], f8[:, ::1])")
def _judge(points: Matrix, patches: Matrix) -> tuple[float, float]:
    """Returns `Fit.misfit` and `Fit.worst`, and fills in `Fit.patches`."""
    rows, columns = patches.shape
    counts, squares = np.zeros_like(patches), np.zeros(columns)
    count, total, total_squares = 1e-9, 0.0, 0.0
    for n in range(points.shape[0]):
        x, y = points[n, 0] / PATCH_CELLS + columns / 2, points[n, 1] / PATCH_CELLS + rows / 2
        if 0 <= x < columns and 0 <= y < rows:
            residual, model = points[n, 3], points[n, 2] - points[n, 3]
            patches[int(y), int(x)] += residual
            counts[int(y), int(x)] += 1
            squares[int(x)] += residual**2
            count, total, total_squares = count + 1, total + model, total_squares + model**2
    variance = max(total_squares / count - (total / count) ** 2, 0.0) + 1
    worst, all_squares = 0.0, 0.0
    for column in range(columns):
        stretch_squares, stretch_count = 0.0, 2.0
        for other in range(column, min(columns, column + CAP_CELLS // PATCH_CELLS)):
            stretch_squares += squares[other]
            for row in range(rows):
                stretch_count += counts[row, other]
        worst, all_squares = max(worst, stretch_squares / stretch_count), all_squares + squares[column]
        for row in range(rows):
            patches[row, column] /= (counts[row, column] + 0.5) * variance**0.5
    return all_squares / count / variance, worst / variance


def register(
    template: Image, pixels: Pixels, to_grid: Matrix, bend: Bend = STRAIGHT, gain: float = 1.0, offset: float = 0.0
) -> Fit | None:
    """Improve a guess that is within about a pixel. None if too little of the line is in `pixels`.

    The template is sampled at the frame's pixels, never the other way round: the frame is aliased, so
    interpolating it would bias the result.
    """
    rows, columns = template.shape
    points = np.empty((pixels.size, 4))
    points = points[: _gather(pixels, to_grid, bend, rows, columns, points)]
    if len(points) < MIN_PIXELS:
        return None
    parameters = np.array([0, 0, 0, 0, 0, 0, gain, offset, 0, 0], np.float64)
    _descend(template, points, parameters)
    x, y, scale, turn, stretch, shear, gain, offset, perspective, bow = parameters.tolist()
    cx, cy = (columns - 1) / 2, (rows - 1) / 2
    change = [
        [1 + scale, shear - turn, x - scale * cx - (shear - turn) * cy],
        [turn, 1 + scale + stretch, y - turn * cx - (scale + stretch) * cy],
        [0.0, 0.0, 1.0],
    ]
    patches = np.zeros(((rows - 2 * CAP_CELLS) // PATCH_CELLS + 1, (columns - 2 * END_CELLS) // PATCH_CELLS + 1))
    bend = bend[0] + perspective, bend[1] + bow
    return Fit(np.array(change) @ to_grid, bend, gain, offset, *_judge(points, patches), patches)
