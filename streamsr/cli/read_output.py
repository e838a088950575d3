"""The forms in which `streamsr read` prints: a table for people, JSON, CSV and captions."""

import io
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from streamsr.cli.output import show
from streamsr.cli.table import SightingTable
from streamsr.events import Message, stamp
from streamsr.render.captions import Cue, captions
from streamsr.render.csv_table import CsvTable

Form = Literal["table", "json", "csv", "srt", "vtt"]

_CSV = {
    "sightings": ("text.end", "text confidence first_seen last_seen height_px frames id block"),
    "passages": ("passage", "plate text confidence zones first_seen last_seen id"),
    "values": ("value", "name value unit text confidence pts"),
    "alerts": ("alert", "rule text value state listed confidence pts id"),
}
"""Each kind of row has the type of event that gives one, and its columns after `recorded`, `file` and `camera`."""


@dataclass(frozen=True, slots=True)
class OpenFile:
    """This is what the outputs know of the file that is being read."""

    label: str
    path: str
    """This is absolute. Of a URL, it has only what is no secret."""
    in_folder: bool
    interval_s: float
    start: datetime | None
    """When its first picture was filmed, if that is known."""

    def recorded(self, pts_s: float) -> str | None:
        return stamp(self.start + timedelta(seconds=pts_s)) if self.start else None


class Output:
    """An output is given each file's events in turn. This one prints them as JSON."""

    def begin(self, file: OpenFile) -> None:
        self._file = file

    def add(self, message: Message) -> None:
        show(message, as_json=True)

    def end(self) -> None:
        """Ends the file."""


def output_for(form: Form, kind: str, without_bar: Callable[[], AbstractContextManager[None]]) -> Output:
    if form in ("csv", "srt", "vtt") and isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    if form == "srt" or form == "vtt":
        return _Captions(form)
    return _Csv(kind) if form == "csv" else _Tables(without_bar) if form == "table" else Output()


class _Tables(Output):
    def __init__(self, without_bar: Callable[[], AbstractContextManager[None]]) -> None:
        self._without_bar = without_bar

    def begin(self, file: OpenFile) -> None:
        self._file, self._table = file, SightingTable(file.label, self._without_bar)

    def add(self, message: Message) -> None:
        self._table.add(message)

    def end(self) -> None:
        self._table.print(even_if_empty=not self._file.in_folder)


class _Csv(Output):
    def __init__(self, kind: str) -> None:
        self._type, columns = _CSV[kind]
        self._table = CsvTable(sys.stdout, ["recorded", "file", "camera", *columns.split()])

    def add(self, message: Message) -> None:
        if message["type"] == self._type:
            first_s = None if self._type == "alert" else message.get("first_seen")
            self._table.add(message if first_s is None else message | {"recorded": self._file.recorded(first_s)})
            sys.stdout.flush()


class _Captions(Output):
    def __init__(self, form: Literal["srt", "vtt"]) -> None:
        self._form, self._cues = form, list[Cue]()

    def add(self, message: Message) -> None:
        if message["type"] == "text.end":
            end_s = message["last_seen"] + self._file.interval_s
            self._cues.append(Cue(message["first_seen"], message["polygon"][0][1], end_s, message["text"]))

    def end(self) -> None:
        sys.stdout.writelines(captions(self._cues, self._form))
