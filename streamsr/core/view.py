"""What the live page asks of a camera's worker, and what it gets."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

Reason = Literal[
    "camera clock",
    "partly hidden",
    "cut by the edge",
    "too brief",
    "no motion to fuse",
    "too small",
    "too blurred",
    "too faint",
    "unknown characters",
    "unsure",
]


class ViewRequest(NamedTuple):
    """A request asks for one view."""

    trial_box: list[float] | None = None
    """A value's box that is being drawn, as the config would give it."""


@dataclass(frozen=True, slots=True)
class LineView:
    """This is a line's place, its best reading so far, and whether that is published or else why not."""

    polygon: list[list[float]]
    text: str
    confidence: float
    state: Literal["read", "reading"] | Reason


@dataclass(frozen=True, slots=True)
class Trial:
    """A trial is the reading of a box that is being drawn."""

    box: list[float]
    text: str | None
    """It is None if the box shows no sure number."""


@dataclass(frozen=True, slots=True)
class View:
    """A view is a camera's latest picture, in base64, with its lines. The sizes are those of the camera's frames."""

    jpeg: str
    width: int
    height: int
    lines: list[LineView]
    faults: list[str] = field(default_factory=list)
    """These say what is wrong with the camera's zones and masks."""
    trial: Trial | None = None
