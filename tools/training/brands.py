"""Lettering as shops, packets and hoardings have it: close rows in mixed faces, outlined, shaded and curved."""

import random
from dataclasses import replace

import cv2
import numpy as np

from streamsr.core.geometry import Box, Image, similarity
from streamsr.simulate.sign import CAP, Line, Sign, lettering
from tools.training.backdrops import any_shape, draw_shape, log_uniform
from tools.training.mounting import Stock, mounted, stamp, texels, texture
from tools.training.scenes import Recipe, random_greys, random_lettering, writable
from tools.training.texts import phrase, random_text


def _row(rng: random.Random, recipe: Recipe, face: random.Random) -> tuple[str, Image]:
    """Returns a text and its coverage. Rows that are given alike generators as `face` get the same lettering."""
    font, style = random_lettering(face, recipe)
    squeeze, bolder = face.choice((1, 1, face.uniform(0.6, 1))), face.choice((0, 0, 0, 1, 2))
    text = rng.choice((phrase, phrase, random_text))(rng)
    text = writable(rng, font, text.split()[0] if rng.random() < 0.4 else text[:22])
    row = lettering(text, replace(style, stretch=max(0.55, style.stretch * squeeze)))
    if bolder and row[CAP // 2 : -CAP // 2].mean() < 0.3:
        row = cv2.dilate(row, np.ones((2, 1 + bolder), np.uint8))
    lean = face.choice((0, 0, 0, 0, face.uniform(0.1, 0.35)))
    leaning = np.array([[1, -lean, 1.5 * lean * CAP], [0.0, 1, 0]])
    return text, cv2.warpAffine(row, leaning, (row.shape[1] + texels(lean), 2 * CAP))


def _block(rng: random.Random, recipe: Recipe) -> tuple[Image, list[Line]]:
    """Returns the coverage of a few rows of different sizes, set close, with room around them."""
    rows, face, align = [], rng.random(), rng.choice((0, 0.5, 0.5, rng.random()))
    for number in range(rng.choice((1, 1, 2, 2, 3, 4))):
        face = rng.random() if rng.random() < 0.4 else face
        text, row = _row(rng, recipe, random.Random(face))
        scale = rng.choice((1, rng.uniform(0.5, 1))) if number else 1
        rows.append(
            (text, cv2.resize(np.pad(row, ((0, 0), (0, 1))), None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA))
        )
    rng.shuffle(rows)
    widest, side, y = max(row.shape[1] for _, row in rows), texels(log_uniform(rng, 0.3, 1.5)), 1.3 * CAP
    coverage, lines = np.zeros((CAP * (2 * len(rows) + 2), widest + 2 * side), np.float32), []
    for text, row in rows:
        x, height = side + round(align * (widest - row.shape[1])), len(row) / 2
        stamp(coverage, row, x, top := round(y - height / 2), 1)
        lines.append(Line(text, Box(x + (row.shape[1] - 1) / 2, top + height - 0.5, row.shape[1], height), True))
        y += height + CAP * (log_uniform(rng, 0.12, 0.8) + 0.12 * bool(set(text) & set("gjpqy")))
    return coverage[: round(y + CAP)], lines


def _ground(rng: random.Random, stock: Stock, shape: tuple[int, ...], ink: float, paper: float) -> Image:
    """Returns a flat, shaded or pictured ground, which may have an oval, a frame or emblems on it."""
    rows, columns = shape
    marks = np.zeros(shape, np.uint8)
    if rng.random() < 0.15:
        axes = round(columns * rng.uniform(0.48, 0.6)), round(rows * rng.uniform(0.3, 0.5))
        cv2.ellipse(marks, (columns // 2, rows // 2), axes, 0, 0, 360, 255, rng.randint(1, 4))
    for _ in range(rng.choice((0, 0, 1, 3))):
        size = CAP * log_uniform(rng, 0.3, 1.4)
        x, y = rng.choice(
            ((rng.choice((0, columns)), rng.uniform(0, rows)), (rng.uniform(0, columns), rng.choice((8, rows - 8))))
        )
        draw_shape(rng, marks, any_shape(rng), Box(x, y, size, size, rng.uniform(0, 3)), rng.uniform(100, 255))
    ground = paper + rng.choice((0.03, 0.1, 0.25, 0.55)) * abs(ink - paper) * texture(rng, stock, shape)
    ground += (ink - paper) * rng.choice((0, 0.25)) * np.linspace(-1, 1, rows, dtype=np.float32)[:, None]
    return ground + (ink - ground) * marks / np.float32(255)


def _painted(rng: random.Random, stock: Stock, coverage: Image, ink: float, paper: float) -> Image:
    face, style, contrast = _ground(rng, stock, coverage.shape, ink, paper), rng.random(), paper - ink
    beyond = float(np.clip(paper + contrast * rng.uniform(0.2, 1), 0, 255))
    if style < 0.2:  # An outline sets the letters off, even from a ground of their own grey.
        face += rng.choice((0, -0.8 * contrast * rng.random()))
        stamp(face, cv2.dilate(coverage, None, iterations=rng.randint(1, 3)), 0, 0, beyond)
    elif style < 0.38:  # The letters stand out from the wall, or cast a shadow.
        dx, dy, grey = rng.uniform(-1, 1), rng.uniform(-1, 1), rng.choice((beyond, (ink + paper) / 2, 0.4 * paper))
        for depth in range(1, rng.randint(2, 5)):
            stamp(face, coverage, round(depth * dx), round(depth * dy), grey)
    elif style < 0.48:  # They glow.
        stamp(face, rng.uniform(0.4, 1) * cv2.GaussianBlur(coverage, (0, 0), rng.uniform(1.5, 5)), 0, 0, ink)
    elif style < 0.52:  # They are hollow.
        coverage = cv2.dilate(coverage, None) - rng.uniform(0.6, 1) * coverage
    fill = ink + rng.choice((0, 0, 0.2, 0.45)) * contrast * texture(rng, stock, coverage.shape)
    if rng.random() < 0.12:  # One part has another colour.
        fill[:, rng.randrange(fill.shape[1]) :] += contrast * rng.uniform(-0.3, 0.6)
    return face + coverage * (fill - face)


def _wrapped(rng: random.Random, face: Image, lines: list[Line]) -> tuple[Image, list[Line]]:
    """Bends a face as a can, a badge or a slanting view does."""
    rows, columns = face.shape
    turn, depth = rng.choice((0.01, rng.uniform(0.6, 1.3))), rng.choice((0, rng.gauss(0, 0.12)))
    sag = rng.choice((0, 1, 1)) * rng.uniform(-1.3, 1.3) * min(CAP, columns / 6)
    along = np.linspace(-1, 1, columns)
    seen_x = (np.sin(turn * along) / turn + 1) * (columns - 1) / 2
    drop, nearness = sag * (along**2 - 1 / 2), 1 + depth * along
    source_x = np.interp(np.arange(seen_x[0], seen_x[-1]), seen_x, np.arange(columns))
    at = source_x.round().astype(int)
    source_y = (np.arange(rows)[:, None] - rows / 2 - drop[at]) / nearness[at] + rows / 2
    maps = np.float32(np.broadcast_to(source_x, source_y.shape)), np.float32(source_y)

    def moved(line: Line) -> Line:
        box = line.box
        at = np.linspace(box.x - box.length / 2, box.x + box.length / 2, 9).clip(0, columns - 1).astype(int)
        x, y = seen_x[at] - seen_x[0], (box.y - rows / 2) * nearness[at] + rows / 2 + drop[at]
        middle, length, height = (x[0] + x[-1]) / 2, x[-1] - x[0] + 1, box.height * nearness[at].mean()
        curve, slope, level = np.polyfit(2 * (x - middle) / length, y, 2)
        place = similarity(middle, level + curve / 3, 1, np.arctan(2 * slope / length))
        return replace(line, box=Box(0, 0, length, height).mapped(place), sag=curve / height)

    return cv2.remap(face, *maps, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE), [moved(line) for line in lines]


def random_brand(rng: random.Random, stock: Stock, scripts: float = 0.0) -> Sign:
    coverage, lines = _block(rng, Recipe((0, 0), 1, 1, (0, 0), 0, stock.held_out, scripts=scripts))
    ink, paper = random_greys(rng)
    face, lines = _painted(rng, stock, coverage, ink, paper), [replace(line, dark=ink < paper) for line in lines]
    if min(line.box.length for line in lines) > CAP and rng.random() < 0.35:
        face, lines = _wrapped(rng, face, lines)
    cut = rng.randint(1, CAP)
    lines = [replace(line, box=line.box.mapped(similarity(0, -cut))) for line in lines]
    return mounted(rng, stock, face[cut:-cut], lines, rng.choice((paper, rng.uniform(0, 255))))
