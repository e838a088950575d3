"""Draws lines of text as a sign."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import cv2
import numpy as np
import PIL.Image
from PIL import ImageDraw, ImageFont

from streamsr.core.geometry import Box, Image
from streamsr.simulate.segments import segment_glyph

CAP = 24
"""The height of a sign's capitals, in its own texels."""
CAP_EMS = 0.714
"""The height of capitals as a share of the type's size, in Noto Sans. It sizes the scripts that have none."""
SEGMENTS = "seven segments"


@dataclass(frozen=True, slots=True)
class Style:
    """A style is how a sign looks. Lengths are in capital heights, and greys from 0 to 255."""

    font: str | None = None
    """A font file, or SEGMENTS. None is the face built into Pillow, so that no font need be installed."""
    ink: float = 30.0
    paper: float = 220.0
    opacity: float = 1.0
    """The opacity of the paper. At 0 the letters lie straight on what is behind them."""
    margin: tuple[float, float] = (0.8, 0.6)
    pitch: float = 1.7
    align: float = 0.5
    """0 is flush left and 1 flush right."""
    spacing: float = 0.0
    stretch: float = 1.0
    weight: float = 0.0
    """It thickens the strokes, or thins them if negative."""
    trim: Literal["none", "border", "rule", "outline", "dots", "round"] = "none"
    shaped: bool = False
    """Lay each line out whole, as scripts whose letters join or change places need. Pillow needs FriBiDi for it."""


@dataclass(frozen=True, slots=True)
class Line:
    """A line is the truth about one line of text: what it says, and where it is."""

    text: str
    box: Box
    dark: bool
    """Whether the ink is darker than the paper."""
    incidental: bool = False
    """Whether it is small print or the like, which it is no mistake either to read or to miss."""
    sag: float = 0.0
    """How far its ends curve below its middle, in heights."""


@dataclass(frozen=True, slots=True)
class Sign:
    """A sign is a flat picture with its lines of text, whose boxes are in its own texels."""

    texels: Image
    """The shape is [height, width, 2], and the channels are grey times opacity, and opacity."""
    lines: tuple[Line, ...]


@lru_cache(maxsize=2048)
def _font(path: str | None, shaped: bool) -> ImageFont.FreeTypeFont:
    """Returns the font at the size that makes its capitals CAP high."""
    engine = ImageFont.Layout.RAQM if shaped else ImageFont.Layout.BASIC
    font = ImageFont.truetype(path, 200, layout_engine=engine) if path else ImageFont.load_default(200)
    assert isinstance(font, ImageFont.FreeTypeFont)
    if shaped:  # Such a font may have no capitals to measure.
        return font.font_variant(size=CAP / CAP_EMS)
    _, top, _, bottom = font.getbbox("HE", anchor="ls")
    return font.font_variant(size=200 * CAP / (bottom - top))


@lru_cache(maxsize=300_000)
def _glyph(path: str | None, character: str, shaped: bool) -> tuple[np.ndarray, float]:
    """Returns a character's coverage, with its origin CAP from the left and 1.5 CAP from the top, and its advance."""
    if path == SEGMENTS:
        return segment_glyph(character, CAP)
    font = _font(path, shaped)
    advance = font.getlength(character)
    canvas = PIL.Image.new("L", (int(advance) + 2 * CAP, 2 * CAP))
    ImageDraw.Draw(canvas).text((CAP, CAP * 3 // 2), character, fill=255, font=font, anchor="ls")
    return np.asarray(canvas), advance


def lettering(text: str, style: Style) -> Image:
    """Returns one line's coverage, 2 CAP high with the capitals in the middle, cut to its ink at both ends."""
    glyphs = [_glyph(style.font, piece, style.shaped) for piece in ([text] if style.shaped else text)]
    starts = np.cumsum([0.0] + [max(0.0, advance + style.spacing * CAP) for _, advance in glyphs]).round().astype(int)
    row = np.zeros((2 * CAP, starts[-1] + 5 * CAP), np.uint8)
    for (coverage, _), start in zip(glyphs, starts, strict=False):
        place = row[:, start : start + coverage.shape[1]]
        np.maximum(place, coverage, out=place)
    ink = np.divide(cv2.resize(row, None, fx=style.stretch, fy=1), 255, dtype=np.float32)
    if style.weight:
        other = (cv2.dilate if style.weight > 0 else cv2.erode)(ink, np.ones((3, 3), np.uint8))
        ink += min(1.0, abs(style.weight) * CAP) * (other - ink)
    inked = np.flatnonzero(ink.max(axis=0) > 0.25 * ink.max())
    if not inked.size:
        raise ValueError(f"{text!r} leaves no ink")
    return np.asarray(ink[:, inked[0] : inked[-1] + 1])


def draw_sign(texts: Sequence[str], style: Style) -> Sign:
    rows = [lettering(text, style) for text in texts]
    widest, pitch = max(row.shape[1] for row in rows), round(style.pitch * CAP)
    side, top = (round(margin * CAP) for margin in style.margin)
    pad = CAP // 2  # Accents and descenders may overhang the paper.
    ink = np.zeros((pitch * (len(rows) - 1) + CAP + 2 * (top + pad), widest + 2 * (side + pad)), np.float32)
    lines = []
    for number, (text, row) in enumerate(zip(texts, rows, strict=True)):
        x, y = pad + side + round(style.align * (widest - row.shape[1])), top + number * pitch
        place = ink[y : y + 2 * CAP, x : x + row.shape[1]]
        np.maximum(place, row, out=place)
        box = Box(x + (row.shape[1] - 1) / 2, y + CAP - 0.5, row.shape[1], CAP)
        lines.append(Line(text, box, style.ink < style.paper))

    paper = np.zeros_like(ink)
    paper[pad:-pad, pad:-pad] = style.opacity
    match style.trim:
        case "border":
            cv2.rectangle(ink, (pad + 1, pad + 1), (ink.shape[1] - pad - 2, ink.shape[0] - pad - 2), 1.0, 2)
        case "rule":
            ink[-pad - 2 : -pad, pad:-pad] = 1
        case "outline":
            np.maximum(paper, cv2.dilate(ink, np.ones((5, 5), np.uint8)), out=paper)
        case "round":
            paper[:] = 0
            centre = ink.shape[1] // 2, ink.shape[0] // 2
            cv2.ellipse(paper, centre, centre, 0, 0, 360, style.opacity, -1)
        case "dots":
            ink[::3] *= 0.2
            ink[:, ::3] *= 0.2
    paper *= 1 - ink
    return Sign(np.dstack([style.ink * ink + style.paper * paper, ink + paper]), tuple(lines))
