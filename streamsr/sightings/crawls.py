"""Reads each item of a crawl as one line, though the picture never shows it whole."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from streamsr.core.frame import Frame
from streamsr.core.geometry import Box, inverse
from streamsr.recognize.candidates import LEGIBLE_PX
from streamsr.recognize.reader import Recognizer, Shared
from streamsr.sightings.line import GROWN_CAPS, Line
from streamsr.track.crawl import CAP_PX, ROWS, Crawl
from streamsr.track.track import Track

MAX_CRAWLS = 4
LEAST_CAPS, LEAST_CAPS_PER_S, MAX_SLOPE = 5, 1.5, 0.05
"""A crawl starts from a line this long that moves this fast, along itself to within this slope, and is not whole."""


@dataclass(slots=True)
class _Watched:
    crawl: Crawl
    began_s: float
    """When the item that is now passing appeared."""
    read_to: float = 0.0
    """The items before this column have been read."""
    items: list[tuple[float, float]] = field(default_factory=list)

    def span(self, box: Box) -> tuple[float, float] | None:
        """The columns that a box of the last frame takes in the crawl, if it lies in its row."""
        place = box.mapped(inverse(self.crawl.to_frame))
        start = place.x - place.length / 2 + self.crawl.trimmed
        return (start, start + place.length) if abs(place.y - ROWS / 2) < CAP_PX / 2 else None


def _crawling_speed(line: Line) -> float:
    """How fast a line moves towards its own start while more of it comes into view, or else 0."""
    track, box = line.track, line.track.box
    if track.misses or track.hits < 2 or line.reading.support < LEAST_CAPS / 2:
        return 0.0
    along, across = box.offset_of(box.shifted(*track.motion.velocity))
    steady = -along > LEAST_CAPS_PER_S * box.height and abs(across) < -MAX_SLOPE * along
    if not steady or box.height < LEGIBLE_PX or box.length < LEAST_CAPS * box.height:
        return 0.0
    start_is_free = track.has_room(track.line.lengthened(0, -box.length / box.height / 2), 1)
    return -along if start_is_free and (line.is_cut or line.is_unsteady) else 0.0


class Crawls:
    """This watches the crawls of one source, for frames of one size."""

    def __init__(self, recognizer: Recognizer, shared: Shared) -> None:
        self._recognizer, self._shared = recognizer, shared
        self._watched: list[_Watched] = []

    def __bool__(self) -> bool:
        return bool(self._watched)

    def update(self, lines: Iterable[Line], frame: Frame) -> list[Line]:
        """Moves the crawls on, and starts new ones. Returns a line for each item that has just passed."""
        items: list[Line] = []
        self._watched = [one for one in self._watched if not one.crawl.over]
        for watched in self._watched:
            watched.crawl.update(frame)
            watched.items = watched.crawl.items()
            items += self._passed_items(watched, frame)
        for line in lines:
            speed = _crawling_speed(line) if len(self._watched) < MAX_CRAWLS else 0
            if speed and not any(one.span(line.track.box) for one in self._watched):
                self._watched.append(_Watched(Crawl(line.track.box, speed, frame), line.first_seen_s))
        return items

    def is_piece(self, box: Box) -> bool:
        """Whether a box of the last frame lies on an item that began before it, or goes on after it."""
        slack = 2 * GROWN_CAPS * CAP_PX
        return any(
            span[0] < last and first < span[1] and max(span[0] - first, last - span[1]) > slack
            for watched in self._watched
            if (span := watched.span(box))
            for first, last in watched.items
        )

    def _passed_items(self, watched: _Watched, frame: Frame) -> Iterator[Line]:
        crawl = watched.crawl
        for first, last in watched.items:
            if max(watched.read_to, crawl.trimmed) < first and first + CAP_PX < last < float("inf"):
                strip = Frame(crawl.strip, frame.index, frame.pts_s)
                track = Track(Box((first + last) / 2 - crawl.trimmed, (ROWS - 1) / 2, last - first, CAP_PX), strip)
                line = Line(track, self._recognizer.line_reader(track, True, self._shared))
                line.read_still(strip, crawl.to_frame, watched.began_s)
                watched.read_to, watched.began_s = last, frame.pts_s
                yield line
