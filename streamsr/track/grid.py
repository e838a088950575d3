"""The fine grid in a line's own plane, and the moving of samples on and off it."""

import math
from dataclasses import dataclass
from functools import cached_property

from streamsr.geometry import Box, Image, Matrix, Pixels, similarity
from streamsr.kernel import kernel

CAP_CELLS = 12
"""The height of capitals on the grid, whatever it is in the picture."""
ROWS = 3 * CAP_CELLS
END_CELLS = 20
"""The room at each end, in which more of the line may turn up."""
MAX_LENGTH_CAPS = 160


@dataclass(frozen=True)
class Grid:
    columns: int

    @property
    def shape(self) -> tuple[int, int]:
        return ROWS, self.columns

    @cached_property
    def box(self) -> Box:
        """Where the line is expected."""
        return Box((self.columns - 1) / 2, (ROWS - 1) / 2, self.columns - 2 * END_CELLS, CAP_CELLS)

    @property
    def core(self) -> tuple[slice, slice]:
        """The cells of that box."""
        return slice(CAP_CELLS, 2 * CAP_CELLS), slice(END_CELLS, -END_CELLS)

    @staticmethod
    def around(box: Box) -> tuple["Grid", Matrix]:
        """A grid for the box, and the transform from its cells to the box's coordinates."""
        length_caps = min(max(box.length / box.height, 0.5), MAX_LENGTH_CAPS)
        grid = Grid(round(length_caps * CAP_CELLS) + 2 * END_CELLS)
        return grid, similarity(box.x, box.y, box.height / CAP_CELLS, box.angle) @ similarity(-grid.box.x, -grid.box.y)


@kernel("f4(f4[:, ::1], f8, f8)")
def sample(image: Image, x: float, y: float) -> float:
    """The image at (x, y), bilinearly. The point must lie inside, short of the last row and column."""
    column, row = int(x), int(y)
    fx, fy = x - column, y - row
    top = image[row, column] + fx * (image[row, column + 1] - image[row, column])
    bottom = image[row + 1, column] + fx * (image[row + 1, column + 1] - image[row + 1, column])
    return float(top + fy * (bottom - top))


@kernel("void(u1[:, ::1], f8[:, ::1], f8, f8, f8, f8[:, ::1], f8[:, ::1])")
def splat(
    pixels: Pixels, to_grid: Matrix, gain: float, offset: float, weight: float, total: Matrix, mass: Matrix
) -> None:
    """Add (pixel - offset) / gain to `total`, and 1 to `mass`, by the adjoint of `sample`, times `weight`."""
    rows, columns = total.shape
    for i in range(pixels.shape[0]):
        for j in range(pixels.shape[1]):
            x = to_grid[0, 0] * j + to_grid[0, 1] * i + to_grid[0, 2]
            y = to_grid[1, 0] * j + to_grid[1, 1] * i + to_grid[1, 2]
            if 0 <= x < columns - 1 and 0 <= y < rows - 1:
                column, row = math.floor(x), math.floor(y)
                value = (pixels[i, j] - offset) / gain
                for down in range(2):
                    for right in range(2):
                        share = weight * (1 - abs(y - row - down)) * (1 - abs(x - column - right))
                        total[row + down, column + right] += share * value
                        mass[row + down, column + right] += share
