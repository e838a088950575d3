"""Maximally stable extremal regions (MSER), and the patches by which a classifier tells which of them are text."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from streamsr.core.geometry import Image, Pixels

DELTA_GREYS, MAX_VARIATION = 4, 0.6
AREAS = {1: (8, 40_000), 2: (16, 4000)}
"""The least and most pixels in a region, on the key frame and on its double, which only small text needs."""
MIN_HEIGHT_PX = 3
MAX_WIDTH_HEIGHTS, MAX_HEIGHT_WIDTHS = 16, 10
MIN_CONTRAST_GREYS = 24
SAME_OVERLAP = 0.6
"""Of nested regions whose boxes share this much, the largest stands for all."""
MAX_REGIONS = 3000
"""Of each shade, in one key frame: those with the most contrast."""
PATCH = 20
LEAST_LETTER_PX = 6
"""A smaller region is often only a part of a letter, so its patch takes in as much as one of this height."""


class Region(NamedTuple):
    """A region is a level box, in the key frame's pixels."""

    x: float
    y: float
    width: float
    height: float
    dark: bool
    zoom: int
    """The image that it was found in: 1 for the key frame, and 2 for its double."""
    contrast: int


def _regions(image: Pixels, dark: bool, zoom: int) -> Iterator[Region]:
    if min(image.shape) < MIN_HEIGHT_PX * zoom:
        return
    mser = cv2.MSER.create(DELTA_GREYS, *AREAS[zoom], MAX_VARIATION, min_diversity=0)
    mser.setPass2Only(True)  # only the regions that are lighter than what surrounds them
    boxes = np.unique(np.reshape(mser.detectRegions(~image if dark else image)[1], (-1, 4)).astype(int), axis=0)
    for left, top, width, height in boxes.tolist():
        if max(MIN_HEIGHT_PX * zoom, width / MAX_WIDTH_HEIGHTS) <= height <= MAX_HEIGHT_WIDTHS * width:
            least, most, *_ = cv2.minMaxLoc(
                image[max(0, top - 1) : top + height + 1, max(0, left - 1) : left + width + 1]
            )
            if most - least >= MIN_CONTRAST_GREYS:
                x, y = left + (width - 1) / 2, top + (height - 1) / 2
                yield Region(x / zoom, y / zoom, width / zoom, height / zoom, dark, zoom, int(most - least))


def find_regions(images: Sequence[Pixels]) -> list[Region]:
    """The regions of a key frame and, if it is given, of its double, mapped together."""
    kept = []
    for dark in (True, False):
        found = [region for zoom, image in enumerate(images, 1) for region in _regions(image, dark, zoom)]
        found = sorted(found, key=lambda region: -region.contrast)[: 4 * MAX_REGIONS]
        boxes = [(r.x - r.width / 2, r.y - r.height / 2, r.width, r.height) for r in found]
        distinct = cv2.dnn.NMSBoxes(boxes, [r.width * r.height for r in found], 0, SAME_OVERLAP)
        kept += [found[number] for number in sorted(distinct)[:MAX_REGIONS]]
    return kept


def patch(images: Sequence[Pixels], region: Region) -> Image:
    """The region with its neighbours, as PATCH x PATCH greys of about unit deviation, with its own shade positive."""
    zoom, letter = region.zoom, max(region.height, LEAST_LETTER_PX)
    size = round(zoom * min(region.width + 2.5 * letter, 4 * letter)), round(zoom * 2.1 * letter)
    around = cv2.getRectSubPix(images[zoom - 1], size, (zoom * region.x, zoom * region.y), patchType=cv2.CV_32F)
    small = cv2.resize(around, (PATCH, PATCH), interpolation=cv2.INTER_AREA if min(size) > PATCH else cv2.INTER_LINEAR)
    return np.asarray((small - small.mean()) / (small.std() + 6) * (-1 if region.dark else 1), np.float32)
