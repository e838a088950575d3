"""Typefaces for plates and meters, which no free font has: capitals and digits drawn with a pen of even width.

A face gives each character's coverage, 2 CAP high with the capital in the middle, and cut to its ink at both ends.
"""

import random
import re
from collections.abc import Callable
from functools import cache, lru_cache, partial
from itertools import pairwise

import cv2
import numpy as np

from streamsr.core.geometry import Image
from streamsr.simulate.sign import CAP, Style, lettering
from tools.training.material import Font, fonts

Face = Callable[[str], Image]

PEN_FACES = 1500
FINE = 3
"""Strokes are drawn this many times larger, and shrunk."""
NOT_FOR_PLATES = re.compile(
    r"ital|obli|It\.|script|lobster|leckerli|dseg|cmun|libertine|vollkorn|charis|qualitype", re.IGNORECASE
)
_OVAL = "40 80r 88r 08r 00r 40"
SKELETONS = {
    "A": ("08 40 88|26 66", "08 30 50 88|16 76", "08 40 88|16 76", "08 00r 80r 88|05 85"),
    "B": ("04 74r 70r 00 08 88r 84r 04", "04 84r 80r 00 08 88r 84r 04", "00 80r 84r 24|24 84r 88r 08|20 28"),
    "C": ("82 80r 00r 08r 88r 86", "80 00r 08r 88", "81 80r 00r 08r 88r 87"),
    "D": ("00 80r 88r 08 00", "00 80r 88r 08 00", "00 80r 88r 08|20 28"),
    "E": ("80 00 08 88|04 64", "80 00 08 88|04 74"),
    "F": ("80 00 08|04 64", "80 00 08|04 74"),
    "G": ("82 80r 00r 08r 88r 84 44", "70 00r 08r 88 84 44", "82 80r 00r 08r 88r 85 55"),
    "H": ("00 08|80 88|04 84",),
    "I": ("40 48", "20 60|40 48|28 68", "10 70|40 48|18 78"),
    "J": ("80 88r 08r 06", "30 80 88r 08r 06", "70 78r 08"),
    "K": ("00 08|80 05|33 88", "00 08|80 24 88|04 24"),
    "L": ("00 08 88",),
    "M": ("08 00 45 80 88", "08 00 44 80 88", "08 00 47 80 88"),
    "N": ("08 00 88 80", "08 00|01 87|80 88"),
    "O": (_OVAL,),
    "P": ("08 00 80r 84r 04", "08 00 80r 85r 05"),
    "Q": (_OVAL + "|46 88", _OVAL + "|56 89"),
    "R": ("08 00 80r 84r 04|44 88", "08 00 80r 85r 05|45 88", "08 00 80r 84r 04|34 84r 88"),
    "S": ("82 80r 00r 03r 85r 88r 08r 06", "81 80r 00r 04r 84r 88r 08r 07", "70 00r 03r 85r 88r 08"),
    "T": ("00 80|40 48", "01 00 80 81|40 48"),
    "U": ("00 08r 88r 80",),
    "V": ("00 48 80", "00 38 58 80"),
    "W": ("00 28 42 68 80", "00 18 43 78 80", "00 08 44 88 80"),
    "X": ("00 88|80 08",),
    "Y": ("00 44 80|44 48", "00 45 80|45 48"),
    "Z": ("00 80 08 88", "00 80 81 07 08 88"),
    "0": (_OVAL, _OVAL, _OVAL, "83 88r 08r 00r 60"),
    "1": ("22 50 58", "40 48", "12 40 48|18 78", "20 40 48|18 78", "03 60 68", "21 40 48"),
    "2": ("02 00r 80r 83r 08 88", "02 00r 80r 84r 05r 08 88", "01 00r 80r 83r 07 08 88"),
    "3": ("01 00r 80r 84r 34|34 84r 88r 08r 07", "00 80 33|33 83r 88r 08r 07", "02 00r 80r 84r 44|44 84r 88r 08r 06"),
    "4": ("68 60 06 86", "40 06 86|64 68", "50 06 86|63 68", "00 05 85|61 68", "68 60 05 06 86"),
    "5": ("80 00 03 83r 88r 08r 06", "70 10 04 23 83r 88r 08r 07", "70 00 03 83r 88r 08"),
    "6": ("81 80r 00r 08r 88r 83r 03", "50 04r 08r 88r 83r 13", "60 00r 08r 88r 84r 04", "82 80r 00r 08r 88r 84r 04"),
    "7": ("00 80 28", "01 00 80 38", "00 80 81 44r 38", "02 00 80 38"),
    "8": ("44 74r 70r 10r 14r 44 84r 88r 08r 04r 44", "44 84r 80r 00r 04r 44 84r 88r 08r 04r 44"),
    "9": ("07 08r 88r 80r 00r 05r 85", "38 84r 80r 00r 05r 75", "28 88r 80r 00r 04r 84", "06 08r 88r 80r 00r 04r 84"),
    "Ä": ("08 42 88|26 66|10 10|70 70",),
    "Ö": ("42 82r 88r 08r 02r 42|10 10|70 70",),
    "Ü": ("03 08r 88r 83|00 00|80 80", "02 08r 88r 82|10 10|70 70"),
}
"""Each character's shapes. A point is two digits, x and y from 0 to 8, with `r` if the corner is round. A bar lifts
the pen."""


def _path(stroke: str, width: float, height: float, radius: float) -> np.ndarray:
    """Returns the points of one stroke, with each round corner replaced by a Bézier curve."""
    names = stroke.split()
    corners = [np.array([int(name[0]) * width, int(name[1]) * height]) / 8 for name in names]
    cuts = [
        (b - a) * min(radius / (np.hypot(*(b - a)) + 1e-9), 0.5 if "r" in first and "r" in second else 1)
        for (a, b), (first, second) in zip(pairwise(corners), pairwise(names), strict=True)
    ]
    t = np.linspace(0, 1, 7)[:, None]
    return np.vstack(
        [
            corner - (1 - t) ** 2 * cuts[k - 1] + t**2 * cuts[k] if "r" in name else corner
            for k, (corner, name) in enumerate(zip(corners, names, strict=True))
        ]
    )


@lru_cache(maxsize=100_000)
def _pen_glyph(number: int, character: str) -> Image:
    rng, size = random.Random(number), CAP * FINE
    width = rng.uniform(0.36, 0.66) * size
    pen = min(rng.uniform(0.07, 0.19) * size, 0.33 * width)
    radius, square = rng.uniform(0.1, 0.36) * size, round(pen * rng.choice((0, 0.4, 0.7)))
    width *= rng.choice((1, 1.2)) if character in "MW" else rng.choice((1, 0.9)) if character.isdigit() else 1
    canvas = np.zeros((2 * size, size), np.uint8)
    for stroke in random.Random(f"{number}{character}").choice(SKELETONS[character]).split("|"):
        points = _path(stroke, width - pen, size - pen, radius) + np.array([pen, (size + pen - 1) / 2])
        cv2.polylines(canvas, [(8 * points).astype(np.int32)], False, 255, round(pen) - square, cv2.LINE_8, 3)
    canvas = cv2.dilate(canvas, np.ones((square + 1, square + 1), np.uint8))
    ink = cv2.resize(canvas, (CAP, 2 * CAP), interpolation=cv2.INTER_AREA)
    return np.divide(ink[:, ink.max(axis=0) > 40], 255, dtype=np.float32)


@cache
def plain_fonts(held_out: bool) -> list[Font]:
    """Returns the upright fonts that have every character of a plate."""
    return [
        font for font in fonts(held_out) if font.characters >= set(SKELETONS) and not NOT_FOR_PLATES.search(font.path)
    ]


def plain_style(rng: random.Random, held_out: bool) -> Style:
    (font,) = rng.choices(plain_fonts(held_out), [font.share for font in plain_fonts(held_out)])
    return Style(font.path)


def random_face(rng: random.Random, held_out: bool) -> Face:
    """Returns a pen face, or a font squeezed to the proportions of a plate. Only fonts are held out."""
    if not held_out and rng.random() < 0.6:
        return partial(_pen_glyph, rng.randrange(PEN_FACES))
    plain = plain_style(rng, held_out)
    stretch = rng.uniform(0.42, 0.85) * CAP / lettering("H", plain).shape[1]
    return partial(lettering, style=Style(plain.font, stretch=stretch, weight=rng.choice((0, 0, 0.02, 0.04))))
