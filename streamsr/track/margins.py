"""Measures the bare ground beyond a line's ends, which shows whether something is covering or extending it."""

import cv2
import numpy as np

from streamsr.core.geometry import Box, Image

MAX_CLEARANCE_CAPS = 1.2
SHIFTED_CAPS = 0.3
"""An end has moved if the bare ground beyond it has changed by this much."""
BARE_SHARE = 0.15
"""Ground is bare where it differs from the line's own ground by less than this share of the line's contrast."""


def ink_and_ground(image: Image, line: Box, dark: bool) -> tuple[float, float]:
    """The two greys of a line that lies about level on its grid."""
    half_rows, half_columns = max(1, round(0.65 * line.height)), max(1, round(line.length / 2))
    patch = cv2.getRectSubPix(image, (2 * half_columns, 2 * half_rows), (line.x, line.y))
    greys = np.sort(patch, axis=None)[:: 1 if dark else -1]
    return float(greys[3 * len(greys) // 100]), float(greys[3 * len(greys) // 4])


def _clearances(image: Image, line: Box, dark: bool) -> tuple[float, float]:
    """How far bare ground reaches before the line's start and after its end, in heights."""
    ink, ground = ink_and_ground(image, line, dark)
    reach, found = round(MAX_CLEARANCE_CAPS * line.height), []
    for side in (-1, 1):
        centre = line.x + side * (line.length / 2 + reach / 2 + 2), line.y
        margin = cv2.getRectSubPix(image, (reach, max(1, round(line.height))), centre)[:, ::side]
        covered = np.abs(margin - ground).mean(axis=0) > BARE_SHARE * abs(ink - ground)
        found.append((int(covered.argmax()) if covered.any() else reach) / line.height)
    return found[0], found[1]


def have_ends_moved(before: Image, now: Image, line: Box, dark: bool, still: bool) -> bool:
    """Whether something has come nearer to an end of the line, or covered or uncovered a part of it there.

    The edge of a `still` sign keeps its distance, whatever moves behind it. That of a moving one blurs and turns.
    """
    if (
        still
        and np.abs(np.subtract(_clearances(before, line, dark), _clearances(now, line, dark))).max() > SHIFTED_CAPS
    ):
        return True
    ink, ground = ink_and_ground(before, line, dark)
    rows, columns = max(1, round(line.height)), max(1, round(line.length))
    change = np.abs(cv2.getRectSubPix(now - before, (columns, rows), (line.x, line.y))).mean(axis=0, keepdims=True)
    change = cv2.blur(change, (rows // 2 + 1, 1))[0]
    return bool(max(change[:rows].max(), change[-rows:].max()) > 2 * np.median(change) + BARE_SHARE * abs(ink - ground))
