"""Sets a pair of small letters that stand one above the other, as on many American plates, in line with the rest."""

import re

import cv2
import numpy as np

from streamsr.core.frame import Frame
from streamsr.core.geometry import Box, Image
from streamsr.recognize.crop import Framing, Laid
from streamsr.recognize.framings import TALLER
from streamsr.recognize.lattice import Lattice
from streamsr.reconstruct.result import Reconstruction

CAP_PX, ROWS, END_PX = 24, 36, 24
"""The line is cut out with capitals of this height, in so many rows, and so far beyond each end."""
HALF_CAPS, PAIR_CAPS = (0.28, 0.6), 0.9
"""Each of the pair is between these heights. Together they are at least so high, which a colon is not."""
_TOP = (ROWS - CAP_PX) // 2
_CODE = re.compile(r"(?:\D*\d){3}")
_PAIR = re.compile("[A-HJ-NPR-Z]{2}")
"""Seals and bolts are stacked too, and look like rings and bars."""

Span = tuple[int, int]


def _runs(ink: np.ndarray) -> list[Span]:
    """Returns the runs of rows that have ink."""
    edges = np.flatnonzero(np.diff(ink.any(axis=1), prepend=False, append=False)).reshape(-1, 2)
    return [(first, last) for first, last in edges.tolist()]


def _find_pair(ink: np.ndarray) -> tuple[Span, list[Span]] | None:
    """Returns the columns of the one glyph that is in two halves, and the rows of each. Segments have many such."""
    glyphs = {
        (left, right): [run for run in _runs(ink[:, left:right]) if run[1] > _TOP and run[0] < ROWS - _TOP]
        for left, right in _runs(ink[_TOP:-_TOP].T)
    }
    heights = {columns: parts[-1][1] - parts[0][0] for columns, parts in glyphs.items()}
    cap_px = max(float(np.median([*heights.values()] or [0])), CAP_PX / TALLER / TALLER)
    least, most = (caps * cap_px for caps in HALF_CAPS)
    pairs = [
        (columns, parts)
        for columns, parts in glyphs.items()
        if len(parts) == 2
        and heights[columns] >= PAIR_CAPS * cap_px
        and all(least <= end - top <= most for top, end in parts)
    ]
    return pairs[0] if len(pairs) == 1 else None


def unstacked(frame: Frame, box: Box, dark: bool, text: str) -> Laid | None:
    """Returns a code's picture with its pair enlarged and side by side, if it has one. `text` is how it reads now."""
    if not _CODE.match(text):
        return None
    size = round(CAP_PX * box.length / box.height) + 2 * END_PX, ROWS
    greys = cv2.cvtColor(frame.warped(box.crop_to_picture(CAP_PX, size), size), cv2.COLOR_BGR2GRAY).astype(np.float32)
    ink, ground = np.percentile(greys[_TOP:-_TOP, END_PX:-END_PX], (5, 85) if dark else (95, 15)).tolist()
    inked = np.abs(greys - ground) > abs(ink - ground) / 2
    inked[:, : END_PX // 3] = inked[:, -END_PX // 3 :] = False
    if not (pair := _find_pair(inked)):
        return None
    (left, right), halves = pair

    def enlarged(top: int, end: int) -> Image:
        zoom = (CAP_PX - 1) / (end - top)
        small = greys[max(top - 1, 0) : end + 1, left - 1 : right + 1]
        half = cv2.resize(small, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)[:ROWS]
        spare = ROWS - len(half)
        return np.pad(half, ((spare // 2, spare - spare // 2), (1, 1)), constant_values=ground)

    row = np.hstack([greys[:, : left - 1], *(enlarged(*rows) for rows in halves), greys[:, right + 1 :]])
    first, last = min(END_PX, left), row.shape[1] - min(END_PX, size[0] - right)
    return Reconstruction.alone(row), Framing(Box((first + last - 1) / 2, (ROWS - 1) / 2, last - first, CAP_PX), dark)


def shows_pair(laid: Lattice, plain: Lattice) -> bool:
    """Whether the line, set in one row, reads as it did before but for two more letters.

    They take the place of no digit but a bar, since a digit made of segments is in two halves too.
    """
    text, before = (re.sub(r"\W", "", lattice.text.upper()) for lattice in (laid, plain))
    places = (place for place in range(len(text)) if _PAIR.match(text, place))
    return any(re.fullmatch(f"{text[:place]}[^02-9]{{0,2}}{text[place + 2 :]}", before) for place in places)
