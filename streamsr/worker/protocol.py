"""What the daemon and a camera's process say to each other, a line of JSON at a time.

The daemon writes one `Job` to the process's standard input, and closes it to say stop. So no URL is in the process's
arguments, and a daemon that dies has said stop too. Any byte between asks for a view. The process
writes `Report`s to its standard output.
"""

import json
from dataclasses import asdict, dataclass, field
from typing import Annotated

from pydantic import Field, TypeAdapter

from streamsr.config.methods import Methods
from streamsr.core.evidence import Evidence, View
from streamsr.core.stats import Stats
from streamsr.events import CameraOffline, CameraOnline, TextEvent

# The reasons for a `camera.offline` that are no fault.
END_OF_FILE = "end of file"
STOPPED = "streamsr stopped"
RECONFIGURED = "the config changed"
NO_FAULT = END_OF_FILE, STOPPED, RECONFIGURED

CameraEvent = Annotated[TextEvent | CameraOnline | CameraOffline, Field(discriminator="type")]


@dataclass(frozen=True, slots=True)
class Job:
    url: str = field(repr=False)
    ca_file: str | None
    camera_clock: bool
    patterns: list[str]
    min_confidence: float
    second_reader: str | None
    methods: Methods
    zones: dict[str, list[list[float]]] = field(default_factory=dict)
    masks: list[list[list[float]]] = field(default_factory=list)
    hwaccel: str | None = None


@dataclass(frozen=True, slots=True)
class Report:
    """Sent when there are events, and twice a second besides, as a sign of life."""

    events: list[CameraEvent]
    stats: Stats | None
    """Since the process started. A report that comes between two of those may lack them."""
    warnings: list[str] = field(default_factory=list)
    blind: bool = False
    evidence: Evidence | None = None
    view: View | None = None


_REPORT = TypeAdapter(Report)


def to_line(item: Job | Report) -> bytes:
    return json.dumps(asdict(item)).encode() + b"\n"


def read_job(line: bytes) -> Job:
    job = json.loads(line)
    return Job(**job | {"methods": Methods(**job["methods"])})


def read_report(line: bytes) -> Report:
    return _REPORT.validate_json(line)
