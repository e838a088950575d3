"""Fuses what lies in a chosen box, which may hold several lines, or no text at all."""

import math
from collections.abc import Iterator
from numbers import Integral

import cv2
import numpy as np

from streamsr.core.frame import Frame
from streamsr.core.geometry import Box, inverse, resizing
from streamsr.detect.net import DetectorNet
from streamsr.errors import InputError
from streamsr.reconstruct.tuning import USUAL_BLUR_PX, Tuning, data_variance, estimate_tuning
from streamsr.track.grid import CAP_CELLS, MAX_LENGTH_CAPS, Grid
from streamsr.track.track import Track
from streamsr.track.window import Window

SCALES, USUAL_SCALE = range(2, 6), 4
MIN_SIDE_PX, MAX_SIDE_CELLS = 4, MAX_LENGTH_CAPS * CAP_CELLS
MAX_MISSES = 50
"""What has been out of sight for this many frames is given up."""
SEARCH_ZOOM = 1.5


def scale_for(width: int, height: int, scale: int | None) -> int:
    """The scale that was asked for, or else the usual one, or the largest that a box of this size allows."""
    side = max(width, height, 1)
    if scale is None:
        scale = max(min(USUAL_SCALE, MAX_SIDE_CELLS // side), SCALES[0])
    if not isinstance(scale, Integral) or scale not in SCALES:
        raise InputError(f"the scale must be a whole number from {SCALES[0]} to {SCALES[-1]}")
    if min(width, height) < MIN_SIDE_PX or side * scale > MAX_SIDE_CELLS:
        limits = f"{MIN_SIDE_PX} to {MAX_SIDE_CELLS // scale}"
        raise InputError(f"cannot enhance {width}x{height} pixels: at scale {scale}, each side must be {limits}")
    return scale


def fuse_box(first: Frame, later: Iterator[Frame], left: int, top: int, width: int, height: int, scale: int) -> Window:
    """Tracks what the box holds in the first frame. The core of the window's grid is that box, enlarged."""
    rows, columns = first.luma.shape
    if min(left, top) < 0 or left + width > columns or top + height > rows:
        raise InputError(f"the box {left},{top},{width},{height} is not inside the {columns}x{rows} picture")
    track = Track(Box(left + (width - 1) / 2, top + (height - 1) / 2, width, height), first, height * scale)
    for frame in later:
        if not track.update(frame) and track.misses >= MAX_MISSES:
            break
    return track.window


def tune_by_a_line(window: Window) -> Tuning:
    """The blur shows only in text of a known height, so it is taken from the clearest line in the box."""
    mean, shrink = window.mean(), SEARCH_ZOOM / window.pitch_cells
    size = math.ceil(mean.shape[1] * shrink), math.ceil(mean.shape[0] * shrink)
    found = DetectorNet().find(np.asarray(cv2.resize(mean, size, interpolation=cv2.INTER_AREA), np.float32))
    if not found:
        return Tuning(USUAL_BLUR_PX, data_variance(window))
    line = max(found, key=lambda one: one.score**8 * one.box.length / one.box.height).box
    grid, to_window = Grid.around(line.mapped(resizing(mean.shape[1] / size[0], mean.shape[0] / size[1])))
    return Tuning(estimate_tuning(window.copied(grid, inverse(to_window))).blur_px, data_variance(window))
