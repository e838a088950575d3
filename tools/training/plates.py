"""Random number plates on vehicles, in the layouts of many countries."""

import random
import string

import cv2
import numpy as np

from streamsr.core.geometry import Box, Image
from streamsr.simulate.sign import CAP, Line, Sign
from tools.training.backdrops import any_shape, draw_shape
from tools.training.faces import Face, random_face
from tools.training.mounting import Stock, blank, framed, line_of, mounted, shrunk, small_print, stamp, texels, texture
from tools.training.texts import fill, phrase

LONG = (
    "AA99 AAA", "AA99 AAA", "AA-999-AA", "AA*999AA", "AA~999AA", "AA~999AA", "AA*999 AA", "U*AA 9999", "AU*AA 999",
    "AUA*A 999", "AU*A 9999", "9AA*9999", "9A9*9999", "9999 AAA", "99-AAA-9", "AA-99-AA", "9-AAA-999", "AA*99999",
    "AAA*999", "AA*999999", "AAA 9XX99", "99 AA 9999", "AA 9999 AA", "AA99AA9999", "AAA9A99", "AA*999-AA", "999-A-9999",
    "a999aa|nn", "a999aa|nnn", "[AA 99999", "[A 9999 AA", "[99 AAA 99", "AA 99/AA 9999", "AA99/AAA", "AAA/9999",
)  # fmt: skip
TALL = (
    "9AAA999", "AAA 9999", "AAA-9999", "AAA*9999", "AAA*999", "999*AAA", "999 AAA", "AAA~999", "XXX*XXX", "XXXXXXX",
    "XXXXXX", "AA*99999", "A99*AAA", "999-AAA", "999999", "9AA*A99", "*XXXXX", "XXXXX*", "AAAAAAA", "9s9999", "s99999",
    "9999s", "s9XXX", "99*9999", "AAA 99A", "XXX XXXX",
)  # fmt: skip
"""The layouts of long plates, as in Europe, and of tall ones, as in America.

A is a letter, U a letter that may have an umlaut, 9 a digit, and X either. An `a` is a small letter, `n` a small raised
digit, and `s` two small letters, one above the other. A star is an emblem, a tilde is a dash between two stickers, and
a bar is a rule. A bracket gives the first group the opposite colours, and a slash starts a second row.
"""
LETTERS = string.ascii_uppercase + "BBDDGQMWZS"
"""The letters that are most often misread are drawn more often."""


def _emblem(rng: random.Random, stock: Stock) -> Image:
    """Returns two seals, a bolt, a crest or a picture, none of which is a character."""
    kind, width = rng.random(), rng.uniform(0.3, 0.65)
    canvas = np.zeros(blank(width).shape, np.uint8)
    x, size = (canvas.shape[1] - 1) / 2, canvas.shape[1] - 2
    if kind < 0.4:
        for y in rng.sample((0.73, 1.27), rng.choice((1, 2, 2, 2))):
            across = min(size, rng.uniform(0.33, 0.5) * CAP)
            draw_shape(rng, canvas, "disc", Box(x, y * CAP, across, across), rng.uniform(50, 230))
            draw_shape(rng, canvas, any_shape(rng), Box(x, y * CAP, across / 2, across / 2), rng.uniform(0, 255))
    elif kind < 0.55:
        across = rng.uniform(0.12, 0.25) * CAP
        draw_shape(rng, canvas, "disc", Box(x, rng.gauss(CAP, 1.5), across, across), rng.uniform(120, 255))
    else:
        place = Box(x, rng.gauss(CAP, 2), size, rng.uniform(0.35, 0.8) * CAP)
        draw_shape(rng, canvas, rng.choice(("bar", "disc", "blot", "blot")), place, rng.uniform(110, 255))
    return canvas / np.float32(255) * np.clip(1 + rng.uniform(0, 0.9) * texture(rng, stock, canvas.shape), 0, 1)


def _dash(rng: random.Random) -> Image:
    dash, half = blank(rng.uniform(0.15, 0.36)), rng.choice((1, 2))
    dash[CAP - half : CAP + 2] = 1
    return dash


def _row(rng: random.Random, stock: Stock, layout: str, face: Face) -> tuple[str, Image, Image, int]:
    """Returns the text, its ink, the ink of what else lies in the row, and the column at which its first group ends."""
    gap, small, raised = rng.uniform(0.05, 0.2), rng.uniform(0.68, 0.82), rng.uniform(0.55, 0.78)
    stencil, cell = rng.random() < 0.08, face("H").shape[1] * (rng.random() < 0.7)
    text, inks, arts, first_group = "", [], [], 0
    for symbol in layout:
        art = None
        match symbol:
            case " ":
                said, ink = " ", blank(rng.uniform(0.15, 0.55))
                first_group = first_group or sum(part.shape[1] for part in inks) + ink.shape[1] // 2
            case "-":
                said, ink = "-", _dash(rng)
            case "~":
                said, ink = "-", _dash(rng)
                art = np.zeros_like(ink)
                for top in rng.sample((0.5, 1.2), rng.choice((1, 2, 2))):
                    art[texels(top) : texels(top + 0.3)] = rng.uniform(0.2, 0.8)
            case "*":
                art = _emblem(rng, stock)
                said, ink = " ", np.zeros_like(art)
            case "|":
                said, ink, art = " ", blank(0.15), blank(0.15)
                art[texels(0.3) : texels(1.7), 1:3] = 1
            case "s":
                said = fill(rng, "AA")
                pair = [cv2.resize(face(letter), (face("H").shape[1] + 4, 2 * CAP)) for letter in said]
                ink = shrunk(pair[0], 0.45, 0) + shrunk(pair[1], 0.45, 0.55)
            case "a":
                ink = shrunk(face(said := fill(rng, "A")), small, 1 - small)
            case "n":
                ink = shrunk(face(said := fill(rng, "9")), raised, 0)
            case _:
                pools = {"A": LETTERS, "U": LETTERS + "ÄÖÜ" * 5, "9": string.digits, "X": LETTERS + 3 * string.digits}
                glyph = face(said := rng.choice(pools[symbol]))
                side = max(0, cell - glyph.shape[1]) // 2
                ink = cv2.copyMakeBorder(glyph, 0, 0, side, side, cv2.BORDER_CONSTANT)
                if stencil and said in "ABCDGOPQRU0689":
                    ink[:, ink.shape[1] // 2] = 0
        text += said
        inks += [ink, blank(gap)]
        arts += [np.zeros_like(ink) if art is None else art, blank(gap)]
    return text.strip(), np.hstack(inks[:-1]), np.hstack(arts[:-1]), first_group


def _band(rng: random.Random, stock: Stock, band: Image) -> list[Line]:
    """Paints the strip at a plate's end, with a ring of stars or a flag above the country's letters."""
    rows, columns = band.shape
    band[:] = grey = rng.uniform(20, 130) if rng.random() < 0.85 else float(band.mean())
    mark = grey + 120 if grey < 135 else grey - 120
    if rng.random() < 0.7:
        cv2.circle(band, (columns // 2, rows // 3), columns // 3, (grey + mark) / 2, 1)
    else:
        band[rows // 5 : rows // 5 + 7, 2:-2] = np.repeat([rng.uniform(0, 255) for _ in range(4)], 2)[:7, None]
    place = Box(columns / 2, 0.75 * rows, columns - 2, rng.uniform(0.25, 0.38) * CAP)
    return [small_print(rng, stock, band, fill(rng, rng.choice(("A", "AA"))), place, mark)]


def _caption(rng: random.Random, stock: Stock, face: Image, top: int, bottom: int, grey: float) -> list[Line]:
    """Writes the name of a state or a dealer between two rows of texels, if there is room."""
    if bottom - top < 6 or rng.random() < 0.15:
        return []
    place = Box(
        face.shape[1] / 2, (top + bottom) / 2, 0.7 * face.shape[1], min(10, rng.uniform(0.5, 0.8) * (bottom - top))
    )
    return [small_print(rng, stock, face, phrase(rng), place, grey)]


def random_plate(rng: random.Random, stock: Stock) -> Sign:
    """The plate's rows come first among the sign's lines. The others are incidental."""
    tall, infrared = rng.random() < 0.42, rng.random() < 0.1
    layout, face = rng.choice(TALL if tall else LONG), random_face(rng, stock.held_out)
    rows = [_row(rng, stock, part, face) for part in layout.lstrip("[").split("/")]
    paper = rng.uniform(170, 255) if rng.random() < 0.7 else rng.uniform(80, 170)
    ink = paper * rng.choice((rng.uniform(0.03, 0.3), rng.uniform(0.1, 0.6)))
    if rng.random() < 0.14:
        ink, paper = paper, ink

    top, bottom = (texels(rng.uniform(0.3, 0.75) if tall else rng.uniform(0.08, 0.28)) for _ in range(2))
    band = texels(rng.uniform(0.4, 0.65)) * (not tall and "[" not in layout and rng.random() < 0.7)
    far_band = band * (rng.random() < 0.2)
    side, pitch = texels(rng.choice((rng.uniform(0.08, 0.3), rng.uniform(0.1, 0.7)))), texels(rng.uniform(1.15, 1.4))
    widest = max(row[1].shape[1] for row in rows)
    shape = top + CAP + pitch * (len(rows) - 1) + bottom, band + widest + 2 * side + far_band
    scenery = rng.choice((0.03, 0.1, 0.3, 0.5) if tall else (0.02, 0.05, 0.18))
    plate = paper + scenery * abs(paper - ink) * texture(rng, stock, shape)
    if tall and rng.random() < 0.3:  # Many states print a stripe or a large emblem behind the number.
        picture = np.zeros(shape, np.uint8)
        place = Box(rng.gauss(shape[1] / 2, CAP), rng.uniform(0, shape[0]), rng.uniform(1, 6) * CAP, rng.uniform(8, 40))
        draw_shape(rng, picture, rng.choice(("bar", "blot", "disc")), place, 255)
        stamp(plate, picture * np.float32(rng.uniform(0.15, 0.5) / 255), 0, 0, ink)

    lines, relief = [], rng.choice((0, 0, rng.uniform(0.3, 0.9)))
    for number, (text, letters, art, first_group) in enumerate(rows):
        x, y = band + side + (widest - letters.shape[1]) // 2, top + number * pitch
        if relief:  # Embossed characters cast a shadow, or catch the light.
            shade = rng.choice((0, 255))
            stamp(plate, 0.6 * relief * letters, x + rng.choice((-1, 1)), y - CAP // 2 + rng.choice((-1, 1, 2)), shade)
        stamp(plate, art, x, y - CAP // 2, ink)
        worn = np.clip(1 + rng.choice((0, 0, 0.3, 0.55)) * texture(rng, stock, letters.shape), 0, 1)
        stamp(plate, letters * worn, x, y - CAP // 2, ink)
        if "[" in layout:
            plate[:, : x + first_group] = ink + paper - plate[:, : x + first_group] * rng.uniform(0.7, 1)
        lines.append(line_of(text, letters, x, y, ink < paper))

    if band:
        lines += _band(rng, stock, plate[:, :band])
    if far_band:
        plate[:, -far_band:] = plate[0, 0]
    if tall:
        lines += _caption(rng, stock, plate, 1, top - 1, ink)
        lines += _caption(rng, stock, plate, shape[0] - bottom + 1, shape[0] - 1, ink)
        for x in rng.sample((3, shape[1] - 16), rng.randint(0, 2)):
            plate[2 : top - 2, x : x + 13] = rng.uniform(30, 230)
    if rng.random() < 0.5:
        y, grey = rng.choice((top // 2, top // 2, rng.randrange(shape[0]))), rng.uniform(0, 200)
        for x in (rng.uniform(0.03, 0.3), rng.uniform(0.7, 0.97)):
            cv2.circle(plate, (round(x * shape[1]), y), rng.choice((1, 2, 2)), grey, -1)
    if rng.random() < 0.55:
        plate, lines = framed(plate, lines, [rng.choice((1, 2))] * 4, ink)
        plate, lines = framed(plate, lines, [rng.choice((0, 1, 2))] * 4, paper)
    if rng.random() < 0.7:
        holder = rng.uniform(5, 60) if rng.random() < 0.8 else rng.uniform(100, 250)
        rim, below = texels(rng.uniform(0.05, 0.3)), texels(rng.uniform(0.08, 0.5))
        plate, lines = framed(plate, lines, (rim, below, rim, rim), holder)
        lines += _caption(rng, stock, plate, len(plate) - below, len(plate), (holder + 160) % 300 * 0.85)
    if infrared:  # The plate reflects the lamp, and its glow eats into the characters.
        plate += rng.uniform(0.1, 0.6) * cv2.GaussianBlur(plate, (0, 0), rng.uniform(1, 3))
    body = rng.uniform(0, 30) if infrared else rng.choice((rng.uniform(10, 70), rng.uniform(10, 245)))
    return mounted(rng, stock, np.minimum(plate, 255), lines, body)
