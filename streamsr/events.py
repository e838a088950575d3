"""The events that streamsr publishes."""

from dataclasses import dataclass
from typing import Literal

TextEventType = Literal["text.new", "text.update", "text.end"]


@dataclass(frozen=True, slots=True)
class TextEvent:
    """What the pipeline says about one sighting. Its caller adds the camera, time and `seq`."""

    type: TextEventType
    id: str
    block: str
    frame: int
    pts: float
    text: str
    confidence: float
    polygon: list[list[float]]
    height_px: float
    frames: int
