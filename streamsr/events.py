"""The events that streamsr publishes, and their form on the wire."""

import json
import secrets
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, Literal

VERSION = 1
UNREADABLE_S = 5.0
"""A value becomes None when its display has been blank or unreadable for this long."""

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
    first_seen: float = 0.0
    last_seen: float = 0.0


@dataclass(frozen=True, slots=True)
class Passage:
    """A thing that carries text has moved through the picture.

    A worker also sends a `passage.update` when an open one changes, and a `passage.cancel` if that turns out to be no
    passage of its own. Only the rules see those.
    """

    type: Literal["passage", "passage.update", "passage.cancel"]
    id: str
    plate: str | None
    text: str
    """The plate, or else all its lines."""
    confidence: float
    lines: list[dict[str, str]]
    """Each of its sightings has its `id` and `text`."""
    zones: list[str]
    """In the order entered."""
    first_seen: float
    last_seen: float
    frame: int
    pts: float
    """With `frame`, this says when the event was made."""
    country: str | None = None
    """The country whose format the plate fits."""


@dataclass(frozen=True, slots=True)
class Value:
    """A named value has been read for the first time, or has changed."""

    name: str
    value: float | None
    """None if the display is blank or unreadable."""
    text: str
    unit: str | None
    confidence: float
    frame: int
    pts: float
    type: Literal["value"] = "value"


@dataclass(frozen=True, slots=True)
class CameraOnline:
    """A camera has given its first picture since the start, or since an outage."""

    width: int
    height: int
    type: Literal["camera.online"] = "camera.online"


@dataclass(frozen=True, slots=True)
class CameraOffline:
    """A camera gives no pictures."""

    reason: str
    type: Literal["camera.offline"] = "camera.offline"


@dataclass(frozen=True, slots=True)
class Heartbeat:
    """The daemon is alive."""

    replay: str
    """The endpoint that serves stored events."""
    cameras: dict[str, bool]
    """Whether each camera is online."""
    type: Literal["heartbeat"] = "heartbeat"


@dataclass(frozen=True, slots=True)
class Alert:
    """A rule has matched."""

    rule: str
    about: dict[str, Any]
    """The fields of a sighting, passage or value and how it matched, or a camera's state."""
    key: str = field(default_factory=lambda: secrets.token_hex(16))
    """Lets a receiver drop a repeat."""
    type: Literal["alert"] = "alert"


Event = TextEvent | Passage | Value | CameraOnline | CameraOffline | Heartbeat | Alert

Message = dict[str, Any]
"""An event inside its envelope, as a subscriber sees it."""


@lru_cache(maxsize=1)
def stamp(time: datetime) -> str:
    return time.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def envelop(event: Event, camera: str, time: datetime, seq: int | None = None) -> Message:
    if isinstance(event, Alert):
        body = {**event.about, "rule": event.rule, "key": event.key}
    else:
        body = {name: getattr(event, name) for name in event.__dataclass_fields__}
    return {"v": VERSION, "type": event.type, "seq": seq, "time": stamp(time), "camera": camera, **body}


def topic(message: Message) -> bytes:
    """`TYPE/CAMERA/`. Filters match prefixes, so the last slash keeps `gate` from matching `gate2`."""
    return f"{message['type']}/{message['camera']}/".encode()


def encode(message: Message) -> str:
    """One line of JSON, in ASCII, so that no text can carry a control code to a terminal."""
    return json.dumps(message)
