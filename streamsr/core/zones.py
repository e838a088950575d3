"""The parts of a camera's picture that are read."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from streamsr.core.geometry import Box, Matrix, apply

Polygon = Sequence[Sequence[float]]
"""Its corners as (x, y): in pixels, or as shares of the picture's sides if none is above 1."""
CELL = 32
"""The side of the squares in which detection is planned."""
_FINE = 8

Cells = NDArray[np.bool_]


@dataclass(frozen=True, slots=True)
class Zones:
    """These are a camera's zones and masks. Text is read inside the zones, or anywhere if there is none, but never
    inside a mask.
    """

    zones: Sequence[Polygon] = ()
    masks: Sequence[Polygon] = ()


EVERYWHERE = Zones()


def _in_pixels(polygon: Polygon, shape: tuple[int, ...]) -> NDArray[np.float32]:
    corners = np.array(polygon, np.float32)
    return corners * np.array(shape[::-1], np.float32) if corners.max() <= 1 else corners


class Area:
    """An area is the part of a picture of one size that its zones and masks leave to be read."""

    def __init__(self, zones: Zones, shape: tuple[int, ...]) -> None:
        self._zones, self._masks = ([_in_pixels(one, shape) for one in some] for some in (zones.zones, zones.masks))
        self.whole = not (self._zones or self._masks)
        rows, columns = (-(-side // CELL) for side in shape)
        drawn = np.full((rows * _FINE, columns * _FINE), not self._zones, np.uint8)
        for value, polygons in ((1, self._zones), (0, self._masks)):
            for corners in polygons:
                cv2.fillPoly(drawn, [np.round(corners * _FINE / CELL - 0.5).astype(np.int32)], (value,))
        bottom, right = (-(-side * _FINE // CELL) for side in shape)
        drawn[bottom:] = drawn[:, right:] = 0  # The last cells may reach beyond the picture.
        self.cells: Cells = np.asarray(drawn.reshape(rows, _FINE, columns, _FINE).any(axis=(1, 3)))
        """The cells that have a part to be read."""
        left, top, width, height = cv2.boundingRect(self.cells.view(np.uint8))
        self.bounds = slice(top, top + height), slice(left, left + width)
        """The least rectangle that holds them, in cells."""
        self.pixels = slice(top * CELL, (top + height) * CELL), slice(left * CELL, (left + width) * CELL)
        """The same, in pixels."""
        size = f"{shape[1]}x{shape[0]}"
        outside = sum((corners.min(axis=0) >= shape[::-1]).any() for corners in self._zones + self._masks)
        self.faults = [f"a zone or mask lies outside the {size} picture"] if outside else []
        """Problems with the zones that the user should be told of."""
        if not width:
            self.faults.append(f"the zones and masks leave nothing of the {size} picture to read")

    def blacken_masks(self, picture: np.ndarray, from_frame: Matrix) -> None:
        """Paints the masks on a picture that was made from a frame by this transform."""
        for corners in self._masks:
            outline = np.round(apply(from_frame, corners.astype(np.float64) - 0.5)).clip(-1e6, 1e6).astype(np.int32)
            cv2.fillPoly(picture, [outline], (0, 0, 0))

    def holds(self, line: Box) -> bool:
        """A line belongs where its middle is."""
        return self.whole or bool((not self._zones or self.zones_at(line)) and not _holding(self._masks, line))

    def zones_at(self, line: Box) -> list[int]:
        return _holding(self._zones, line)


def _holding(polygons: list[NDArray[np.float32]], line: Box) -> list[int]:
    middle = line.x + 0.5, line.y + 0.5
    return [place for place, corners in enumerate(polygons) if cv2.pointPolygonTest(corners, middle, False) >= 0]
