"""Finds where a row of digits may lie in a box that was drawn loosely around it."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from streamsr.core.geometry import Box, Image, Pixels, resizing, to_pixels
from streamsr.detect.net import DetectorNet
from streamsr.recognize.crop import estimate_slant

DETECTED_ROWS = (16, 26, 42)
"""The box is shrunk to each of these heights for the detector."""
LEAST_SHARE, LEAST_CONTRAST = 0.15, 4.0
"""The digits fill at least this share of the box's height, and stand out by so many grey levels."""
STROKE_SHARE = 0.3
"""No stroke is wider than this share of the box's height."""
EDGE_SHARE = 1.1
"""A level line that is longer than this share of the box's height is the display's edge."""
MAX_TILT = MAX_SLANT = 0.35
INK_FROM, STROKE_FROM = 0.4, 0.7
"""A pixel is ink from the first share of the ink's contrast. A stroke reaches the second, and a shadow does not."""
MAX_GAP_CAPS = 0.4
"""A wider gap between digits is closed."""
DRUM_GAP_CAPS = 0.16
"""The digits on a drum are at least this far apart. The joints between segments are narrower."""
POINT_CAPS, POINT_PEAK = 0.2, 1.1
"""Within this distance on each side of a point, the ink is fainter by this factor."""


class Row(NamedTuple):
    """A row is one hypothesis of where the digits are."""

    box: Box
    dark: bool


def principal_greys(bgr: Pixels) -> Image:
    """Returns the mix of the colours that varies most, in which red or blue digits are as plain as white ones."""
    colours = bgr.astype(np.float32)
    mix = np.abs(np.linalg.eigh(np.cov(colours[::2, ::2].reshape(-1, 3).T) + 1e-3)[1][:, -1])
    return np.asarray(cv2.transform(colours, (mix / mix.sum())[None]), np.float32)


def digits_slant(image: Image, box: Box) -> float:
    """A display leans only a little. Anything more is the diagonal of a 2 or a 7."""
    slant = estimate_slant(image, box)
    return slant if abs(slant) <= MAX_SLANT else 0.0


def ink_of(greys: Image, dark: bool) -> Image:
    """Returns how far each pixel stands out from its ground. Shadows, glare and the display's frame are left out."""
    side = 2 * round(STROKE_SHARE * len(greys) / 2) + 1
    smooth = cv2.GaussianBlur(greys, (0, 0), max(0.5, len(greys) / 80))
    operation = cv2.MORPH_BLACKHAT if dark else cv2.MORPH_TOPHAT
    ink = cv2.morphologyEx(smooth, operation, np.ones((side, side), np.uint8), borderType=cv2.BORDER_REPLICATE)
    for shape in ((1, round(EDGE_SHARE * len(greys))), (round(0.9 * len(greys)), 1)):
        thick = cv2.dilate(ink, np.ones((3, 3), np.uint8))  # An edge is seldom quite level.
        edges = cv2.morphologyEx(
            thick, cv2.MORPH_OPEN, np.ones(shape, np.uint8), borderType=cv2.BORDER_CONSTANT, borderValue=(0,)
        )
        ink = np.maximum(ink - edges, 0)
    return np.asarray(np.maximum(ink - np.median(ink), 0), np.float32)


def detected_rows(greys: Image, net: DetectorNet) -> Iterator[Row]:
    """Yields the detector's tallest line at each scale, joined to the rest of its row, in both polarities."""
    rows, columns = greys.shape
    stretched = cv2.normalize(greys, np.empty_like(greys), 30, 225, cv2.NORM_MINMAX)
    for height in DETECTED_ROWS:
        width = max(1, round(columns * height / rows))
        small = np.asarray(cv2.resize(stretched, (width, height), interpolation=cv2.INTER_AREA), np.float32)
        found = [one.mapped(resizing(columns / width, rows / height)) for one in net.find(small)]
        if found := [one for one in found if _is_across_the_middle(one.box, rows)]:
            best = max(found, key=lambda one: one.box.height * one.score - abs(one.box.y - rows / 2))
            box = best.box
            for other in (one.box for one in found if one.dark == best.dark):
                box = box.joined(other) if box.lengthened(9, 9).cover(other) > 0.5 else box
            yield from (Row(box, dark) for dark in (best.dark, not best.dark))


def _is_across_the_middle(box: Box, rows: int) -> bool:
    return (
        box.height >= LEAST_SHARE * rows
        and abs(box.y - rows / 2) < box.height / 2 + rows / 8
        and abs(box.angle) < MAX_TILT
    )


def inked_row(ink: Image, dark: bool) -> Row | None:
    """Returns the band of strokes that lies across the box's middle, without what runs out of the box."""
    rows, columns = ink.shape
    middle = ink[rows // 4 : -(rows // 4) or None, columns // 16 : -(columns // 16) or None]
    if (contrast := float(np.percentile(middle, 99))) < LEAST_CONTRAST:
        return None
    inked = _without_edges(ink > INK_FROM * contrast)
    # Segments and dots are joined into digits.
    whole = cv2.morphologyEx(inked.view(np.uint8), cv2.MORPH_CLOSE, np.ones((rows // 16 * 2 + 1, 3), np.uint8))
    parts = cv2.connectedComponentsWithStats(whole)[2][1:]
    parts = parts[np.abs(parts[:, 1] + parts[:, 3] / 2 - rows / 2) < parts[:, 3] / 2 + rows / 8]
    if not len(parts) or parts[:, 3].max() < LEAST_SHARE * rows:
        return None
    left, top, width, height, _ = parts[parts[:, 3] >= 0.7 * parts[:, 3].max()].T.astype(float)
    xs, ys, first, last = left + (width - 1) / 2, top + (height - 1) / 2, left.min(), (left + width).max()
    slope = np.polyfit(xs, ys, 1)[0] if np.ptp(xs) > 1.5 * height.max() else 0.0
    x = (first + last - 1) / 2
    y = float(np.median(ys + slope * (x - xs)))
    return Row(Box(x, y, last - first, float(np.percentile(height, 75)), float(np.arctan(slope))), dark)


def _without_edges(inked: np.ndarray) -> np.ndarray:
    """Takes out a display's frame and the lettering beside it, which touch the box's edge or run along it."""
    rows, columns = inked.shape
    _, labels, parts, _ = cv2.connectedComponentsWithStats(inked.view(np.uint8))
    left, top, width, height, _ = parts.T
    touches = (top == 0) | (top + height == rows) | (left == 0) | (left + width == columns)
    is_frame = (width > 0.7 * columns) & (width > 1.5 * rows)
    return np.asarray(inked & ~(touches | is_frame)[labels])


def joined(rows: list[Row]) -> Iterator[Row]:
    """Yields each row lengthened to the others in its band, since a part of a number reads as well as the whole."""
    for box, dark in rows:
        for other in rows:
            if other.dark == dark and box.overlap(other.box) > 0.5 and 0.7 < other.box.height / box.height < 1.4:
                box = box.joined(other.box)
        yield Row(box, dark)


def widened(row: Row, ink: Image) -> tuple[Row, float]:
    """Returns the row with all the ink in its band, such as a minus that stands apart, and the ink's contrast."""
    box = row.box
    ys, xs = np.indices(ink.shape)
    cos, sin = np.cos(box.angle), np.sin(box.angle)
    along, across = (xs - box.x) * cos + (ys - box.y) * sin, (ys - box.y) * cos - (xs - box.x) * sin
    band = np.abs(across) <= 0.55 * box.height
    contrast = float(np.percentile(np.append(ink[band & (np.abs(along) <= box.length / 2)], 0), 95))
    inked = _without_edges(ink > INK_FROM * contrast)
    count, labels = cv2.connectedComponents(inked.view(np.uint8))
    inside, outside = (np.bincount(labels[inked & part], minlength=count) for part in (band, ~band))
    kept = (inside > 4 * outside) & (inside > 0.01 * box.height**2)
    if not len(places := along[kept[np.asarray(labels, np.intp)]]):
        return row, contrast
    start, end = (max(0.0, (reach - box.length / 2) / box.height) for reach in (-places.min(), places.max()))
    return Row(box.lengthened(start, end), row.dark), contrast


def _with_plain_point(strip: np.ndarray, cap_px: int) -> np.ndarray:
    """A display's point takes no room, and readers overlook it. So it is given room, in a strip that is upright.

    It is a peak of ink on the baseline, between digits, with nothing above it.
    """
    low = cv2.blur(strip, (1, cap_px // 8))[round(1.33 * cap_px) : round(1.55 * cap_px)].max(axis=0)
    above, reach = strip[cap_px // 2 : round(1.15 * cap_px)].max(axis=0), round(POINT_CAPS * cap_px)
    inked = np.flatnonzero(above > INK_FROM)
    points = [
        x
        for x in (range(max(inked[0], reach), min(inked[-1], len(low) - reach)) if len(inked) else ())
        if low[x - 1] <= low[x] > low[x + 1] and low[x] > INK_FROM > above[x]
        if low[x] > POINT_PEAK * max(low[x - reach : x].min(), low[x + 1 : x + reach + 1].min())
    ]
    if len(points) != 1:
        return strip
    room = np.zeros((len(strip), cap_px // 2), np.float32)
    cv2.circle(room, (cap_px // 4, round(1.42 * cap_px)), cap_px // 10, (1.0,), -1)
    return np.hstack([strip[:, : points[0] - cap_px // 16], room, strip[:, points[0] + cap_px // 16 + 1 :]])


def cleaned(ink: Image, row: Row, contrast: float, cap_px: int) -> tuple[Pixels, Box]:
    """Returns the row's ink alone, upright, dark on white and with its wide gaps closed, and the digits' box."""
    size = round(cap_px * (row.box.length / row.box.height + 0.3)), 2 * cap_px
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    smooth = cv2.GaussianBlur(ink, (0, 0), row.box.height / 30)
    strip: Image = np.asarray(
        cv2.warpAffine(smooth, row.box.crop_to_picture(cap_px, size)[:2], size, flags=flags) / (contrast + 1e-3),
        np.float32,
    )
    _, labels = cv2.connectedComponents((strip > INK_FROM / 2).view(np.uint8))
    uprights = np.intersect1d(labels[cap_px * 5 // 16], labels[-(cap_px * 5 // 16)])  # No digit is so tall.
    strokes = np.setdiff1d(labels[strip > STROKE_FROM], uprights)
    strip[~np.isin(labels, strokes)] = 0
    strip[: cap_px * 3 // 8], strip[-(cap_px * 5 // 16) :] = 0, 0
    slant = digits_slant(strip, Box((size[0] - 1) / 2, cap_px - 0.5, size[0], cap_px))
    upright = cv2.warpAffine(
        strip, np.array([[1, slant, cap_px * (0.25 - slant)], [0, 1, 0]]), (size[0] + cap_px // 2, size[1])
    )
    strip = _with_plain_point(upright, cap_px)
    inked = (strip.max(axis=0) > INK_FROM).view(np.uint8)[None]
    near = cv2.dilate(inked, np.ones((1, round(MAX_GAP_CAPS * cap_px) | 1), np.uint8))[0] > 0
    strip = strip[:, near] if near.any() else strip
    strip = np.pad(np.clip(1.4 * strip - 0.2, 0, 1), ((0, 0), (cap_px, cap_px)))
    columns = strip.shape[1]
    return to_pixels(225 - 195 * strip), Box((columns - 1) / 2, cap_px - 0.5, columns - 2.3 * cap_px, cap_px)


def is_turning(picture: Pixels, box: Box) -> bool:
    """Whether the last digit of a cleaned row is a drum between two digits, with the space between them across it."""
    top = round(box.y - box.height / 2)
    inked = np.asarray(picture[top : top + round(box.height)] < 160)
    digits = np.split(columns := np.flatnonzero(inked.any(axis=0)), np.flatnonzero(np.diff(columns) > 1) + 1)
    empty = np.array([~inked[:, digits[-1]].any(axis=1)], np.uint8)
    return bool(cv2.erode(empty, np.ones((1, round(DRUM_GAP_CAPS * box.height)), np.uint8), borderValue=(0,)).any())
