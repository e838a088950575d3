"""Matches detections to lines by predicted place and size, and chooses between lines that claim the same text."""

import math
from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from streamsr.core.geometry import Box
from streamsr.core.text import normalized_text
from streamsr.detect.net import Detection
from streamsr.detect.pieces import MAX_GAP_CAPS
from streamsr.detect.second import SECOND_SLACK_CAPS
from streamsr.recognize.candidates import LEGIBLE_PX
from streamsr.recognize.reading import Reading
from streamsr.sightings.line import GROWN_CAPS, Line
from streamsr.sightings.state import State

CLEAR_SCORE, SURE_SCORE = 0.78, 0.85
"""About a fifth of the detections with the first score are text, and half of those with the second."""
SAME_LINE = 0.5
"""Two boxes claim the same text when this share of the shorter lies on the longer."""
SAME_SIZE = math.log(1.4)
"""Sizes within this log ratio may be of one line, seen again."""
READABLE_FROM = 0.4
"""A line with this confidence has a fair box. Only a longer one may be better."""
SYMBOL_NATS = 1.0
"""The log prior of a line rises by this for each symbol that it explains, so a whole line beats its piece."""
OLDER_NATS = 0.2
"""The older of two lines wins a tie."""
CONTEST_S = 0.15
"""A line that no box makes readable waits this long for its second rival, and twice as long for each further one."""
RIVAL_READS = 3
"""A rival has fewer frames, so it gets this many reads to catch up."""


def _reach(box: Box) -> tuple[float, float]:
    """Half the width and height of a level rectangle around it, with room for the box to be corrected."""
    along = box.length / 2 + 2 * box.height
    return along * abs(math.cos(box.angle)) + box.height, along * abs(math.sin(box.angle)) + box.height


class LineIndex:
    """This finds the lines that are predicted to lie near a box, without measuring each against it."""

    def __init__(self, lines: Iterable[Line], now_s: float) -> None:
        self._lines: list[Line] = []
        self._now_s = now_s
        self._table = np.empty((0, 4))
        self.add(lines)

    def add(self, lines: Iterable[Line]) -> None:
        added = list(lines)
        boxes = (line.track.box_at(self._now_s) for line in added)
        self._lines += added
        self._table = np.vstack([self._table, np.reshape([(box.x, box.y, *_reach(box)) for box in boxes], (-1, 4))])

    def near(self, box: Box) -> list[tuple[Line, Box]]:
        close = (np.abs(self._table[:, :2] - (box.x, box.y)) < self._table[:, 2:] + _reach(box)).all(axis=1)
        lines = (self._lines[k] for k in np.flatnonzero(close))
        return [(line, line.track.box_at(self._now_s)) for line in lines if line.state is not State.ENDED]


def extent(box: Box, found: Box) -> tuple[float, float, float]:
    """How a detection lies on a line: its overhang at each end, and the log of the ratio of their heights."""
    return *box.overhang(found), math.log(found.height / box.height)


def _are_alike(a: tuple[float, ...], b: tuple[float, ...]) -> bool:
    return max(abs(a[0] - b[0]), abs(a[1] - b[1])) < GROWN_CAPS and abs(a[2] - b[2]) < SAME_SIZE


def has_same_ends(box: Box, found: Box) -> bool:
    return max(map(abs, box.overhang(found))) < SECOND_SLACK_CAPS


def goes_on(box: Box, found: Box) -> bool:
    """Whether a detection is the same line, and longer by more than the second detector errs. Its height is rough."""
    *ends, log_ratio = extent(box, found)
    return box.overlap(found) > SAME_LINE and max(ends) >= SECOND_SLACK_CAPS and abs(log_ratio) < 2 * SAME_SIZE


def is_explained(found: Detection, line: Line, box: Box, now_s: float) -> bool:
    """Whether a detection on a line proposes nothing that is worth a line of its own."""
    proposed = extent(box, found.box)
    if any(_are_alike(proposed, tried) for tried in line.tried):
        return True
    if line.reading.confidence < READABLE_FROM and now_s < line.contested_s + CONTEST_S * (
        2 ** min(line.contests, 10) - 1
    ):
        return not found.seconded or bool(line.reader.seconded)
    if max(proposed[:2]) >= (SECOND_SLACK_CAPS if found.seconded else GROWN_CAPS):
        return False
    if found.seconded:
        return has_same_ends(box, found.box) or line.has_known_ends or line.is_changing or line.state is State.CONFIRMED
    if line.reading.confidence >= READABLE_FROM or line.reader.seconded or not line.reader.reads:
        return True
    return _are_alike(proposed, (0, 0, 0)) and abs(math.log(line.track.growth)) < SAME_SIZE


def is_nested(found: Box, line: Line, box: Box) -> bool:
    """Whether a detection is only a stroke or a dot of a readable line, or the whole of the sign that bears it."""
    if line.reading.confidence < READABLE_FROM and not (line.reader.seconded and line.reading.support > RIVAL_READS):
        return False
    outer, inner = (box, found) if box.height > found.height else (found, box)
    along, across = outer.offset_of(inner)
    inside = abs(along) < outer.length / 2 and abs(across) < outer.height / 2 and outer.height > 2.2 * inner.height
    return inside and line.reading.support > 1.5 and (outer is box or inner.length > outer.length / 2)


def lies_within(line: Line, others: Iterable[Line]) -> bool:
    """Whether a line is a small character of a taller one, such as one of a plate's stacked pair."""
    box = line.track.box
    taller = (one for one in others if one.visible and one.track.box.height > box.height)
    return line.reading.support < 1.5 and any(is_nested(box, one, one.track.box) for one in taller)


def _bears_out(part: Reading, text: str) -> bool:
    """Whether a part is readable, by its own confidence or because the longer text says the same."""
    return part.confidence >= READABLE_FROM or (part.support > 1 and normalized_text(part.text) in text)


def are_apart(line: Line, others: Iterable[Line]) -> bool:
    """Whether a line only joins readable lines that differ too much in height, or lie too far apart, to be one."""
    text, shorter = normalized_text(line.reading.text), 0.8 * line.track.box.length
    parts = [other for other in others if other.track.box.length < shorter and _bears_out(other.reading, text)]
    boxes = sorted((part.track.box for part in parts), key=lambda box: line.track.box.offset_of(box)[0])
    explained = sum(part.reading.support for part in parts) > line.reading.support - 1.5
    return (
        explained
        and not line.has_known_ends
        and any(
            abs(math.log(a.height / b.height)) > SAME_SIZE or a.overhang(b)[1] - b.length / a.height > MAX_GAP_CAPS
            for a, b in pairwise(boxes)
        )
    )


def best_match(found: Box, coasting: Iterable[Line], now_s: float) -> Line | None:
    """The line of the same size and direction whose predicted place is nearest, among those that could be there."""

    def distance(line: Line) -> float:
        box, motion = line.track.box_at(now_s), line.track.motion
        ratios = math.log(found.length / box.length), math.log(found.height / box.height)
        if max(map(abs, ratios)) > SAME_SIZE or not box.is_parallel(found):
            return math.inf
        travel = math.hypot(*motion.shift(now_s - line.track.seen_s)) if motion.known else 2 * box.length
        return math.hypot(found.x - box.x, found.y - box.y) / (travel + 2 * box.height)

    line = min(coasting, key=distance, default=None)
    return line if line and distance(line) < 1 else None


def log_score(line: Line) -> float:
    """How well the line explains what is there, as against another line that claims the same text."""
    reading = line.reading
    return SYMBOL_NATS * reading.support + math.log(reading.confidence + 1e-9) if reading.text else -math.inf


def loser(a: Line, b: Line) -> Line | None:
    """Which of two lines on the same text ends, or None while the younger may still catch up."""
    older, younger = (a, b) if a.track.born_s <= b.track.born_s else (b, a)
    head_start = OLDER_NATS * (older.track.born_s < younger.track.born_s)
    if log_score(younger) > log_score(older) + head_start or not older.reading.text:
        return older
    may_catch_up = (
        younger.state is State.TENTATIVE and younger.reader.reads < RIVAL_READS and not younger.reading.confidence > 0.9
    )
    has_more = younger.reading.support > older.reading.support + 0.5 or older.reading.confidence < READABLE_FROM
    return None if may_catch_up and has_more else younger


def succeed(winner: Line, loser: Line, now_s: float) -> None:
    """The winner takes over what the loser has tried, and learns from it whether the text's ends are moving."""
    start, end, height = beaten = extent(winner.track.box_at(now_s), loser.track.box_at(now_s))
    winner.tried.extendleft((a + start, b + end, c + height) for a, b, c in reversed(loser.tried))
    winner.tried.extend([] if loser.is_cut else [beaten])
    winner.contests = max(winner.contests, loser.contests) + 1
    later = loser.track.born_s < winner.track.born_s and loser.reading.confidence >= READABLE_FROM
    longer = min(start, end) < -GROWN_CAPS and winner.track.box.height >= LEGIBLE_PX
    entering = max(start, end) > GROWN_CAPS and loser.is_cut and not winner.is_still
    if entering or (later and (longer or loser.is_unsteady)):
        winner.unsettle()
