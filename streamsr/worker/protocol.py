"""What a worker and its parent, which is the daemon or `streamsr read`, send to each other.

The parent writes pickled commands to one pipe, and closes it to stop the worker. So no URL is in the worker's
arguments, and a parent that dies stops it too. A command is a `Job`, or VIEW_REQUEST.

The worker writes a `Report` on each line of another pipe. Those are validated JSON, because a worker decodes
untrusted video.
"""

import json
from dataclasses import asdict, dataclass, field
from typing import Annotated

from pydantic import Field, TypeAdapter

from streamsr.core.evidence import Evidence, View
from streamsr.core.stats import Stats
from streamsr.events import CameraOffline, CameraOnline, Passage, TextEvent, Value

VIEW_REQUEST = "view"

# These are the reasons for a `camera.offline` that is not a fault.
END_OF_FILE = "end of file"
STOPPED = "streamsr stopped"
RECONFIGURED = "the config changed"
NO_FAULT = END_OF_FILE, STOPPED, RECONFIGURED

CameraEvent = Annotated[TextEvent | Passage | Value | CameraOnline | CameraOffline, Field(discriminator="type")]


@dataclass(frozen=True, slots=True)
class Progress:
    """This says how far a file has been read."""

    label: str
    reached_s: float
    duration_s: float | None


@dataclass(frozen=True, slots=True)
class Outcome:
    """This says how the reading of a file ended."""

    error: str | None = None
    """Why it could not be read to its end."""
    fatal: bool = False
    """Whether the error lies in the settings, so that every other file would fail too."""
    damage: str | None = None
    """What was wrong with a file that was read to its end."""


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
    progress: Progress | None = None
    outcome: Outcome | None = None
    """Only the last report of a job that is not in real time has this."""


_REPORT = TypeAdapter(Report)


def to_line(report: Report) -> bytes:
    return json.dumps(asdict(report)).encode() + b"\n"


def read_report(line: bytes) -> Report:
    return _REPORT.validate_json(line)
