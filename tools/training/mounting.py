"""What plates and displays share: a row of characters, small print, a frame, a body around it, and the light."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from streamsr.core.geometry import Box, Image, Pixels, similarity
from streamsr.simulate.sign import CAP, Line, Sign, Style, lettering
from tools.training.backdrops import log_uniform, photograph
from tools.training.faces import plain_fonts


@dataclass(frozen=True)
class Stock:
    """The stock is what a random plate or display may be made from."""

    held_out: bool
    photos: Sequence[Pixels]


def texels(caps: float) -> int:
    return round(caps * CAP)


def blank(caps: float) -> Image:
    """Returns a stretch of a row with no ink."""
    return np.zeros((2 * CAP, max(1, texels(caps))), np.float32)


def shrunk(row: Image, scale: float, top: float) -> Image:
    """Returns a row's characters made smaller, with their top so many capitals below that of the others."""
    small = cv2.resize(row, (max(1, round(row.shape[1] * scale)), texels(2 * scale)), interpolation=cv2.INTER_AREA)
    result = np.zeros((2 * CAP, small.shape[1]), np.float32)
    stamp(result, small, 0, texels(0.5 + top - scale / 2), 1.0)
    return result


def stamp(canvas: Image, coverage: Image, left: int, top: int, grey: float) -> None:
    """Paints through the coverage, as much of it as lies on the canvas."""
    coverage = coverage[max(0, -top) :, max(0, -left) :]
    place = canvas[max(0, top) :, max(0, left) :][: coverage.shape[0], : coverage.shape[1]]
    place += coverage[: place.shape[0], : place.shape[1]] * (grey - place)


def line_of(text: str, row: Image, left: int, top: int, dark: bool) -> Line:
    """Returns the truth for a row whose capitals start at `top`."""
    inked = np.flatnonzero(row.max(axis=0) > 0.4 * row.max())
    first, last = int(inked[0]), int(inked[-1])
    return Line(text, Box(left + (first + last) / 2, top + (CAP - 1) / 2, last - first + 1, CAP), dark)


def small_print(rng: random.Random, stock: Stock, canvas: Image, text: str, place: Box, grey: float) -> Line:
    """Writes in the middle of a place, as high as it is and no longer."""
    able = (font.path for font in rng.choices(plain_fonts(stock.held_out), k=4) if font.characters >= set(text))
    row = lettering(text, Style(next(able, None), weight=0.02))
    length = max(1, round(min(place.length, row.shape[1] * place.height / CAP)))
    row = cv2.resize(row, (length, round(2 * place.height)), interpolation=cv2.INTER_AREA)
    stamp(canvas, row, round(place.x - length / 2), round(place.y - place.height), grey)
    return Line(text, replace(place, length=length), grey < 128, incidental=True)


def texture(rng: random.Random, stock: Stock, shape: tuple[int, ...]) -> Image:
    """Returns part of a photograph, scaled to lie between -1 and 1."""
    zoom = rng.choice((1, 2, 4))
    part = photograph(rng, stock.photos, shape[1] // zoom + 1, shape[0] // zoom + 1)
    return cv2.normalize(cv2.resize(part, shape[::-1]), None, -1, 1, cv2.NORM_MINMAX, cv2.CV_32F)


def framed(face: Image, lines: list[Line], sides: Sequence[int], grey: float) -> tuple[Image, list[Line]]:
    """Adds a frame, whose `sides` are the widths at the top, bottom, left and right."""
    move = similarity(sides[2], sides[0])
    larger = cv2.copyMakeBorder(face, *sides, cv2.BORDER_CONSTANT, value=grey)
    return larger, [replace(line, box=line.box.mapped(move)) for line in lines]


def _light(rng: random.Random, picture: Image) -> None:
    """Lays uneven light, the shadow of an overhang or a patch of glare on some pictures."""
    kind, (rows, columns) = rng.random(), picture.shape
    x, y = np.linspace(-1, 1, columns, dtype=np.float32), np.linspace(-1, 1, rows, dtype=np.float32)[:, None]
    if kind < 0.25:
        picture *= 0.8 + rng.uniform(-0.3, 0.3) * x + rng.uniform(-0.2, 0.2) * y
    elif kind < 0.4:
        edge = (y + rng.gauss(0, 0.3) * x - rng.uniform(-0.4, 0.1)) * log_uniform(rng, 3, 30)
        picture *= 1 - rng.uniform(0.25, 0.65) * np.clip(0.5 - edge, 0, 1)
    elif kind < 0.52:
        across = np.exp(-(((x - rng.uniform(-0.7, 0.7)) / rng.uniform(0.1, 0.6)) ** 2))
        down = np.exp(-(((y - rng.uniform(-0.5, 0.5)) / rng.uniform(0.2, 1)) ** 2))
        picture += rng.uniform(0.3, 0.75) * across * down * (255 - picture)


def mounted(rng: random.Random, stock: Stock, face: Image, lines: list[Line], body: float) -> Sign:
    """Sets a plate or a panel into a vehicle or a casing of the grey `body`, with its seams and grilles."""
    sides = [texels(rng.uniform(0.2, 1.3)) for _ in range(4)]
    picture, lines = framed(face, lines, sides, body)
    picture += rng.choice((5, 20, 50)) * texture(rng, stock, picture.shape)
    for _ in range(rng.choice((0, 1, 2, 4))):
        top = rng.randrange(picture.shape[0])
        picture[top : top + rng.randint(1, 10)] = rng.choice((rng.uniform(0, 50), rng.uniform(0, 255)))
    if rng.random() < 0.25:
        bars, pitch = rng.choice((picture, picture, picture.T)), rng.randint(5, 16)
        bars[np.arange(len(bars)) % pitch < pitch * rng.uniform(0.3, 0.7)] = rng.uniform(0, 40)
    picture[sides[0] : -sides[1], sides[2] : -sides[3]] = face
    _light(rng, picture)
    return Sign(np.dstack([picture.clip(0, 255), np.ones_like(picture)]), tuple(lines))
