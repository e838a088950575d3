"""Donaldson and Myers' camera as they build it: a sparse matrix for each frame, by numerical integration.

The product's camera (streamsr/reconstruct/camera.py) is tested against this one, and shares no code with it.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import signal, sparse
from scipy.interpolate import RegularGridInterpolator

INTEGRATION = 5


@dataclass(frozen=True)
class SparseCamera:
    zoom: int
    """Cells of the sharp image across one pixel."""
    diameter_px: float
    field: bool = False
    """A field has every other row, so its pixels are twice as high, and half as much of that gathers light."""

    @property
    def pixel_cells(self) -> tuple[int, int]:
        return self.zoom, self.zoom * (1 + self.field)

    @property
    def aperture_cells(self) -> np.ndarray:
        return np.multiply(self.pixel_cells, (0.6, 0.3 if self.field else 0.6))

    def matrix(self, cells: tuple[int, int], pixels: tuple[int, int], first: tuple[float, float]) -> sparse.csr_array:
        """A, in L = A H. `cells` and `pixels` are the shapes of H and L, and L's first pixel is at `first` on H."""
        reach = math.ceil((self.diameter_px * self.zoom + self.aperture_cells.max() + 1) / 2) + 1
        rows, columns, down, right = np.indices((*pixels, 2 * reach + 1, 2 * reach + 1)).reshape(4, -1)
        xs, ys = first[0] + columns * self.pixel_cells[0], first[1] + rows * self.pixel_cells[1]
        cell_xs, cell_ys = xs.round().astype(int) + right - reach, ys.round().astype(int) + down - reach
        shares = self._gathered(xs - cell_xs, ys - cell_ys)
        kept = (shares > 1e-9) & (cell_xs >= 0) & (cell_xs < cells[1]) & (cell_ys >= 0) & (cell_ys < cells[0])
        places = (rows * pixels[1] + columns)[kept], (cell_ys * cells[1] + cell_xs)[kept]
        return sparse.csr_array((shares[kept], places), shape=(math.prod(pixels), math.prod(cells)))

    def _gathered(self, xs: np.ndarray, ys: np.ndarray) -> np.ndarray:
        """What a pixel so many cells away gathers from one white cell."""
        radius = INTEGRATION * self.diameter_px * self.zoom / 2
        places = np.arange(-math.ceil(radius), math.ceil(radius) + 1)
        pillbox = np.clip(radius + 0.5 - np.hypot(places, places[:, None]), 0, 1)
        light = signal.convolve2d(pillbox / pillbox.sum(), np.full((INTEGRATION, INTEGRATION), INTEGRATION**-2))
        edges = (np.arange(len(light) + 1) - len(light) / 2) / INTEGRATION
        summed = RegularGridInterpolator((edges, edges), np.pad(light.cumsum(0).cumsum(1), ((1, 0), (1, 0))))
        half_x, half_y = self.aperture_cells / 2
        corners = (
            up * left * summed(np.clip(np.stack([ys + up * half_y, xs + left * half_x], axis=1), edges[0], edges[-1]))
            for up in (1, -1)
            for left in (1, -1)
        )
        return sum(corners) / self.aperture_cells.prod()
