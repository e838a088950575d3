"""Reads each item of a crawl as one line, though the picture never shows it whole."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

from streamsr.core.frame import Frame
from streamsr.core.geometry import Box, inverse
from streamsr.detect.nearby import find_along
from streamsr.detect.pieces import MAX_GAP_CAPS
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
    """The items before this column of the strip have been read. It is counted as if the strip were never trimmed."""
    searched_at: int = 0
    items: tuple[tuple[float, float], ...] = ()
    """The first and last column of each item that the last search found."""
    first_columns: int = 0

    @property
    def trimmed(self) -> int:
        return self.first_columns + self.crawl.passed - int(self.crawl.strip.shape[1])


class Crawls:
    """This watches the crawls of one source, for frames of one size."""

    def __init__(self, recognizer: Recognizer, shared: Shared) -> None:
        self._recognizer, self._shared = recognizer, shared
        self._watched: list[_Watched] = []

    def __bool__(self) -> bool:
        return bool(self._watched)

    def update(self, lines: Iterable[Line], frame: Frame) -> list[Line]:
        """Moves the crawls on, and starts new ones. Returns a line for each item that has just passed."""
        items = []
        self._watched = [one for one in self._watched if not one.crawl.over]
        for watched in self._watched:
            watched.crawl.update(frame)
            if watched.crawl.passed >= watched.searched_at + CAP_PX or watched.crawl.over:
                items += self._passed_items(watched, frame)
        for line in lines:
            if len(self._watched) < MAX_CRAWLS and (speed := self._crawling_speed(line, frame)):
                crawl = Crawl(line.track.box, speed, frame)
                self._watched.append(_Watched(crawl, line.first_seen_s, first_columns=crawl.strip.shape[1]))
        return items

    def is_piece(self, box: Box) -> bool:
        """Whether a box of the last frame lies on an item that began before it, or goes on after it."""
        for watched in self._watched:
            on_strip = box.mapped(inverse(watched.crawl.to_frame))
            if abs(on_strip.y - ROWS / 2) < CAP_PX / 2:
                start = on_strip.x - on_strip.length / 2 + watched.trimmed
                end, slack = start + on_strip.length, 2 * GROWN_CAPS * CAP_PX
                if any(
                    start < last and first < end and max(start - first, last - end) > slack
                    for first, last in watched.items
                ):
                    return True
        return False

    def _crawling_speed(self, line: Line, frame: Frame) -> float:
        track, box = line.track, line.track.box
        if (
            track.seen_s < frame.pts_s
            or track.hits < 2
            or line.reading.support < LEAST_CAPS / 2
            or (line.settled and not line.is_cut)
        ):
            return 0.0
        along, across = box.offset_of(box.shifted(*track.motion.velocity))
        steady = -along > LEAST_CAPS_PER_S * box.height and abs(across) < -MAX_SLOPE * along
        if not steady or box.height < LEGIBLE_PX or box.length < LEAST_CAPS * box.height:
            return 0.0
        watched = (box.mapped(inverse(one.crawl.to_frame)) for one in self._watched)
        if any(abs(place.y - ROWS / 2) < CAP_PX for place in watched):
            return 0.0
        start_is_free = track.has_room(track.line.lengthened(0, -track.line.length / track.line.height / 2), 1)
        return -along if start_is_free and (line.is_cut or line.is_unsteady) else 0.0

    def _passed_items(self, watched: _Watched, frame: Frame) -> list[Line]:
        crawl, trimmed = watched.crawl, watched.trimmed
        strip, columns = Frame(crawl.strip, frame.index, frame.pts_s), crawl.strip.shape[1]
        watched.searched_at = crawl.passed
        unread = max(0.0, watched.read_to - trimmed)
        row = Box((unread + columns) / 2, (ROWS - 1) / 2, max(columns - unread, 1), CAP_PX)
        found = sorted(find_along(self._shared.locator, strip, row, 0), key=lambda one: one.box.x)
        spans = [(one.box.x - one.box.length / 2 + trimmed, one.box.x + one.box.length / 2 + trimmed) for one in found]
        ended = trimmed + columns - (MAX_GAP_CAPS + 1) * CAP_PX  # The detector may miss a character that the slit cuts.
        watched.items = (
            *(span for span in watched.items[-4:] if span[1] <= watched.read_to),
            *((a, b if b < ended else math.inf) for a, b in spans),
        )
        items = []
        for one, (first, last) in zip(found, spans, strict=True):
            if last < ended and first >= watched.read_to:
                track = Track(replace(one.box, angle=0.0), strip)
                line = Line(track, self._recognizer.line_reader(track, one.dark, self._shared))
                line.read_still(strip, crawl.to_frame, watched.began_s)
                items.append(line)
                watched.read_to, watched.began_s = last, frame.pts_s
        return items
