"""The shapes of the API's answers, for its description. The tests hold the real answers to them."""

from typing import Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict

from streamsr.config.camera import ValueConfig
from streamsr.core.view import LineView, Trial
from streamsr.journal.history import Match


class _Answer(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True, defer_build=True)


class _Item(_Answer):
    seq: int
    time: str
    camera: str
    match: Match = "exact"
    """How it matches, if a text was given."""
    file: str = ""
    """The recording that it was read from. Its `time` is then only when it was stored."""
    recorded: str | None = None
    """When that was filmed, if it is known."""


class _Reading(_Item):
    id: str
    text: str
    confidence: float
    first_seen: float = 0
    last_seen: float = 0
    original: str = ""
    """What was read, if `text` is a person's correction."""
    alerts: list[str]
    """The rules that it matched."""
    pictures: list[Literal["scene", "frame", "reconstruction", "proof"]]
    """Those that are still kept."""


class Sighting(_Reading):
    """A sighting is one line of text, as it was last read. Its `time` and `seq` are those of its first event."""

    ended: str | None
    block: str
    polygon: list[list[float]]
    height_px: float
    frames: int


class Passage(_Reading):
    """A passage is a thing that moved through the picture, carrying text."""

    plate: str | None
    lines: list[dict[str, str]]
    zones: list[str]


class Alert(_Item):
    """An alert is a rule's match. It also has the fields of what it is about."""

    rule: str
    key: str
    id: str = ""
    text: str = ""
    state: str = ""
    pictures: list[str] = []


class Value(_Item):
    """This is a change of a named value."""

    name: str
    value: float | None
    text: str
    unit: str | None
    confidence: float


Listed = TypeVar("Listed")


class _Page(_Answer, Generic[Listed]):
    items: list[Listed]
    next: str | None
    """Give this as `cursor`, with the same filters, for the items that follow."""


class Sightings(_Page[Sighting]):
    """This is a page of sightings."""


class Passages(_Page[Passage]):
    """This is a page of passages."""


class Alerts(_Page[Alert]):
    """This is a page of alerts."""


class Values(_Page[Value]):
    """This is a page of values."""


class Limit(_Answer):
    """A limit is a rule's bounds on a value."""

    rule: str
    above: float | None
    below: float | None


class Series(_Answer):
    """A series is a value's course. Its times are in seconds since 1970."""

    since_s: float
    until_s: float
    unit: str | None
    points: list[tuple[float, float | None, float | None, float | None]]
    """Each stands for a stretch of time, and has its last reading's time and value, and its least and most values."""
    limits: list[Limit]


class Names(_Answer):
    """These are the names in the config or the journal. Each value has its camera and its name."""

    cameras: list[str]
    rules: list[str]
    zones: list[str]
    values: list[tuple[str, str]]


class Camera(_Answer):
    """This is a camera's state, its totals, and the latest event of each of its values."""

    name: str
    state: Literal["starting", "online", "offline", "blind"]
    reason: str
    frames: int
    dropped: int
    values: list[dict[str, object]]


class State(_Answer):
    """This is the daemon's state."""

    seq: int | None
    """That of the last event."""
    problems: list[str]
    cameras: list[Camera]


class Setup(_Answer):
    """A setup is a camera's zones, masks and values, as the config has them."""

    zones: dict[str, list[list[float]]]
    masks: dict[str, list[list[float]]]
    values: dict[str, ValueConfig]
    text: bool
    """Whether text other than the values is read."""


class View(_Answer):
    """A view is a camera's latest picture, as a JPEG in base64. Places are in the pixels of the camera's frames."""

    jpeg: str
    width: int
    height: int
    lines: list[LineView]
    faults: list[str]
    trial: Trial | None
    setup: Setup


class Views(_Answer):
    """These are in the order asked for. A camera that gives no picture has null."""

    views: list[View | None]


class Saved(_Answer):
    """This says what became of a setup."""

    saved: bool
    """Whether it is in the config file."""
    message: str
    config: str | None
    """If it is not, this is a whole config that has it."""
