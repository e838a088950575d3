"""The fine grid in a line's own plane, and the moving of samples on and off it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamsr.core.geometry import Box, Matrix, Pixels, similarity
from streamsr.core.kernel import kernel

CAP_CELLS = 12
"""The height of capitals on the grid, whatever it is in the picture."""
ROWS = 3 * CAP_CELLS
END_CELLS = 20
"""The room at each end, in which more of the line may turn up."""
MAX_LENGTH_CAPS = 160

Bend = tuple[float, float]
"""What an affine transform leaves out, about the grid's centre: perspective along the line, and a lens's bow.

Perspective across a line is too small to see.
"""
STRAIGHT: Bend = (0.0, 0.0)


def moved_bend(bend: Bend, to_new: Matrix) -> Bend:
    """The same bend on a grid that is scaled or turned over."""
    scale = float(to_new[0, 0])
    return (bend[0] / scale, bend[1] / scale) if abs(scale) > 0.3 else STRAIGHT


@dataclass(frozen=True)
class Grid:
    """A grid covers a box and its margins. A line's box is CAP_CELLS high, and a user's may have any shape."""

    columns: int
    rows: int = ROWS

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.columns

    @cached_property
    def box(self) -> Box:
        """Where the line is expected."""
        length, height = self.columns - 2 * END_CELLS, self.rows - 2 * CAP_CELLS
        return Box((self.columns - 1) / 2, (self.rows - 1) / 2, length, height)

    @property
    def core(self) -> tuple[slice, slice]:
        """The cells of `box`."""
        return self.rimmed(0)

    def rimmed(self, rim_cells: int) -> tuple[slice, slice]:
        """The cells of `box`, and so many more on each side."""
        top, left = CAP_CELLS - rim_cells, END_CELLS - rim_cells
        return slice(top, self.rows - top), slice(left, self.columns - left)

    @staticmethod
    def around(box: Box, height_cells: int = CAP_CELLS) -> tuple["Grid", Matrix]:
        """A grid for the box, and the transform from its cells to the box's coordinates."""
        length = min(max(box.length / box.height * height_cells, CAP_CELLS / 2), MAX_LENGTH_CAPS * CAP_CELLS)
        grid = Grid(round(length) + 2 * END_CELLS, height_cells + 2 * CAP_CELLS)
        to_box = similarity(box.x, box.y, box.height / height_cells, box.angle)
        return grid, to_box @ similarity(-grid.box.x, -grid.box.y)


@kernel("UniTuple(f8, 2)(i8, i8, f8[:, ::1], UniTuple(f8, 2), i8, i8)")
def project(column: int, row: int, to_grid: Matrix, bend: Bend, rows: int, columns: int) -> tuple[float, float]:
    """Where a pixel falls on the grid, in cells from its centre."""
    u = to_grid[0, 0] * column + to_grid[0, 1] * row + to_grid[0, 2] - (columns - 1) / 2
    v = to_grid[1, 0] * column + to_grid[1, 1] * row + to_grid[1, 2] - (rows - 1) / 2
    nearness = 1 / (1 + bend[0] * u)
    return u * nearness, v * nearness + bend[1] * u * u


@kernel("void(u1[:, ::1], f8[:, ::1], UniTuple(f8, 2), f8, f8, f8, f8[:, ::1], f8[:, ::1])")
def splat(
    pixels: Pixels,
    to_grid: Matrix,
    bend: Bend,
    gain: float,
    offset: float,
    weight: float,
    total: Matrix,
    weights: Matrix,
) -> None:
    """Add (pixel - offset) / gain to `total`, and 1 to `weights`, both times `weight`.

    This is the adjoint of the bilinear sampling by which registration predicts a pixel from the grid.
    """
    rows, columns = total.shape
    totals, sums = total.ravel(), weights.ravel()
    for i in range(pixels.shape[0]):
        for j in range(pixels.shape[1]):
            u, v = project(j, i, to_grid, bend, rows, columns)
            x, y = u + (columns - 1) / 2, v + (rows - 1) / 2
            if 0 <= x < columns - 1 and 0 <= y < rows - 1:
                column, row = int(x), int(y)
                value, fx, fy = (pixels[i, j] - offset) / gain, x - column, y - row
                for cell, part in ((0, 1 - fy), (columns, fy)):
                    left, right = np.uint64(row * columns + column + cell), np.uint64(row * columns + column + cell + 1)
                    left_share, right_share = weight * part * (1 - fx), weight * part * fx
                    totals[left], totals[right] = totals[left] + left_share * value, totals[right] + right_share * value
                    sums[left], sums[right] = sums[left] + left_share, sums[right] + right_share
