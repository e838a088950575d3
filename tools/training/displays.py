"""Random displays: seven segments, dot matrices, the rolling drums of meters, and dials."""

import random
from functools import cache, lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from PIL import ImageFont

from streamsr.core.geometry import Box, Image
from streamsr.simulate.sign import CAP, Line, Sign, lettering
from tools.training.backdrops import log_uniform
from tools.training.faces import FINE, plain_style, random_face
from tools.training.material import installed
from tools.training.mounting import Stock, framed, line_of, mounted, shrunk, small_print, stamp, texels, texture
from tools.training.scenes import random_greys
from tools.training.texts import fill, phrase, random_text

SEGMENT_FACES = 1500
LIT = {
    "0": ("abcdef",), "1": ("bc",), "2": ("abdeg",), "3": ("abcdg",), "4": ("bcfg",), "5": ("acdfg",),
    "6": ("acdefg", "acdefg", "acdefg", "cdefg"), "7": ("abc", "abc", "abcf"), "8": ("abcdefg",),
    "9": ("abcdfg", "abcdfg", "abcdfg", "abcfg"), "-": ("g",), " ": ("",), "C": ("adef",), "F": ("aefg",),
    "E": ("adefg",), "H": ("bcefg",), "L": ("def",), "P": ("abefg",), "A": ("abcefg",), "°": ("abfg",),
    "r": ("eg",), "h": ("cefg",), "n": ("ceg",), "o": ("cdeg",), "d": ("bcdeg",), "t": ("defg",), "U": ("bcdef",),
}  # fmt: skip
"""The segments that each character lights, in each of its forms."""
VALUES = (
    "9", "99", "99", "999", "999", "9999", "99999", "099", "0099", "9.9", "99.9", "99.9", "9.99", "99.99", "999.9",
    "9.999", "0.99", "0.999", "999.99", "9999.9", "19.9", "199", "1.99", "919", "99:99", "9:99", "19:99", "99:99:99",
)  # fmt: skip
UNITS = ("kg", "V", "°C", "mV", "bar", "L", "%", "kWh", "A", "psi", "g", "Hz")
BITMAP_FONTS = {
    "6x10": 10, "clR6x8": 8, "clR6x10": 10, "clR5x8": 8, "5x8": 8, "6x12": 12, "6x13": 13, "clB8x8": 8, "clR8x8": 8,
    "clR7x8": 8, "clB6x10": 10, "7x13B": 13, "8x13B": 13, "7x14": 14,
}  # fmt: skip
"""The fonts of xfonts-base that dot matrices show, each with its size. The first three are 5 x 7."""
DOT = 6
"""A dot is drawn this many texels wide, and then shrunk."""


class Row(NamedTuple):
    """A row is one line of a display: its text, the coverage of what is lit, and that of all that could be."""

    text: str
    lit: Image
    every: Image


@lru_cache(maxsize=SEGMENT_FACES)
def _segments(number: int) -> dict[str, Image]:
    """Returns the coverage of each segment of one upright face."""
    rng, size = random.Random(number), CAP * FINE
    width = rng.uniform(0.4, 0.68) * size
    half = min(log_uniform(rng, 0.045, 0.2) * size, 0.3 * width) / 2
    joint, point, dots = (
        rng.uniform(0, 0.035) * size,
        rng.choice((1, 1, 0.5)) * half,
        rng.choice(10 * (0,) + (2, 3, 4, 5)),
    )
    left, right, top, middle, bottom = half, width - half, size / 2 + half, size, 1.5 * size - half
    ends = {
        "a": (left, top, right, top), "b": (right, top, right, middle), "c": (right, middle, right, bottom),
        "d": (left, bottom, right, bottom), "e": (left, middle, left, bottom), "f": (left, top, left, middle),
        "g": (left, middle, right, middle),
    }  # fmt: skip
    masks = {}
    for name, both in ends.items():
        canvas, (a, b) = np.zeros((2 * size, FINE * round(width / FINE + 0.5)), np.uint8), np.reshape(both, (2, 2))
        along = (b - a) / np.hypot(*(b - a))
        if dots:  # A scoreboard's segments are rows of lamps.
            for centre in np.linspace(a, b, dots + 1):
                cv2.circle(canvas, centre.round().astype(int).tolist(), round(min(half, size / 6 / dots)) + 1, 255, -1)
        else:
            a, b, across, tip = a + joint * along, b - joint * along, half * along[::-1], point * along
            outline = np.array([a, a + tip + across, b - tip + across, b, b - tip - across, a + tip - across])
            cv2.fillConvexPoly(canvas, outline.round().astype(np.int32), 255)
        masks[name] = cv2.resize(canvas, None, fx=1 / FINE, fy=1 / FINE, interpolation=cv2.INTER_AREA) / np.float32(255)
    return masks


def _value(rng: random.Random) -> str:
    """Returns what the cells show, with a space for each blank one."""
    value = fill(rng, rng.choice(VALUES))
    if rng.random() < 0.05:
        letters, short = "".join(rng.choices("EFHLPACrhnodtU", k=rng.randint(1, 3))), value[:2].strip(".:")
        return rng.choice((letters + short, short + letters, value + rng.choice(("C", "F", "°C", "°F", "°"))))
    if ":" not in value and rng.random() < 0.27:
        value = "-" + " " * (len(value) < 5 and rng.random() < 0.4) + value
    return " " * rng.choice((0, 0, 1, 2)) + value


def _dots(width: int, radius: float, heights: tuple[float, ...]) -> Image:
    """Returns a point or a colon in the middle of a stretch of the row."""
    x, y = np.arange(width, dtype=np.float32) - (width - 1) / 2, np.arange(2 * CAP, dtype=np.float32)[:, None]
    return sum(np.clip(radius + 0.5 - np.hypot(x, y - height * CAP), 0, 1) for height in heights)


def _segment_row(rng: random.Random, face: int) -> Row:
    masks, value = _segments(face), _value(rng)
    forms = {character: rng.choice(forms) for character, forms in LIT.items()}
    gap, radius, wide_point = log_uniform(rng, 0.08, 0.55), rng.uniform(0.055, 0.11) * CAP, rng.random() < 0.25
    small_end, low = rng.uniform(0.55, 0.8) if rng.random() < 0.12 else 1, rng.uniform(1.4, 1.52)
    eight = np.minimum(sum(masks.values()), 1)
    lit, every = (np.zeros((2 * CAP, (len(value) + 1) * 2 * CAP), np.float32) for _ in range(2))
    x, scale = 0, 1.0
    for character in value:
        if character == ".":
            x += texels(0.15) * wide_point
            stamp(lit, _dots(8, radius, (low,)), x - texels(gap / 2 + 0.075 * wide_point) - 4, 0, 1)
            scale = small_end
        elif character == ":":
            stamp(lit, _dots(8, radius, (0.78, 1.22)), x - texels(gap / 2) - 1, 0, 1)
            x += 6
        else:
            cell = np.minimum(sum((masks[name] for name in forms[character]), 0 * eight), 1)
            for canvas, coverage in ((lit, cell), (every, eight)):
                stamp(canvas, shrunk(coverage, scale, 1 - scale), x + 4 * (x == 0), 0, 1)
            x += round(eight.shape[1] * scale) + texels(gap) + 4 * (x == 0)
            stamp(every, _dots(8, radius, (low,)), x - texels(gap / 2) - 4, 0, 1)
    slant = rng.choice((0, rng.uniform(0.04, 0.2), rng.uniform(0.04, 0.2)))
    leaning = np.array([[1, -slant, slant * CAP], [0.0, 1, 0]])
    return Row(value.replace(" ", ""), *(cv2.warpAffine(canvas, leaning, (x + 2, 2 * CAP)) for canvas in (lit, every)))


@cache
def _bitmap_font(name: str) -> ImageFont.FreeTypeFont:
    (path,) = (path for path in installed("xfonts-base") if path.name == f"{name}.pcf.gz")
    return ImageFont.truetype(path, BITMAP_FONTS[name], layout_engine=ImageFont.Layout.BASIC)


@cache
def _bitmap(name: str, character: str) -> Image:
    """Returns a character's dots, in rows that are twice as high as a capital and have it in their middle."""
    font = _bitmap_font(name)
    capital = font.getmask("H").getbbox()
    cap = capital[3] - capital[1]
    mask, (left, top) = font.getmask2(character, "L", anchor="ls")
    dots = np.zeros((cap + 2 * (cap // 2), round(font.getlength("H"))), np.float32)
    stamp(dots, np.array(mask, np.float32).reshape(mask.size[::-1]) / 255, left, cap + cap // 2 + top, 1)
    return dots


def _matrix_rows(rng: random.Random, count: int, lamps: bool) -> list[Row]:
    """Lamps are round and fill the panel. A liquid crystal's dots are square, and stand in cells."""
    name = rng.choice([*BITMAP_FONTS] if lamps and rng.random() < 0.7 else [*BITMAP_FONTS][:3])
    bold, packed, stretch = lamps and rng.random() < 0.3, lamps and rng.random() < 0.6, rng.uniform(0.75, 1.15)
    offsets = np.abs(np.arange(DOT, dtype=np.float32) - (DOT - 1) / 2)
    reach = np.hypot(offsets, offsets[:, None]) if lamps else np.maximum(offsets, offsets[:, None])
    dot = np.clip(rng.uniform(1.1, 3.2) + 0.5 - reach, 0, 1) if lamps else np.clip(rng.uniform(2.9, 3.5) - reach, 0, 1)
    capital = np.flatnonzero(_bitmap(name, "H").any(axis=1))
    scale, rows = CAP / DOT / len(capital), []
    for _ in range(count):
        text = rng.choice((random_text(rng), random_text(rng), phrase(rng).upper(), _value(rng).replace(" ", "")))
        text = " ".join(text[:16].encode("ascii", "ignore").decode().split())
        text = text if any(map(str.isalnum, text)) else fill(rng, "99")
        cells = [_bitmap(name, character) for character in text]
        if packed:
            cells = [np.pad(cell[:, cell.any(axis=0)], ((0, 0), (0, 1 if cell.any() else 3))) for cell in cells]
        if bold:
            cells = [np.maximum(np.pad(cell, ((0, 0), (0, 1))), np.pad(cell, ((0, 0), (1, 0)))) for cell in cells]
        lit = np.hstack(cells)
        every = np.zeros_like(lit)
        every[capital[0] - lamps : capital[-1] + 2] = 1
        every[:, cells[0].shape[1] - 1 :: cells[0].shape[1]] *= lamps
        drawn = []
        for dots in (lit, every):
            small = cv2.resize(np.kron(dots, dot), None, fx=scale * stretch, fy=scale, interpolation=cv2.INTER_AREA)
            drawn.append(np.zeros((2 * CAP, small.shape[1]), np.float32))
            stamp(drawn[-1], small, 0, CAP - len(small) // 2, 1)
        rows.append(Row(text, *drawn))
    return rows


def _panel(rng: random.Random, stock: Stock, rows: list[Row], glowing: bool) -> tuple[Image, list[Line]]:
    """Lights the rows, on a liquid crystal or as lamps that bloom."""
    top, side, pitch = (
        texels(log_uniform(rng, 0.1, 1.1)),
        texels(log_uniform(rng, 0.1, 1)),
        texels(rng.uniform(1.15, 1.8)),
    )
    unit = texels(0.9) * (rng.random() < 0.25)
    shape = 2 * top + CAP + pitch * (len(rows) - 1), 2 * side + max(row.lit.shape[1] for row in rows) + unit
    unlit = rng.choice((0, rng.uniform(0.02, 0.15), rng.uniform(0.05, 0.3), rng.uniform(0.2, 0.5)))
    dark, coverage, lines = not glowing and rng.random() < 0.85, np.zeros(shape, np.float32), []
    for number, row in enumerate(rows):
        y = top + number * pitch
        stamp(coverage, np.maximum(row.lit, unlit * row.every), side, y - CAP // 2, 1)
        lines.append(line_of(row.text, row.lit, side, y, dark))
    if unit:
        place = Box(shape[1] - side - unit / 2 + 2, top + rng.choice((0.2, 0.8)) * CAP, unit - 4, rng.uniform(6, 10))
        lines.append(small_print(rng, stock, coverage, rng.choice(UNITS), place, 1))
    for y in (top / 2, shape[0] - top / 2) if top > CAP / 2 else ():
        if rng.random() < 0.5:
            place = Box(shape[1] / 2, y, shape[1], min(0.6 * top, rng.uniform(7, 12)))
            lines.append(small_print(rng, stock, coverage, phrase(rng).upper(), place, 1))
    if glowing:
        ground = rng.uniform(0, rng.choice((40, 80, 140)))
        contrast = rng.uniform(30, 255 - ground)
        halo = rng.choice((0, 0.4, 1)) * rng.uniform(0.3, 1.2) * cv2.GaussianBlur(coverage, (0, 0), rng.uniform(1, 4))
        overexposure = rng.choice((1, 1, rng.uniform(1, 2.2 - 2 * unlit)))
        rim = rng.choice((0, 0, 0, 0.6)) * cv2.GaussianBlur(cv2.dilate(coverage, None), (0, 0), 0.8)  # Red is dark.
        coverage = np.minimum(overexposure * (coverage + halo * (1 - unlit)), 1.1) + rim * (coverage - 0.7)
    else:
        ground = rng.uniform(45, 220) if dark else rng.uniform(30, 110)
        contrast = -ground * rng.uniform(0.25, 0.9) if dark else rng.uniform(50, 140)
        if rng.random() < 0.3:  # The segments cast a shadow on the reflector behind them.
            shadow = np.roll(cv2.blur(coverage, (3, 3)), (rng.randint(1, 3), rng.randint(-2, 2)), (0, 1))
            coverage = np.maximum(coverage, rng.uniform(0.15, 0.45) * shadow)
    reflection = rng.choice((0.03, 0.1, 0.3)) * (1 - unlit) * abs(contrast) * texture(rng, stock, shape)
    return ground + contrast * coverage + reflection, lines


def _drums(rng: random.Random, stock: Stock) -> tuple[Image, list[Line]]:
    """The last drum may be part of the way to its next digit, and the last few may have other colours."""
    face, text = random_face(rng, stock.held_out), "0" * rng.randint(0, 3) + fill(rng, "9" * rng.randint(3, 5))
    width, wall = face("0").shape[1] + texels(rng.uniform(0.15, 0.5)), texels(rng.uniform(0.04, 0.45))
    top, pitch, coloured = texels(rng.uniform(0.15, 0.45)), texels(rng.uniform(1.25, 1.5)), rng.choice((0, 1, 2, 3))
    ink, paper = rng.sample((rng.uniform(10, 70), rng.uniform(140, 240)), 2)
    other = rng.choice(((ink, (2 * paper + ink) / 3), ((2 * ink + paper) / 3, paper), (paper, ink)))
    panel = np.full((CAP + 2 * top, len(text) * (width + wall) + wall), rng.choice((ink, paper, 30)), np.float32)
    curve = 1 - rng.uniform(0, 0.5) * np.linspace(-1, 1, len(panel), dtype=np.float32)[:, None] ** 2
    for place, digit in enumerate(text):
        greys = other if place >= len(text) - min(coloured, len(text) // 2 - 1) else (ink, paper)
        window = panel[:, wall + place * (width + wall) :][:, :width]
        window[:] = greys[1]
        roll = texels(rng.uniform(-0.35, 0.35) if place == len(text) - 1 else rng.gauss(0, 0.05))
        for step in (-1, 0, 1):
            glyph = face(str((int(digit) + step) % 10))
            stamp(window, glyph, (width - glyph.shape[1]) // 2, top - CAP // 2 + roll + step * pitch, greys[0])
        window *= curve
    length = panel.shape[1] - 2 * wall - width + face("0").shape[1]
    return panel, [Line(text, Box((panel.shape[1] - 1) / 2, (len(panel) - 1) / 2, length, CAP), ink < paper)]


def cased(rng: random.Random, stock: Stock, panel: Image, lines: list[Line]) -> Sign:
    """Puts a display's panel in a bezel and a casing."""
    bezel = [texels(rng.uniform(0, 0.4))] * 4
    panel, lines = framed(panel, lines, bezel, rng.choice((rng.uniform(0, 60), rng.uniform(0, 240))))
    return mounted(rng, stock, panel, lines, rng.uniform(10, 240))


def random_display(rng: random.Random, stock: Stock) -> Sign:
    kind, glowing, count = rng.random(), rng.random() < 0.5, rng.choice((1, 1, 1, 2, 2, 3, 4))
    if kind < 0.1:
        return cased(rng, stock, *_drums(rng, stock))
    face = rng.randrange(SEGMENT_FACES) + SEGMENT_FACES * stock.held_out
    rows = _matrix_rows(rng, count, glowing) if kind < 0.36 else [_segment_row(rng, face) for _ in range(count)]
    return cased(rng, stock, *_panel(rng, stock, rows, glowing))


def random_dial(rng: random.Random, stock: Stock) -> Sign:
    """Returns part of a gauge's or a clock's face: short numbers among ticks, with a needle."""
    ink, paper = random_greys(rng)
    radius, count = texels(rng.uniform(3.5, 5)), rng.randint(3, 5)
    face = np.full((radius + 3 * CAP, 2 * radius + 5 * CAP), paper, np.float32)
    hub, inward = np.array([face.shape[1] / 2, len(face) - CAP / 2]), rng.random() < 0.5
    ticks, ring = rng.choice((2, 4, 5, 10)), radius + texels(rng.uniform(1.0, 1.5))
    step, first, write = rng.choice((1, 1, 2, 5, 10, 20, 50, 0.5)), rng.randrange(8), plain_style(rng, stock.held_out)

    def point(turn: float, distance: float) -> list[int]:
        return (hub + distance * np.array([-np.cos(turn), -np.sin(turn)])).round().astype(int).tolist()

    lines, turns = [], np.linspace(0.3, np.pi - 0.3, (count - 1) * ticks + 1)
    for number, turn in enumerate(turns):
        major = number % ticks == 0
        ends = point(turn, ring - inward * major * 5), point(turn, ring + (16 if major else 10))
        cv2.line(face, *ends, ink, 2 + 2 * major)
        if major:
            text, (x, y) = f"{(first + number // ticks) * step:g}", point(turn, radius)
            row = lettering(text, write)
            left = x - row.shape[1] // 2 + round(np.cos(turn) * (row.shape[1] - CAP) / 2)
            stamp(face, row, left, y - CAP, ink)
            lines.append(line_of(text, row, left, y - CAP // 2, ink < paper))
    cv2.circle(face, point(0, 0), ring + rng.choice((10, 16, 26)), ink, rng.choice((1, 2, 8)))
    cv2.line(face, point(0, 0), point(rng.uniform(0, np.pi), ring), rng.uniform(0, 255), rng.randint(1, 4))
    return mounted(rng, stock, face, lines, paper)
