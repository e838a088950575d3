"""Reads each item of a crawl as one line, though the picture may never show it whole."""

from collections.abc import Sequence
from dataclasses import dataclass

from streamsr.core.frame import Frame
from streamsr.core.geometry import Box
from streamsr.recognize.candidates import LEGIBLE_PX
from streamsr.recognize.reader import Recognizer, Shared
from streamsr.sightings.line import COAST_S, SETTLE_S, Line
from streamsr.track.crawl import Crawl, Item
from streamsr.track.scroll import CAPS_PER_S, LEAST_CAPS, Scroll, find_scroll
from streamsr.track.track import Track

MAX_CRAWLS = 4


@dataclass(slots=True)
class _Watched:
    crawl: Crawl
    window: Box
    """All of the row in which its text has been seen to move."""
    plane: int


def _may_scroll(line: Line) -> bool:
    """Text that passes behind an edge soon fails to register. Until then, it moves along itself."""
    track, box = line.track, line.track.box
    if not line.reading.text or box.height < LEGIBLE_PX or box.length < LEAST_CAPS * box.height:
        return False
    along, across = box.offset_of(box.shifted(*track.motion.velocity))
    return track.misses > 0 or -along > max(CAPS_PER_S[0] * box.height, 4 * abs(across))


def _is_whole(line: Line) -> bool:
    """Such a line starts no crawl, though it may show that one's window is wider than was known."""
    return not (line.track.misses or line.is_unsteady or line.is_cut)


class Crawls:
    """This watches the crawls of one source, for frames of one size."""

    def __init__(self, recognizer: Recognizer, shared: Shared) -> None:
        self._recognizer, self._shared = recognizer, shared
        self._watched: list[_Watched] = []
        self._tried_s: dict[Line, float] = {}
        self._items: list[Line] = []
        self._vacated: list[Box] = []

    def __bool__(self) -> bool:
        return bool(self._watched)

    def update(self, lines: list[Line], recent: Sequence[Frame]) -> list[Line]:
        """Moves the crawls on, and tries one line for a new one. Returns a line for each item that has just passed."""
        frame = recent[-1]
        self._vacated = [one.window for one in self._watched if one.crawl.is_over]
        self._watched = [one for one in self._watched if not one.crawl.is_over]
        items = [item for one in self._watched for item in one.crawl.update(frame.plane(one.plane))]
        self._tried_s = {line: at_s for line, at_s in self._tried_s.items() if frame.pts_s - at_s < SETTLE_S}
        due = (one for one in lines if one not in self._tried_s and _may_scroll(one) and not self.is_piece(one))
        due = (one for one in due if self._watched or not _is_whole(one))
        if line := max(due, key=lambda one: one.track.box.length, default=None):
            self._tried_s[line] = frame.pts_s
            items += self._try(line, recent)
        read = [self._read(item, frame) for item in items]
        self._items = [one for one in self._items if one.last_seen_s > frame.pts_s - 2 * COAST_S] + read
        return read

    def holds(self, box: Box) -> bool:
        """Whether a box lies in a crawl's window, where it shows only a piece of an item."""
        for window in (one.window for one in self._watched if one.crawl.is_moving):
            along, across = window.offset_of(box)
            if abs(across) < 0.7 * window.height and abs(along) < (window.length + box.length - window.height) / 2:
                return True
        return False

    def is_piece(self, line: Line) -> bool:
        return line not in self._items and self.holds(line.track.box)

    def take_vacated(self) -> list[Box]:
        """The windows of the crawls that have just ended. Text may have come to rest there."""
        vacated, self._vacated = self._vacated, []
        return vacated

    def _try(self, line: Line, recent: Sequence[Frame]) -> list[Item]:
        track, now_s = line.track, recent[-1].pts_s
        earlier = next((one for one in reversed(recent) if one.pts_s < now_s - SETTLE_S), recent[0])
        if earlier.pts_s == now_s:
            return []
        if not (scroll := find_scroll(track.box, earlier.plane(track.plane), recent[-1].plane(track.plane))):
            return []
        for one in self._watched:
            if abs(one.window.offset_of(scroll.window)[1]) < one.window.height / 2:
                one.window = one.window.joined(scroll.window)
                return []
        return [] if _is_whole(line) or len(self._watched) >= MAX_CRAWLS else self._start(line, scroll, recent)

    def _start(self, line: Line, scroll: Scroll, recent: Sequence[Frame]) -> list[Item]:
        """Stitches the recent frames too, from the earliest that leads on to the last."""
        track, (x, y) = line.track, line.track.motion.travel
        first, *later = frames = [frame.plane(track.plane) for frame in recent]
        moving_s = -track.box.offset_of(track.box.shifted(x, y))[0] / track.box.height / scroll.caps_per_s
        start_caps, _ = scroll.window.overhang(track.box.shifted(-x, -y))
        rested = abs(start_caps) < 1 and track.born_s + COAST_S < track.seen_s - moving_s > first.pts_s
        if rested:
            scroll = scroll._replace(window=scroll.window.lengthened(start_caps + 0.2, 0))
        crawl, items = Crawl(scroll, frames[-1], first, rested), []
        for frame in later:
            items += crawl.update(frame)
            if not crawl.matches:
                crawl, items = Crawl(scroll, frames[-1], frame, False), []
        self._watched.append(_Watched(crawl, scroll.window, track.plane))
        return items

    def _read(self, item: Item, frame: Frame) -> Line:
        picture = Frame(item.picture, frame.index, frame.pts_s)
        track = Track(item.box, picture)
        line = Line(track, self._recognizer.line_reader(track, False, self._shared))
        line.read_still(picture, item.to_frame, item.first_seen_s)
        return line
