"""What lies around text, and is mistaken for it: photographs, rows of shapes, and the graphics of a printed sheet."""

import math
import random
from collections.abc import Sequence

import cv2
import numpy as np

from streamsr.core.geometry import Box, Image, Matrix, Pixels, apply, resizing, similarity
from streamsr.simulate.scene import Placed
from streamsr.simulate.sign import CAP, Sign

SHEET_TEXELS = 3
"""There are this many texels to a pixel, so that a sheet's graphics are as sharp and as aliased as its text."""


def log_uniform(rng: random.Random, low: float, high: float) -> float:
    return low * (high / low) ** rng.random()


def _whole(points: Matrix) -> np.ndarray:
    return points.round().astype(np.int32)


def draw_shape(rng: random.Random, canvas: Pixels, kind: str, box: Box, grey: float) -> None:
    centre, stroke = (round(box.x), round(box.y)), max(1, round(box.height / 8))
    if kind in ("disc", "ring"):
        cv2.circle(canvas, centre, round(abs(box.length) / 2), grey, -1 if kind == "disc" else 2 * stroke, cv2.LINE_AA)
    elif kind == "frame":
        cv2.polylines(canvas, [_whole(box.corners())], True, grey, stroke, cv2.LINE_AA)
    elif kind == "blot":
        points = [(rng.gauss(box.x, box.length / 2), rng.gauss(box.y, box.height / 2)) for _ in range(6)]
        cv2.fillPoly(canvas, [_whole(np.array(points))], grey, cv2.LINE_AA)
    else:
        cv2.fillConvexPoly(canvas, _whole(box.corners()), grey, cv2.LINE_AA)


def any_shape(rng: random.Random) -> str:
    return rng.choice(("bar", "bar", "bar", "disc", "ring", "frame", "blot", "blot"))


def _anywhere(rng: random.Random, canvas: Pixels, length: float, height: float) -> Box:
    angle = rng.choice((0, 0, 0, math.pi / 2, math.pi / 2, rng.uniform(0, math.pi)))
    return Box(rng.uniform(0, canvas.shape[1]), rng.uniform(0, canvas.shape[0]), length, height, angle)


def _rows_of_shapes(rng: random.Random, canvas: Pixels, size: float, grey: float, ground: float | None) -> None:
    """Draws windows, railings, lamps or pins."""
    width = size * log_uniform(rng, 0.15, 1.8)
    step_x, step_y = width + size * log_uniform(rng, 0.15, 1.2), size * rng.uniform(1.3, 3)
    columns, rows = rng.randint(2, 16), rng.choice((1, 1, 1, 2, 3, 6))
    area = _anywhere(rng, canvas, columns * step_x, rows * step_y)
    if ground is not None:
        draw_shape(rng, canvas, "bar", area, ground)
    kind, disorder = any_shape(rng), rng.choice((0, 0.1, 0.3))
    to_canvas = similarity(area.x, area.y, 1, area.angle)
    for row, column in np.ndindex(rows, columns):
        u, v = (column - (columns - 1) / 2 + rng.gauss(0, disorder / 2)) * step_x, (row - (rows - 1) / 2) * step_y
        box = Box(u, v, width * (1 + rng.gauss(0, disorder)), size).mapped(to_canvas)
        draw_shape(rng, canvas, kind, box, grey + rng.gauss(0, 120 * disorder))


def _rule(rng: random.Random, canvas: Pixels, rule: Box, grey: float) -> None:
    """Draws a solid or dashed line."""
    dash = rng.choice((rule.length, rule.length, rule.height * rng.uniform(1, 8)))
    to_canvas = similarity(rule.x, rule.y, 1, rule.angle)
    for u in np.arange((dash - rule.length) / 2, rule.length / 2, dash * rng.uniform(1.4, 2)):
        draw_shape(rng, canvas, "bar", Box(u, 0, dash, rule.height).mapped(to_canvas), grey)


def _code(rng: random.Random, canvas: Pixels, size: float, ink: float, paper: float) -> None:
    """Draws a bar code or a square one."""
    cells = rng.randint(8, 25)
    bits = np.random.default_rng(rng.getrandbits(32)).random((rng.choice((1, cells, cells)), cells)) < 0.5
    side = round(cells * size * rng.uniform(0.2, 0.6))
    place = canvas[rng.randrange(canvas.shape[0]) :, rng.randrange(canvas.shape[1]) :][:side, :side]
    code = cv2.resize(np.where(bits, ink, paper), (side, side), interpolation=cv2.INTER_NEAREST)
    place[:] = code[: place.shape[0], : place.shape[1]]


def photograph(rng: random.Random, photos: Sequence[Pixels], width: int, height: int) -> Pixels:
    photo = np.rot90(rng.choice(photos), rng.choice((0, 0, 0, 1, 2)))[:, :: rng.choice((1, -1))]
    if photo.shape[0] < height or photo.shape[1] < width:
        photo = np.pad(photo, ((0, max(0, height - photo.shape[0])), (0, max(0, width - photo.shape[1]))), "reflect")
    top, left = rng.randint(0, photo.shape[0] - height), rng.randint(0, photo.shape[1] - width)
    return np.ascontiguousarray(photo[top : top + height, left : left + width])


def outdoors(rng: random.Random, photos: Sequence[Pixels], width: int, height: int) -> Image:
    canvas = cv2.resize(photograph(rng, photos, width, height), None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC)
    for _ in range(rng.choice((0, 1, 2, 4, 8))):
        ground = rng.uniform(0, 255) if rng.random() < 0.6 else None
        _rows_of_shapes(rng, canvas, log_uniform(rng, 5, 40), rng.uniform(0, 255), ground)
    for _ in range(rng.choice((0, 0, 3, 12))):
        ends = [(rng.randrange(2 * width), rng.randrange(2 * height)) for _ in range(2)]
        cv2.line(canvas, *ends, rng.uniform(0, 255), rng.randint(1, 5), cv2.LINE_AA)
    background = cv2.resize(canvas, (width, height), interpolation=cv2.INTER_AREA).astype(np.float32)
    return np.clip((background - background.mean()) * rng.uniform(0.6, 1.5) + rng.uniform(50, 190), 0, 255)


def _decorate(rng: random.Random, canvas: Pixels, line: Box, ink: float) -> None:
    """Draws a rule just above or below the line, or a bullet, an icon or a leader beside it."""
    to_canvas, side = similarity(line.x, line.y, line.height, line.angle), rng.choice((-1, 1))
    half = line.length / line.height / 2
    if rng.random() < 0.4:
        rule = Box(rng.gauss(0, 1), side * rng.uniform(0.75, 1.3), 2 * half + rng.uniform(0, 12), rng.uniform(0.1, 0.3))
        _rule(rng, canvas, rule.mapped(to_canvas), ink)
    if rng.random() < 0.35:
        size = rng.uniform(0.4, 1.8)
        mark = Box(side * (half + size / 2 + rng.uniform(0.4, 1.2)), rng.gauss(0, 0.2), size, size)
        draw_shape(rng, canvas, any_shape(rng), mark.mapped(to_canvas), ink)
    elif rng.random() < 0.15:
        leader = Box(side * (half + rng.uniform(2.6, 3.2)), rng.gauss(0, 0.4), 4, rng.uniform(0.1, 0.25))
        _rule(rng, canvas, leader.mapped(to_canvas), ink)


def sheet(
    rng: random.Random, photos: Sequence[Pixels], size: tuple[int, int], lines: Sequence[Box], ink: float, paper: float
) -> Placed:
    """Returns a label, form or panel that fills the picture. Its graphics come near the lines, but not under them."""
    width, height = size
    grain = photograph(rng, photos, width, height).astype(np.float32)
    blank = np.clip(paper + (grain - grain.mean()) * rng.uniform(0, 0.002) * abs(ink - paper), 0, 255)
    blank = cv2.resize(blank.astype(np.uint8), None, fx=SHEET_TEXELS, fy=SHEET_TEXELS)
    canvas = blank.copy()
    boxes = [line.mapped(resizing(SHEET_TEXELS, SHEET_TEXELS)) for line in lines]
    cap = float(np.median([box.height for box in boxes])) if boxes else log_uniform(rng, 9, 40)
    for _ in range(round(log_uniform(rng, 0.004, 0.14) * canvas.size / cap**2)):
        grey = paper + (ink - paper) * rng.choice((1, 1, rng.uniform(0.2, 1.3), rng.uniform(-0.3, 0.5)))
        kind, scale = rng.random(), cap * log_uniform(rng, 0.4, 2)
        if kind < 0.4:
            _rule(rng, canvas, _anywhere(rng, canvas, cap * log_uniform(rng, 2, 25), scale / 6), grey)
        elif kind < 0.87:
            draw_shape(
                rng, canvas, any_shape(rng), _anywhere(rng, canvas, scale * log_uniform(rng, 0.5, 2), scale), grey
            )
        elif kind < 0.93:
            draw_shape(rng, canvas, rng.choice(("frame", "bar")), _anywhere(rng, canvas, 6 * scale, 2 * scale), grey)
        elif kind < 0.99:
            _rows_of_shapes(rng, canvas, 0.8 * scale, grey, None)
        else:
            _code(rng, canvas, cap, ink, paper)
    under = np.zeros_like(canvas)
    for box in boxes:
        _decorate(rng, canvas, box, ink)
        clear = Box(box.x, box.y, box.length + 0.4 * box.height, box.height, box.angle)
        cv2.fillConvexPoly(under, _whole(clear.corners(rng.uniform(0.12, 0.4))), 1)
    cv2.copyTo(blank, under, canvas)
    texels = cv2.merge([canvas, np.ones_like(canvas)]).astype(np.float32)
    x, y = apply(resizing(1 / SHEET_TEXELS, 1 / SHEET_TEXELS), np.array(canvas.shape[::-1]) / 2)
    return Placed(Sign(texels, ()), x, y, CAP / SHEET_TEXELS)
