"""Tells the date and time that a camera prints on its own picture from a clock in the scene."""

import math
import re
from collections import deque
from dataclasses import replace

from streamsr.core.frame import EDGE_SHARE
from streamsr.core.geometry import Box
from streamsr.sightings.line import Line

STILL_PX = 0.7
MAX_CLOCKS = 8

_MONTH = r"(jan|feb|m[aä]r|apr|ma[iy]|jun|jul|aug|sep|o[ck]t|nov|de[cz])[a-z]*"
_DATE_OR_TIME = re.compile(
    rf"\d ?: ?[0-5]\d|\d([-/.])\d\d?\1\d\d?(\d\d)?\b|\b{_MONTH}[-/., ]+\d\d?[-/., ]+\d\d|\d[-/. ]*{_MONTH}[-/., ]*\d\d",
    re.IGNORECASE,
)


class Overlay:
    """For frames of one size. It remembers each clock's row, since a clock may be read in pieces, or misread."""

    def __init__(self, frame_rows: int) -> None:
        self._frame_rows = frame_rows
        self._rows: deque[Box] = deque(maxlen=MAX_CLOCKS)

    def without_clock(self, lines: list[Line]) -> list[Line]:
        printed = {line: line.track.box for line in lines if line.verdict.text and self._could_be_printed(line)}
        for line, box in printed.items():
            if _DATE_OR_TIME.search(line.verdict.text) and not self._on_a_row(box):
                self._rows.append(replace(box, length=box.length + 24 * box.height))
        return [line for line in lines if not (line in printed and self._on_a_row(printed[line]))]

    def _on_a_row(self, box: Box) -> bool:
        return any(row.cover(box) > 0.5 for row in self._rows)

    def _could_be_printed(self, line: Line) -> bool:
        if math.hypot(*line.track.travel) > STILL_PX:
            return False
        box = line.track.box
        near_edge = min(box.y, self._frame_rows - box.y) < EDGE_SHARE * self._frame_rows
        return near_edge and abs(math.sin(box.angle)) < 0.01 + 0.3 * box.height / box.length
