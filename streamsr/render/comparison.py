"""Draws one frame beside a window's reconstructions."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
import PIL.Image
from PIL import ImageDraw, ImageFont

from streamsr.config.methods import EstimatorName, Methods
from streamsr.core.frame import Frame
from streamsr.core.geometry import Matrix, Pixels, to_pixels
from streamsr.pipeline import estimator_for
from streamsr.reconstruct.tuning import Tuning
from streamsr.track.grid import Grid
from streamsr.track.window import Window

LINE_RIM_CELLS = 9
"""What is shown around a line's capitals."""
MAX_ZOOM, PANEL_PX = 4, 640
"""A small picture is enlarged towards this width."""
GAP_PX, LABEL_PX, LEAST_PANEL_PX = 12, 22, 230


@dataclass(frozen=True, slots=True)
class Colour:
    """This is one frame's colour, aligned to a window's grid. Video keeps too little of it to be worth fusing."""

    planes: Pixels
    """These are Y, Cr and Cb, in OpenCV's order."""
    fused: int
    """The window holds this one of them. It is Y, unless the text shows only in its colour."""

    @staticmethod
    def of(frame: Frame, pose: Matrix, grid: Grid, plane: int = 0) -> "Colour":
        """`pose` maps the grid to the frame, and `plane` is the track's."""
        planes = cv2.cvtColor(frame.warped(pose, grid.shape[::-1]), cv2.COLOR_BGR2YCrCb)
        return Colour(np.asarray(planes, np.uint8), (0, 2, 1)[plane])

    def moved(self, grid: Grid, to_old: Matrix) -> "Colour":
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        planes = cv2.warpAffine(self.planes, to_old[:2], grid.shape[::-1], None, flags, cv2.BORDER_REPLICATE)
        return replace(self, planes=np.asarray(planes, np.uint8))


def draw(
    window: Window,
    rim_cells: int,
    estimators: Sequence[EstimatorName],
    methods: Methods,
    tune: Callable[[Window], Tuning],
    colour: Colour | None = None,
) -> PIL.Image.Image:
    """Returns labelled panels in two columns. They share their colour and their stretch, so they can be compared."""
    window = estimator_for(methods).registered(window)
    shown, tuning = window.grid.rimmed(rim_cells), tune(window)
    rows, columns = window.mean()[shown].shape
    zoom = min(max(PANEL_PX // columns, 1), MAX_ZOOM)
    panels = {"one frame": window.best.enlarged(window.grid, cv2.INTER_NEAREST)}
    for name in estimators:
        estimator = estimator_for(replace(methods, estimator=name))
        frames = "1 frame" if name == "bicubic" or len(window) == 1 else f"{len(window)} frames"
        panels[f"{name}, {frames}"] = estimator.finished(estimator.estimate(window, tuning), window.grid).sharp
    low, high = np.percentile(window.mean()[shown], (0.5, 99.5)).tolist()
    low, high = max(low - 0.25 * (high - low) - 2, 0), min(high + 0.25 * (high - low) + 2, 255)
    colour = colour or Colour(np.full((*window.grid.shape, 3), 128, np.uint8), 0)
    if colour.fused:  # A stretch would change the hues.
        low, high = 0, 255
    planes = cv2.resize(colour.planes[shown], None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)

    step_x, step_y = max(zoom * columns, LEAST_PANEL_PX) + GAP_PX, LABEL_PX + zoom * rows + GAP_PX
    sheet = PIL.Image.new("RGB", (GAP_PX + 2 * step_x, math.ceil(len(panels) / 2) * step_y), "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(15)
    for number, (label, image) in enumerate(panels.items()):
        left, top = GAP_PX + number % 2 * step_x, number // 2 * step_y
        large = cv2.resize(image[shown], None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC if number else 0)
        pen.text((left, top + 3), label, "black", font)
        planes[..., colour.fused] = to_pixels((large - low) * 255 / max(high - low, 1))
        sheet.paste(PIL.Image.fromarray(cv2.cvtColor(planes, cv2.COLOR_YCrCb2RGB)), (left, top + LABEL_PX))
    return sheet
