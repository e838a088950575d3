"""What an estimator makes of a window."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from streamsr.core.geometry import Box, Image, Matrix

MIN_SAG = 0.1
_SAMPLING = cv2.INTER_CUBIC, cv2.BORDER_REPLICATE


@dataclass(frozen=True, slots=True)
class Reconstruction:
    """A reconstruction is the estimated image of a line and its aligned mean, both on its grid, in grey levels."""

    sharp: Image
    mean: Image
    iterations: int
    smeared: bool = False
    """Whether the frames show the line smeared by its motion. Neither of these images does."""

    @staticmethod
    def alone(image: Image, iterations: int = 0) -> "Reconstruction":
        """A reconstruction that shows the readers nothing but this image."""
        return Reconstruction(image, image, iterations)

    def moved(self, to_new: Matrix, shape: tuple[int, int]) -> "Reconstruction":
        """The same images on another grid."""
        return self._warped(lambda image: cv2.warpAffine(image, to_new[:2], shape[::-1], None, *_SAMPLING))

    def straightened(self, line: Box, sag: float) -> "Reconstruction":
        """The same images, with the curve taken out of a line whose ends lie `sag` heights below its middle."""
        if abs(sag) < MIN_SAG:
            return self
        rows, columns = (np.arange(size, dtype=np.float32) for size in self.mean.shape)
        xs, ys = np.meshgrid(columns, rows)
        ys += sag * line.height * (np.minimum((2 * (columns - line.x) / line.length) ** 2, 1.2) - 1 / 3)
        return self._warped(lambda image: cv2.remap(image, xs, ys, _SAMPLING[0], None, _SAMPLING[1]))

    def _warped(self, warp: Callable[[Image], np.ndarray]) -> "Reconstruction":
        return Reconstruction(warp(self.sharp), warp(self.mean), self.iterations, self.smeared)
