"""Writes sightings as captions, in SubRip or WebVTT."""

import html
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from streamsr.core.redact import printable

_INERT_IN_SRT = str.maketrans("<>{}\\", "\uff1c\uff1e\uff5b\uff5d\uff3c")
"""SubRip has no escapes, and players take these for markup. Their full-width forms are only text."""


class Cue(NamedTuple):
    """A cue is a text, and when to show it. Those that start together are ordered from the top down."""

    start_s: float
    y: float
    end_s: float
    text: str


def captions(cues: Iterable[Cue], form: Literal["srt", "vtt"]) -> Iterator[str]:
    """Yields the file in pieces. Cues overlap where their texts were in view together."""
    if form == "vtt":
        yield "WEBVTT\n\n"
    for number, cue in enumerate(sorted(cues), 1):
        times, text = f"{_stamp(cue.start_s)} --> {_stamp(cue.end_s)}", printable(cue.text)
        if form == "vtt":
            yield f"{times}\n{html.escape(text, quote=False)}\n\n"
        else:
            yield f"{number}\n{times.replace('.', ',')}\n{text.translate(_INERT_IN_SRT)}\n\n"


def _stamp(time_s: float) -> str:
    minutes, milliseconds = divmod(round(1000 * time_s), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"
