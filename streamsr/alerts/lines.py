"""The lines of text that one camera has in view, and the runs of them that rules are tried on."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from streamsr.core.evidence import Placement
from streamsr.core.text import MAX_JOINED, normalized_text
from streamsr.events import TextEvent

MAX_PLATE, MAX_PLATE_ROW = 11, 6
"""A plate is taken to have up to so many characters, and one row of a plate that has two up to so many."""
MAX_ROW_GAP = 1.5
"""The rows of one plate are within this many heights of each other."""

Polygon = Sequence[Sequence[float]]


@dataclass(eq=False, slots=True)
class Line:
    """A line is a sighting as the rules see it."""

    event: TextEvent
    ended: bool = False
    placement: Placement | None = None
    entered: dict[str, Placement] = field(default_factory=dict)
    """Each zone that it is in, or has passed through while a list's rule waited, has its placement on entering."""
    block: list["Line"] = field(default_factory=list)
    """These are in reading order. A line that has ended stays until another takes its place."""
    apart: set[str] = field(default_factory=set)
    """These neighbours in its block are too far away to be on the same plate."""

    @property
    def id(self) -> str:
        return self.event.id

    @property
    def zones(self) -> list[str]:
        return self.placement.zones if self.placement else []

    def forget_zones_left(self) -> None:
        self.entered = {zone: self.entered[zone] for zone in self.zones}


Run = Sequence[Line]
"""A run is one line, or neighbouring lines of a block."""


def set_block(members: list[Line]) -> None:
    """Makes these open lines one block, in this order."""
    before = max((line.block for line in members), key=len)
    for old in {id(line.block): line.block for line in members}.values():
        rest = [line for line in old if line not in members]
        for line in rest:
            line.block = [] if line.ended else rest
    block = _with_ended(members, before)
    for line in members:
        line.block = block
    for upper, lower in pairwise(members):
        first, second = upper.placement, lower.placement
        if first and second and first.polygon and second.polygon and first.frame == second.frame:
            far = _gap(first.polygon, second.polygon) > MAX_ROW_GAP * max(upper.event.height_px, lower.event.height_px)
            upper.apart = {lower.id} if far else set()


def runs(line: Line) -> list[Run]:
    """Returns the line itself, then the runs of open lines that include it, and last the whole block."""
    return _runs(line, [other for other in line.block if not other.ended])


def whole_runs(line: Line) -> list[Run]:
    """Returns the runs that include the line and are not part of a plate with more rows."""
    block = line.block
    return [run for run in _runs(line, block) if not _is_part(run, block)]


def may_be_a_row(run: Run) -> bool:
    """Returns whether a run is short enough to be one row of a plate whose other row has not been read."""
    return len(run) == 1 and _length(run) <= MAX_PLATE_ROW


def joined(run: Run) -> str:
    return " ".join(line.event.text for line in run)


def centre(polygon: Polygon) -> tuple[float, float]:
    return sum(x for x, _ in polygon) / len(polygon), sum(y for _, y in polygon) / len(polygon)


def _runs(line: Line, lines: list[Line]) -> list[Run]:
    place = lines.index(line)
    found: list[Run] = [
        lines[first : first + length]
        for length in range(1, min(MAX_JOINED, len(lines)) + 1)
        for first in range(max(0, place - length + 1), min(place, len(lines) - length) + 1)
    ]
    return [*found, lines] if MAX_JOINED < len(lines) <= 3 * MAX_JOINED else found


def _is_part(run: Run, block: list[Line]) -> bool:
    first = block.index(run[0])
    above, below = block[max(0, first - 1) : first], block[first + len(run) : first + len(run) + 1]
    near = [line for line in above if run[0].id not in line.apart]
    near += [line for line in below if line.id not in run[-1].apart]
    return any(0 < _length([line]) <= MAX_PLATE - _length(run) for line in near)


def _length(lines: Iterable[Line]) -> int:
    return sum(len(normalized_text(line.event.text)) for line in lines)


def _with_ended(members: list[Line], before: list[Line]) -> list[Line]:
    """Puts the lines of `before` that have ended back among `members`, except where a new line has come."""
    block, ended, old = list(members), list[Line](), set(before)
    for line in (*before, None):
        if line and line.ended:
            ended.append(line)
            continue
        if ended and (line is None or line in block):
            place = block.index(line) if line else len(block)
            if place == 0 or block[place - 1] in old:
                block[place:place] = ended[1 - MAX_JOINED :] if line else ended[: MAX_JOINED - 1]
        ended = []
    return block


def _gap(first: Polygon, second: Polygon) -> float:
    """Returns the distance between the rectangles around two polygons."""
    gaps = []
    for axis in (0, 1):
        a, b = [corner[axis] for corner in first], [corner[axis] for corner in second]
        gaps.append(max(0.0, min(a) - max(b), min(b) - max(a)))
    return math.hypot(*gaps)
