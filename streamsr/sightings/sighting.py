"""A sighting is one text, for as long as it stays in view. It may pass from line to line."""

import heapq
import math
import secrets
from collections.abc import Iterable

from streamsr.core.geometry import Box
from streamsr.events import TextEvent, TextEventType
from streamsr.sightings.association import SAME_LINE
from streamsr.sightings.line import Line
from streamsr.track.panning import Panning


def new_id() -> str:
    return secrets.token_hex(8)


def outline(box: Box) -> list[list[float]]:
    """A box's corners as events give them."""
    return [[round(x, 1), round(y, 1)] for x, y in (box.corners() + 0.5).tolist()]


class Sighting:
    """A sighting is what has been published of one text, and the line that shows it or last did."""

    def __init__(self, line: Line, block: str, first_seen_s: float, published_s: float) -> None:
        self.id, self.block, self.line = new_id(), block, line
        self.reading, self.read_from, self.frames = line.reading, line, len(line.track.window)
        self.first_seen_s, self.published_s = first_seen_s, published_s
        self.box = line.track.box
        """Where it was last seen, in the pixels of the current frames."""
        self.known_s = line.last_seen_s
        """When it, or a piece of it, was last known to be there."""
        self.left_s = self.back_s = -math.inf
        """When it last went out of sight, and when it came back. The second is infinite until it does."""
        self.panned = 0.0, 0.0
        """How far the picture has moved since it went out of sight."""
        self.anchors: dict[Sighting, Box] = {}
        """While it is out of sight, this has the places that its neighbours in its block had when it was last seen."""

    def note_seen(self, since_s: float) -> None:
        if self.back_s == math.inf:
            self.back_s, self.anchors = since_s, {}
        self.box, self.known_s = self.line.track.box, self.line.last_seen_s

    def note_hidden(self, mates: Iterable["Sighting"], panning: Panning) -> None:
        self.panned = panning.since(self.line.track.seen_s, self.line.track.motion)
        if self.back_s < math.inf:
            self.left_s, self.back_s = self.line.last_seen_s, math.inf
            nearest = heapq.nsmallest(2, mates, key=lambda mate: abs(self.box.offset_of(mate.box)[1]))
            self.anchors = {mate: mate.line.track.box_at(self.line.track.seen_s) for mate in nearest}

    def places(self, now_s: float) -> list[Box]:
        """Where it would be now: if it stopped, if it went on, and if it kept its place in the scene or its block."""
        track, box = self.line.track, self.box
        moves = [(0.0, 0.0), track.motion.shift(now_s - track.seen_s), self.panned]
        moves += [(mate.box.x - was.x, mate.box.y - was.y) for mate, was in self.anchors.items() if mate.line.visible]
        return [box.shifted(*move) for move in moves]

    def place_on(self, box: Box, now_s: float) -> Box | None:
        """Which of its places a box lies on, if any."""
        place = max(self.places(now_s), key=lambda one: one.cover(box) + box.cover(one))
        return place if place.overlap(box) > SAME_LINE else None

    def could_become(self, line: Line) -> bool:
        """Whether it could have come to that line's place while out of sight."""
        if line.track.born_s < self.line.track.seen_s:  # They were in view together, so only a rival could be it.
            return bool(self.place_on(line.track.box, line.track.seen_s))
        return could_reach(self.line, self.places(line.track.seen_s), line.track.box, line.track.seen_s)

    def event(self, kind: TextEventType) -> TextEvent:
        track = self.line.track
        return TextEvent(
            type=kind,
            id=self.id,
            block=self.block,
            frame=track.seen_index,
            pts=round(track.seen_s, 3),
            text=self.reading.text,
            confidence=math.floor(self.reading.confidence * 1000) / 1000,
            polygon=outline(self.box),
            height_px=round(self.box.height, 1),
            frames=self.frames,
            first_seen=round(self.first_seen_s, 3),
            last_seen=round(self.line.last_seen_s, 3),
        )


def could_reach(line: Line, places: list[Box], box: Box, now_s: float) -> bool:
    """A line that was seen only once has no known velocity, and may be anywhere. Any other keeps near its path."""
    motion, size = line.track.motion, max(box.length, line.track.box.length) + 4 * box.height
    slack = size + math.hypot(*motion.shift(now_s - line.track.seen_s)) / 2
    stopped, *others = (math.hypot(place.x - box.x, place.y - box.y) for place in places)
    return not motion.known or stopped < size or min(others) < slack
