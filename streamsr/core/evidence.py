"""What a camera's process tells besides its events. Pictures are in base64, as they travel in JSON."""

from dataclasses import dataclass, field
from typing import Literal

Reason = Literal["too small", "too blurred", "too brief", "no motion to fuse"]


@dataclass(frozen=True, slots=True)
class Placement:
    """Where a sighting is."""

    zones: list[str]
    block: list[str]
    """The sightings of its block, itself among them, from the top down."""
    frame: int = 0
    pts: float = 0.0
    polygon: list[list[float]] = field(default_factory=list)
    """With `frame` and `pts`, this says when and where the sighting was found to be in these zones."""


@dataclass(frozen=True, slots=True)
class Crops:
    frame: str
    """A PNG of the best single frame's pixels."""
    sharp: str
    """A PNG of the reconstruction."""
    corners: list[list[float]]
    """Of the line, as shares of the scene's sides."""


@dataclass(frozen=True, slots=True)
class Evidence:
    """By the sightings' ids."""

    placements: dict[str, Placement] = field(default_factory=dict)
    crops: dict[str, Crops] = field(default_factory=dict)
    scene: str = ""
    """A small JPEG, if there are crops."""


@dataclass(frozen=True, slots=True)
class LineView:
    polygon: list[list[float]]
    text: str
    confidence: float
    state: Literal["read", "reading"] | Reason


@dataclass(frozen=True, slots=True)
class View:
    """For the live page."""

    jpeg: str
    width: int
    height: int
    lines: list[LineView]
