"""What a worker and its parent, which is the daemon or `streamsr read`, send to each other.

The parent writes pickled commands to one pipe, and closes it to stop the worker. So no URL is in the worker's
arguments, and a parent that dies stops it too. A command is a `Job`, or a `ViewRequest`.

The worker writes a `Report` on each line of another pipe. Those are validated JSON, because a worker decodes
untrusted video.
"""

import json
from dataclasses import asdict, dataclass, field
from typing import Annotated

from pydantic import Field, TypeAdapter

from streamsr.core.evidence import Evidence
from streamsr.core.stats import Stats
from streamsr.core.view import View
from streamsr.events import CameraOffline, CameraOnline, Passage, TextEvent, Value

# These are the reasons for a `camera.offline` that is not a fault.
END_OF_FILE = "end of file"
STOPPED = "streamsr stopped"
RECONFIGURED = "the config changed"
NO_FAULT = END_OF_FILE, STOPPED, RECONFIGURED

CameraEvent = Annotated[TextEvent | Passage | Value | CameraOnline | CameraOffline, Field(discriminator="type")]


@dataclass(frozen=True, slots=True)
class Opening:
    """This says what a file is, once it has given a picture."""

    label: str
    interval_s: float
    creation_time: str | None
    cuts: list[float]
    """The worker stops at the first of these times, and leaves the parts that follow to others."""


@dataclass(frozen=True, slots=True)
class Progress:
    """This names the picture of a file that was read last."""

    pts_s: float
    frame: int
    share: float
    """How far through the file it is, from 0 to 1. It is 0 if the length is unknown."""
    lead_in: bool
    """Whether the picture comes before the job's part."""


@dataclass(frozen=True, slots=True)
class Outcome:
    """This says how the reading of a file, or of a part of one, ended."""

    error: str | None = None
    """Why it could not be read to its end."""
    fatal: bool = False
    """Whether the error lies in the settings, so that every other file would fail too."""
    damage: str | None = None
    """What was wrong with what could be read."""
    no_video: bool = False
    """Whether the error is that the file is of another kind."""
    reached_end: bool = False
    """This is false after an error, at a cut, and when the worker was stopped."""


@dataclass(frozen=True, slots=True)
class Report:
    """A report carries what is new at a worker. A camera's worker also sends one twice a second, as a heartbeat."""

    events: list[CameraEvent]
    stats: Stats | None
    """The totals since the worker started, if they are included."""
    warnings: list[str] = field(default_factory=list)
    blind: str | None = None
    """Why the camera counts as blind, if it does."""
    evidence: Evidence | None = None
    view: View | None = None
    opening: Opening | None = None
    progress: Progress | None = None
    outcome: Outcome | None = None
    """Only the last report of a job that is not in real time has this."""


_REPORT = TypeAdapter(Report)


def to_line(report: Report) -> bytes:
    return json.dumps(asdict(report)).encode() + b"\n"


def read_report(line: bytes) -> Report:
    return _REPORT.validate_json(line)
