"""Draws one frame beside a window's reconstructions."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import cv2
import numpy as np
import PIL.Image
from PIL import ImageDraw, ImageFont

from streamsr.config.methods import EstimatorName, Methods
from streamsr.core.geometry import to_pixels
from streamsr.pipeline import estimator_for
from streamsr.reconstruct.tuning import Tuning
from streamsr.track.window import Window

LINE_RIM_CELLS = 9
"""What is shown around a line's capitals."""
MAX_ZOOM, PANEL_PX = 4, 640
"""A small picture is enlarged towards this width."""
GAP_PX, LABEL_PX, LEAST_PANEL_PX = 12, 22, 230


def draw(
    window: Window,
    rim_cells: int,
    estimators: Sequence[EstimatorName],
    methods: Methods,
    tune: Callable[[Window], Tuning],
) -> PIL.Image.Image:
    """Labelled panels in two columns. All have the same stretch of their greys, so that they can be compared."""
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

    step_x, step_y = max(zoom * columns, LEAST_PANEL_PX) + GAP_PX, LABEL_PX + zoom * rows + GAP_PX
    sheet = PIL.Image.new("L", (GAP_PX + 2 * step_x, math.ceil(len(panels) / 2) * step_y), 255)
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(15)
    for number, (label, image) in enumerate(panels.items()):
        left, top = GAP_PX + number % 2 * step_x, number // 2 * step_y
        large = cv2.resize(image[shown], None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC if number else 0)
        pen.text((left, top + 3), label, 0, font)
        greys = to_pixels((large - low) * 255 / max(high - low, 1))
        sheet.paste(PIL.Image.fromarray(greys), (left, top + LABEL_PX))
    return sheet
