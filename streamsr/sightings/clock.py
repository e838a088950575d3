"""Knows the clock that a camera prints on its own picture by the way that it keeps time."""

import math
import re
from collections import deque
from dataclasses import dataclass

from streamsr.core.frame import EDGE_SHARE
from streamsr.core.geometry import Box
from streamsr.sightings.association import SAME_LINE
from streamsr.sightings.line import Line

STILL_PX = 0.7
"""What a camera prints does not sway with the scene. Registration errs by less than this."""
ROW_CAPS = 12
"""A clock's date and weekday may be read apart from its time, this far to either side."""
MAX_CLOCKS, FORGET_S = 8, 120.0
"""A place that has shown no time for this long is no longer a clock's."""

_MONTH = r"(jan|feb|m[aä]r|apr|ma[iy]|jun|jul|aug|sep|o[ck]t|nov|de[cz])[a-z]*"
_DATE = re.compile(
    rf"\d([-/.])\d\d?\1\d\d(\d\d)?|\b{_MONTH}[-/., ]+\d\d?[-/., ]+\d\d|\d[-/. ]*{_MONTH}[-/., ]*\d\d"
    r"|\b20\d{6}|\d月\d",
    re.IGNORECASE,
)
_TIME = re.compile(r"(\d\d?) ?[:.] ?([0-5]\d) ?[:.] ?([0-5]\d)(?!\d)|(?<=\d{8})\W?(\d\d)([0-5]\d)([0-5]\d)\b")
_MINUTES = re.compile(r"(\d\d?) ?: ?([0-5]\d)")
_WORDS = re.compile(r"\W*((mon|tue|wed|thu|fri|sat|sun)[a-z]*|[ap]m|星期.)\W*", re.IGNORECASE)


def time_shown(text: str) -> tuple[int, int] | None:
    """The seconds past the hour that a text shows, and its step. A time needs its seconds or a date beside it."""
    if times := list(_TIME.finditer(text)):
        _, minutes, seconds = (int(field) for field in times[-1].groups() if field)
        return 60 * minutes + seconds, 1
    time = _MINUTES.search(text)
    return (60 * int(time[2]), 60) if time and _DATE.search(text) else None


@dataclass(slots=True)
class _Candidate:
    """A candidate is a place that has shown a time."""

    box: Box
    shown_s: int
    seen_s: float
    """When it first showed that time."""
    deadline_s: float
    """If it has not kept time by then, it is no clock."""
    keeps_time: bool = False
    last_s: float = 0.0
    """When it last showed any time."""


class CameraClock:
    """This holds back a printed time until it has been seen to run, or not to, in frames of one size."""

    def __init__(self, frame_rows: int) -> None:
        self._frame_rows = frame_rows
        self._candidates: deque[_Candidate] = deque(maxlen=MAX_CLOCKS)

    def without_clock(self, lines: list[Line], now_s: float, last: bool = False) -> list[Line]:
        """At the `last` frame no more can be learnt, and a time is taken for the clock if it has a date."""
        printed = [line for line in lines if line.reading.text and self._could_be_printed(line)]
        for line in printed:
            if line.visible and (shown := time_shown(line.reading.text)):
                self._note(line, *shown).last_s = now_s
        self._candidates = deque((one for one in self._candidates if now_s - one.last_s < FORGET_S), MAX_CLOCKS)
        dated = any(_DATE.search(line.reading.text) for line in printed)
        waiting = dated or not last
        clocks = [one.box for one in self._candidates if one.keeps_time or (waiting and now_s < one.deadline_s)]
        hidden = {line for line in printed if any(self._is_part_of(line, clock) for clock in clocks)}
        return [line for line in lines if line not in hidden] if hidden else lines

    def _note(self, line: Line, shown_s: int, step_s: int) -> _Candidate:
        box, born_s = line.track.box, line.track.born_s
        known = next((one for one in self._candidates if one.box.overlap(box) > SAME_LINE), None)
        if not known:
            self._candidates.append(known := _Candidate(box, shown_s, born_s, born_s + step_s + 2.5))
        elif shown_s != known.shown_s:
            ticked_s = (shown_s - known.shown_s) % 3600
            known.keeps_time |= born_s > known.seen_s and abs(ticked_s - (born_s - known.seen_s)) <= step_s
            known.box, known.shown_s, known.seen_s = known.box.joined(box), shown_s, born_s
        return known

    def _is_part_of(self, line: Line, clock: Box) -> bool:
        box, text = line.track.box, line.reading.text
        in_its_row = clock.lengthened(ROW_CAPS, ROW_CAPS).cover(box) > 0
        return clock.overlap(box) > SAME_LINE or bool(in_its_row and (_DATE.search(text) or _WORDS.fullmatch(text)))

    def _could_be_printed(self, line: Line) -> bool:
        box = line.track.box
        near_edge = min(box.y, self._frame_rows - box.y) < EDGE_SHARE * self._frame_rows
        level = abs(math.sin(box.angle)) < 0.01 + 0.3 * box.height / box.length
        return near_edge and level and math.hypot(*line.track.motion.travel) <= STILL_PX
