"""A seven-segment face, as meters and scales have. Its point takes no room of its own."""

import cv2
import numpy as np

from streamsr.core.geometry import Pixels

WIDTH, PITCH, STROKE, SLANT, JOINT = 0.48, 0.82, 0.11, 0.08, 0.09
"""These are in capital heights."""
FINE = 4

_ENDS = {
    "a": (0, 0, 1, 0),
    "b": (1, 0, 1, 0.5),
    "c": (1, 0.5, 1, 1),
    "d": (0, 1, 1, 1),
    "e": (0, 0.5, 0, 1),
    "f": (0, 0, 0, 0.5),
    "g": (0, 0.5, 1, 0.5),
}
_LIT = dict(
    zip(
        "0123456789- ",
        ("abcdef", "bc", "abdeg", "abcdg", "bcfg", "acdfg", "acdefg", "abc", "abcdefg", "abcdfg", "g", ""),
        strict=True,
    )
)


def segment_glyph(character: str, cap: int) -> tuple[Pixels, float]:
    """Returns the coverage, with its origin `cap` from the left and 1.5 `cap` from the top, and the advance."""
    canvas, size = np.zeros((2 * cap * FINE, 3 * cap * FINE), np.uint8), cap * FINE

    def place(x: float, y: float) -> tuple[int, int]:
        return round(size * (1 + x + SLANT * (1 - y))), round(size * (0.5 + STROKE / 2 + y * (1 - STROKE)))

    if character == ".":
        cv2.circle(canvas, place((WIDTH - PITCH) / 2, 1), round(0.6 * STROKE * size), 255, -1)
    else:
        for x0, y0, x1, y1 in (_ENDS[name] for name in _LIT[character]):
            dx, dy = JOINT * (x0 != x1), JOINT * (y0 != y1)
            cv2.line(
                canvas, place(x0 * WIDTH + dx, y0 + dy), place(x1 * WIDTH - dx, y1 - dy), 255, round(STROKE * size)
            )
    small = cv2.resize(canvas, (3 * cap, 2 * cap), interpolation=cv2.INTER_AREA)
    return np.asarray(small, np.uint8), 0.0 if character == "." else PITCH * cap
