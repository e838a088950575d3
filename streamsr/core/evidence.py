"""What a camera's process tells besides its events. Pictures are in base64, as they travel in JSON."""

from dataclasses import dataclass, field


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
    scene: str = ""
    """A passage's pictures are from its best moment, so they bring their own scene."""


@dataclass(frozen=True, slots=True)
class Evidence:
    """By the ids of the sightings and passages."""

    placements: dict[str, Placement] = field(default_factory=dict)
    crops: dict[str, Crops] = field(default_factory=dict)
    scene: str = ""
    """A small JPEG, if there are crops."""
