"""Aligns a frame's pixels with a track's own image, to a small part of a pixel.

For pixels y at places (u, v) about the grid's centre, and a template T on the grid, it minimises

    sum(huber(y - gain * T(u', v') - offset)) / variance  +  sum(PRECISIONS * (parameters - predicted)**2)

by Gauss-Newton steps, where

    u' = u + x + (scale - perspective * u) * u + (shear - turn) * v
    v' = v + y + (turn + bow * u) * u + (scale + stretch - perspective * u) * v
"""

from dataclasses import dataclass

import numpy as np

from streamsr.core.geometry import Image, Matrix, Pixels
from streamsr.core.kernel import kernel
from streamsr.track.grid import CAP_CELLS, END_CELLS, STRAIGHT, Bend, project

MAX_STEPS = 10
MIN_PIXELS = 12
FINE_PIXELS, ROUGH_PIXELS = 160, 24
"""For each capital's length of the grid, the search uses at most this many pixels. The residual is of them all."""
RIM = 0.35 * CAP_CELLS
"""Pixels this near the line's box are aligned. Those further out may belong to something that moves otherwise."""
PATCH_CELLS = CAP_CELLS // 3
OVERHANG = 0.4 * CAP_CELLS
X, Y, SCALE, TURN, STRETCH, SHEAR, GAIN, OFFSET, PERSPECTIVE, BOW = range(10)
"""The places of the parameters in their vector."""
PRECISIONS = np.array([np.inf, np.inf, 0.012, 0.012, 0.004, 0.004, 0.3, np.inf, 1e-5, 4e-6]) ** -2
"""The prior's precision for each parameter, which is one over the variance of its change between frames.

A short line cannot show all of these. What it does not show stays as predicted.
"""
BENDS_FROM_CELLS = 12 * CAP_CELLS
"""On a shorter grid no bend is sought."""
U, V, GREY, RESIDUAL = range(4)
"""The rows of a table of pixels. U and V are in cells from the grid's centre."""


@dataclass(frozen=True, slots=True)
class Fit:
    """A fit says how a frame's pixels lie on the grid: pixel = gain * template(bend(to_grid(place))) + offset."""

    to_grid: Matrix
    bend: Bend
    gain: float
    offset: float
    residual: float
    """The mean squared residual on the line, over the variance of the line itself."""
    worst_residual: float
    """The same for the worst stretch one capital long: it rises when one character changes or is hidden."""
    median_residual: float
    """The same for the median stretch."""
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


@kernel("f4[:, ::1](u1[:, ::1], f8[:, ::1], UniTuple(f8, 2), i8, i8)")
def _gather(pixels: Pixels, to_grid: Matrix, bend: Bend, rows: int, columns: int) -> Image:
    """The table of the pixels that lie on the line."""
    points, count = np.empty((4, pixels.size), np.float32), 0
    for i in range(pixels.shape[0]):
        for j in range(pixels.shape[1]):
            u, v = project(j, i, to_grid, bend, rows, columns)
            if abs(v) < rows / 2 - CAP_CELLS + RIM and abs(u) < columns / 2 - END_CELLS + OVERHANG:
                points[U, count], points[V, count], points[GREY, count] = u, v, pixels[i, j]
                count += 1
    return points[:, :count].copy()


@kernel("void(f4[:, ::1], f4[:, ::1], f4[::1], f4[:, ::1])")
def _predict(template: Image, points: Image, p: Image, out: Image) -> None:
    """The template's slopes across and down, and its value, where the parameters put each pixel."""
    rows, columns = template.shape
    us, vs, xs, ys, values = points[U], points[V], out[0], out[1], out[2]
    x, y, scale, turn, stretch, shear, _, _, perspective, bow = p
    zero, half, one = np.float32(0), np.float32(0.5), np.float32(1)
    cx, cy = np.float32((columns - 1) / 2), np.float32((rows - 1) / 2)
    last_x, last_y = np.float32(columns - 2.01), np.float32(rows - 2.01)
    for n in range(len(us)):
        u, v = us[n], vs[n]
        xs[n] = min(max(u + x + (scale - perspective * u) * u + (shear - turn) * v + cx, one), last_x)
        ys[n] = min(max(v + y + (turn + bow * u) * u + (scale + stretch - perspective * u) * v + cy, one), last_y)
    cells = template.ravel()
    for n in range(len(us)):
        column, row = min(max(int(xs[n]), 1), columns - 3), min(max(int(ys[n]), 1), rows - 3)
        fx, fy, at = xs[n] - np.float32(column), ys[n] - np.float32(row), row * columns + column
        # Unsigned, or each index would be tested for counting from the end.
        a, b = cells[np.uint64(at)], cells[np.uint64(at + 1)]
        c, d = cells[np.uint64(at + columns)], cells[np.uint64(at + columns + 1)]
        top, bottom, left, right = a + fx * (b - a), c + fx * (d - c), a + fy * (c - a), b + fy * (d - b)
        above = (one - fx) * cells[np.uint64(at - columns)] + fx * cells[np.uint64(at - columns + 1)]
        below = (one - fx) * cells[np.uint64(at + 2 * columns)] + fx * cells[np.uint64(at + 2 * columns + 1)]
        before = (one - fy) * cells[np.uint64(at - 1)] + fy * cells[np.uint64(at + columns - 1)]
        after = (one - fy) * cells[np.uint64(at + 2)] + fy * cells[np.uint64(at + columns + 2)]
        # Each slope is the step between the points half a cell to either side.
        dx, dy = right - left, bottom - top
        xs[n] = dx + max(half - fx, zero) * (left - before - dx) + max(fx - half, zero) * (after - right - dx)
        ys[n] = dy + max(half - fy, zero) * (top - above - dy) + max(fy - half, zero) * (below - bottom - dy)
        values[n] = top + fy * dy


@kernel("void(f4[:, ::1], f4[:, ::1], f8[::1], f4[:, ::1])")
def _compare(template: Image, points: Image, p: Matrix, predicted: Image) -> None:
    """Fills in the residuals, and `predicted` as `_predict` does."""
    _predict(template, points, p.astype(np.float32), predicted)
    gain, offset = np.float32(p[GAIN]), np.float32(p[OFFSET])
    for n in range(points.shape[1]):
        points[RESIDUAL, n] = points[GREY, n] - gain * predicted[2, n] - offset


@kernel("f4(f4[::1], f4[::1])")
def _dot(a: Image, b: Image) -> float:
    total = np.float32(0)
    for n in range(len(a)):
        total += a[n] * b[n]
    return float(total)


@kernel("void(f4[:, ::1], f4[:, ::1], f4, f4, f4[:, ::1])")
def _linearise(points: Image, predicted: Image, gain: float, limit: float, slopes: Image) -> None:
    """A row of slopes for each parameter, and then the residuals, all times the root of Huber's weight."""
    roots, count = slopes[OFFSET], points.shape[1]
    for n in range(count):
        roots[n] = np.sqrt(limit / max(abs(points[RESIDUAL, n]), limit))
    # A loop for each row, since one that wrote them all would not be vectorised.
    for k in (X, Y):
        for n in range(count):
            slopes[k, n] = gain * predicted[k, n] * roots[n]
    us, vs, dx, dy = points[U], points[V], slopes[X], slopes[Y]
    for k, first, second in (
        (SCALE, dx, us),
        (TURN, dy, us),
        (STRETCH, dy, vs),
        (SHEAR, dx, vs),
        (GAIN, predicted[2], roots),
    ):
        for n in range(count):
            slopes[k, n] = first[n] * second[n]
    for n in range(count):
        slopes[BOW, n] = slopes[TURN, n] * us[n]
    for n in range(count):
        slopes[SCALE, n] += slopes[STRETCH, n]
    for n in range(count):
        slopes[TURN, n] -= slopes[SHEAR, n]
    for n in range(count):
        slopes[PERSPECTIVE, n] = -us[n] * slopes[SCALE, n]
    for n in range(count):
        slopes[-1, n] = points[RESIDUAL, n] * roots[n]


@kernel("void(f4[:, ::1], f4[:, ::1], f8[::1])")
def _descend(template: Image, points: Image, p: Matrix) -> None:
    """Minimises the objective over the parameters `p`, in place."""
    count = points.shape[1]
    size = len(p) if template.shape[1] >= BENDS_FROM_CELLS else len(p) - 2
    predicted, slopes = np.empty((3, count), np.float32), np.empty((len(p) + 1, count), np.float32)
    system, start_gain = np.empty((size, size + 1)), p[GAIN]
    variance = 1e4
    for _ in range(MAX_STEPS):
        _compare(template, points, p, predicted)
        _linearise(points, predicted, p[GAIN], 2 * variance**0.5, slopes)
        variance = _dot(slopes[-1], slopes[-1]) / count + 1
        for a in range(size):
            for b in range(a, size):
                system[a, b] = system[b, a] = _dot(slopes[a], slopes[b])
            prior = 2 * variance * PRECISIONS[a]  # neighbouring residuals are not independent
            system[a, a] += prior + 1e-3 + 1e-6 * system[a, a]
            system[a, size] = _dot(slopes[a], slopes[-1]) - prior * (p[a] - start_gain * (a == GAIN))
        _solve(system)
        for a in range(size):
            p[a] += system[a, size]
        if abs(system[X, size]) + abs(system[Y, size]) < 0.04:
            return


@kernel("UniTuple(f8, 3)(f4[:, ::1], f8[:, ::1])")
def _residuals(points: Image, patches: Matrix) -> tuple[float, float, float]:
    """Returns the three residuals of a Fit, and fills in `Fit.patches`."""
    rows, columns = patches.shape
    counts, squares = np.zeros_like(patches), np.zeros(columns)
    count, total, total_squares = 1e-9, 0.0, 0.0
    for n in range(points.shape[1]):
        x, y = points[U, n] / PATCH_CELLS + columns / 2, points[V, n] / PATCH_CELLS + rows / 2
        if 0 <= x < columns and 0 <= y < rows:
            residual, model = float(points[RESIDUAL, n]), float(points[GREY, n] - points[RESIDUAL, n])
            # A pixel is shared between the nearest squares, or fine detail would leak into their means.
            across, down = min(max(x - 0.5, 0.0), columns - 1.001), min(max(y - 0.5, 0.0), rows - 1.001)
            left, top = int(across), int(down)
            for row, part in ((top, 1 - down + top), (top + 1, down - top)):
                for column, share in ((left, part * (1 - across + left)), (left + 1, part * (across - left))):
                    patches[row, column] += share * residual
                    counts[row, column] += share
            squares[int(x)] += residual**2
            count, total, total_squares = count + 1, total + model, total_squares + model**2
    variance = max(total_squares / count - (total / count) ** 2, 0.0) + 1
    stretches, all_squares = np.empty(columns), 0.0
    for column in range(columns):
        stretch_squares, stretch_count = 0.0, 2.0
        for other in range(column, min(columns, column + CAP_CELLS // PATCH_CELLS)):
            stretch_squares += squares[other]
            for row in range(rows):
                stretch_count += counts[row, other]
        stretches[column], all_squares = stretch_squares / stretch_count, all_squares + squares[column]
        for row in range(rows):
            patches[row, column] /= (counts[row, column] + 0.5) * variance**0.5
    for last in range(1, columns):  # This is an insertion sort, since numpy's takes seconds to compile.
        while last and stretches[last] < stretches[last - 1]:
            stretches[last], stretches[last - 1] = stretches[last - 1], stretches[last]
            last -= 1
    median = (stretches[columns // 2] + stretches[(columns - 1) // 2]) / 2
    return all_squares / count / variance, stretches[-1] / variance, median / variance


@kernel(
    "Tuple((i8, f8[:, ::1], UniTuple(f8, 2), f8, f8, f8, f8, f8, f8[:, ::1]))"
    "(f4[:, ::1], u1[:, ::1], f8[:, ::1], UniTuple(f8, 2), f8, f8, i8)"
)
def _register(
    template: Image, pixels: Pixels, to_grid: Matrix, bend: Bend, gain: float, offset: float, most: int
) -> tuple[int, Matrix, Bend, float, float, float, float, float, Matrix]:
    """How many pixels lie on the line, and the fields of a Fit."""
    rows, columns = template.shape
    points, p = _gather(pixels, to_grid, bend, rows, columns), np.zeros(len(PRECISIONS))
    patches = np.zeros(((rows - 2 * CAP_CELLS) // PATCH_CELLS + 1, (columns - 2 * END_CELLS) // PATCH_CELLS + 1))
    p[GAIN], p[OFFSET] = gain, offset
    if points.shape[1] >= MIN_PIXELS:
        some = points[:, :: 1 + points.shape[1] // most].copy()
        _descend(template, some, p)
        _compare(template, points, p, np.empty((3, points.shape[1]), np.float32))
    x, y, scale, turn, stretch, shear, gain, offset, perspective, bow = p
    moved = to_grid.copy()
    for k in range(3):
        u, v = to_grid[0, k] - (k == 2) * (columns - 1) / 2, to_grid[1, k] - (k == 2) * (rows - 1) / 2
        moved[0, k] += scale * u + (shear - turn) * v + (k == 2) * x
        moved[1, k] += turn * u + (scale + stretch) * v + (k == 2) * y
    residual, worst, median = _residuals(points, patches)
    return (
        points.shape[1],
        moved,
        (bend[0] + perspective, bend[1] + bow),
        gain,
        offset,
        residual,
        worst,
        median,
        patches,
    )


def register(
    template: Image,
    pixels: Pixels,
    to_grid: Matrix,
    bend: Bend = STRAIGHT,
    gain: float = 1.0,
    offset: float = 0.0,
    fine: bool = True,
) -> Fit | None:
    """Improve a guess that is within about a pixel. None if too little of the line is in `pixels`.

    The template is sampled at the frame's pixels, never the other way round: the frame is aliased, so
    interpolating it would bias the result. A fit that is not `fine` is only to see whether the line has changed.
    """
    most = (FINE_PIXELS if fine else ROUGH_PIXELS) * template.shape[1] // CAP_CELLS
    found = _register(template, pixels, to_grid, bend, gain, offset, most)
    return Fit(*found[1:]) if found[0] >= MIN_PIXELS else None
