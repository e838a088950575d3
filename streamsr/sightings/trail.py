"""A trail is one line's way through the picture, whether or not it was read. Passages are made of trails."""

import math
from dataclasses import dataclass

from streamsr.core.evidence import Crops
from streamsr.core.geometry import Box
from streamsr.recognize.reader import DOUBT_SCORE, TEXT_SCORE
from streamsr.recognize.reading import NO_TEXT, Reading
from streamsr.sightings.line import Line
from streamsr.sightings.sighting import Sighting

MOVED_CAPS, MOVED_GROWTH = 3.0, 1.4
"""A line has moved once it is this many heights from where it began, or has grown or shrunk by this factor."""
STOOD_CAPS = 0.5
TEXT_READS, TEXT_CAPS = 2, 2.8
"""An unpublished line counts as text once so many reads have found it like text, and so many heights long."""
MAX_ENTRIES = 64
SLIP_CAPS, SLIP_TRAVEL, SLIP_DISTANCE = 1.5, 0.1, 0.2
"""Two lines on one thing keep their places to within so many heights, and these shares of their travel and distance."""


def distance(a: Box, b: Box) -> float:
    return math.hypot(a.x - b.x, a.y - b.y)


def looks_like_text(line: Line) -> bool:
    """Text may be too blurred to give any character, and still be clear to the detector."""
    return bool(line.reading.text) or line.reader.score >= TEXT_SCORE + DOUBT_SCORE


def gap_caps(a: Box, b: Box) -> float:
    """The space between two lines, in heights of the taller."""
    along, across = a.offset_of(b)
    gaps = abs(along) - (a.length + b.length) / 2, abs(across) - (a.height + b.height) / 2
    return math.hypot(*(max(gap, 0.0) for gap in gaps)) / max(a.height, b.height)


@dataclass(slots=True)
class Company:
    """This is how two trails have lain towards each other while both were in view."""

    first: tuple[Box, Box]
    latest: tuple[Box, Box]
    gap_caps: float = 0.0
    """The widest that the space between them has been."""
    is_rigid: bool = True

    def note(self, a: Box, b: Box) -> None:
        (a0, b0), self.latest = self.first, (a, b)
        zoom = math.sqrt(a.height * b.height / (a0.height * b0.height))
        slip = math.hypot(b.x - a.x - zoom * (b0.x - a0.x), b.y - a.y - zoom * (b0.y - a0.y))
        allowed = SLIP_CAPS * max(a.height, b.height) + SLIP_TRAVEL * distance(a, a0) + SLIP_DISTANCE * distance(a, b)
        # A line's middle also moves when more of it is found.
        self.is_rigid &= slip <= allowed + (abs(a.length - zoom * a0.length) + abs(b.length - zoom * b0.length)) / 2
        self.gap_caps = max(self.gap_caps, gap_caps(a, b))


class Trail:
    """A trail lasts while its line, or a rival that beat it, stays in view."""

    def __init__(self, line: Line) -> None:
        self.line = line
        self.sighting: Sighting | None = None
        self.reading: Reading = NO_TEXT
        self.first_box = self.box = self._rest = line.track.box
        self.first_s, self.last_s = line.first_seen_s, line.last_seen_s
        self.stood_from_s = self.last_s
        self.has_moved = False
        self.entries: list[tuple[float, int]] = []
        """When it entered each zone, and the zone's number."""
        self.company: dict[Trail, Company] = {}
        """The later trails that have been in view with it."""
        self.passage: str | None = None
        self.pictures: Crops | None = None
        self.pictured_quality = 0.0
        self._inside: dict[int, Box] = {}
        self._text_reads, self._counted = 0, (line, 0)
        self._earlier_travel = 0.0, 0.0

    @property
    def is_text(self) -> bool:
        return self.sighting is not None or self._text_reads >= TEXT_READS

    @property
    def quality(self) -> float:
        """This ranks the moments at which its pictures could be taken."""
        return self.box.height * (0.2 + self.reading.confidence) * (0.1 if self.line.is_cut else 1)

    def hand_over(self, line: Line) -> None:
        """Goes on with the line that has taken its line's place."""
        (x, y), (old_x, old_y) = self.line.track.motion.travel, self._earlier_travel
        shared_x, shared_y = line.track.motion.travel
        self.line, self._earlier_travel = line, (old_x + x - shared_x, old_y + y - shared_y)

    def update(self, sighting: Sighting | None, zones: list[int]) -> None:
        """Takes in the line's latest place and reading. `zones` are those that it is in."""
        line, track = self.line, self.line.track
        self.sighting = sighting or self.sighting
        self.box, self.last_s = track.box, line.last_seen_s
        self.first_s = min(self.first_s, line.first_seen_s)
        if (line, line.reader.reads) != self._counted:
            self._counted = line, line.reader.reads
            self._text_reads += looks_like_text(line) and self.box.length >= TEXT_CAPS * self.box.height
        if sighting and sighting.read_from is line:
            self.reading = sighting.reading
        elif line.reading.confidence > self.reading.confidence:
            self.reading = line.reading
        (x, y), (old_x, old_y) = track.motion.travel, self._earlier_travel
        has_grown = abs(math.log(track.growth)) > math.log(MOVED_GROWTH)
        self.has_moved |= has_grown or math.hypot(old_x + x, old_y + y) > MOVED_CAPS * self.box.height
        if distance(self._rest, self.box) > STOOD_CAPS * self.box.height:
            self._rest, self.stood_from_s = self.box, self.last_s
        self._enter(zones)

    def _enter(self, zones: list[int]) -> None:
        """A zone is left only by a whole height, so a line that stands on its edge enters it once."""
        for zone in zones:
            if zone not in self._inside and len(self.entries) < MAX_ENTRIES:
                self.entries.append((self.last_s, zone))
            self._inside[zone] = self.box
        self._inside = {zone: was for zone, was in self._inside.items() if distance(was, self.box) <= was.height}
