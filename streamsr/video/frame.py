"""One observation of the scene."""

from dataclasses import dataclass

from streamsr.geometry import Pixels

EDGE_SHARE = 0.13
"""The top and bottom of the picture, where a camera prints its name and the time."""


@dataclass(frozen=True, slots=True)
class Frame:
    """A picture, or one field of an interlaced picture.

    `luma` is always the whole displayed picture, upright. A field owns only the pixels
    `luma[origin[1]::step[1], origin[0]::step[0]]`; both fields share `luma` and `index`.
    """

    luma: Pixels
    index: int
    """The picture's number in its source, from 0."""
    pts_s: float
    """Seconds since the source's first picture. It never falls."""
    step: tuple[int, int] = (1, 1)
    """(x, y): (1, 2) for a field, or (2, 1) for a field of a picture turned on its side."""
    origin: tuple[int, int] = (0, 0)
    jolted: bool = False
    """Whether the motion so far says nothing of the motion to this frame, as between photographs."""
