"""Says each thing once: one `text.new` for a line, however often it is hidden, lost or found again."""

import math
import secrets
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from streamsr.core.geometry import Box, Matrix
from streamsr.core.text import normalized_text
from streamsr.events import TextEvent, TextEventType
from streamsr.recognize.verdict import Verdict
from streamsr.sightings.line import Line
from streamsr.sightings.sameness import TRUSTED, are_alike, is_part

HIDDEN_S = 4.0
"""A sighting ends when its text has been out of sight this long."""
FINDING_S, READING_FRAMES = 0.3, 6
"""And for as long, and as many frames more, as it takes to find it and read it again."""
COMPLETED_WITHIN_S = 1.5
"""A longer reading this soon completes a sighting. Later, the text has changed."""
SURE, GUESS_AFTER_S = 0.9, 1.0
"""A reading that is not sure waits this long for a better one."""
IN_ORDER_WITHIN_S = 0.5
MAX_SIGHTINGS = 2048

OnReading = Callable[[str, Line], None]
"""Told a sighting's id, and the line that has just given it its text."""


def _new_id() -> str:
    return secrets.token_hex(8)


@dataclass(slots=True, eq=False)
class _Sighting:
    id: str
    block: str
    verdict: Verdict
    line: Line | None
    """The line that shows it now, if any does."""
    box: Box
    told_s: float
    velocity: tuple[float, float] = (0.0, 0.0)
    frame: int = 0
    seen_s: float = 0.0
    hidden_s: float = 0.0
    """Since when it is known to have been out of sight."""
    frames: int = 0
    inherited: bool = False
    """Whether the verdict came from an earlier line than this."""

    def keep_up(self, line: Line) -> None:
        track = line.track
        self.box, self.velocity, self.frame, self.seen_s = track.box, track.drift, track.seen_index, track.seen_s
        self.hidden_s = max(track.seen_s, track.missed_s)

    def could_read(self, verdict: Verdict, here: bool) -> bool:
        """Whether another line's verdict, from this place or one near it, is of the same text."""
        completes = here and self.seen_s - self.told_s < COMPLETED_WITHIN_S and is_part(self.verdict, verdict)
        return completes or are_alike(self.verdict, verdict, here)

    def places(self, now_s: float) -> tuple[Box, Box]:
        """Where it is if it stopped, and if it went on."""
        box, unseen_s = self.box, now_s - self.seen_s
        return box, replace(box, x=box.x + unseen_s * self.velocity[0], y=box.y + unseen_s * self.velocity[1])

    def event(self, kind: TextEventType) -> TextEvent:
        return TextEvent(
            type=kind,
            id=self.id,
            block=self.block,
            frame=self.frame,
            pts=round(self.seen_s, 3),
            text=self.verdict.text,
            confidence=math.floor(self.verdict.confidence * 1000) / 1000,
            polygon=(self.box.corners() + 0.5).round(1).tolist(),
            height_px=round(self.box.height, 1),
            frames=self.frames,
        )


def _are_stacked(a: Box, b: Box) -> bool:
    """Whether two lines lie as those of one sign do."""
    along, across = a.offset_of(b)
    tall, short = max(a.height, b.height), min(a.height, b.height)
    overlap = abs(along) < max(a.length, b.length) / 2
    return a.is_parallel(b) and overlap and tall < 2.5 * short and abs(across) < 1.3 * (tall + short)


def _awaits_line_above(line: Line, untold: Iterable[Line]) -> bool:
    """A sign's lines are told from the top down, if that takes only a moment."""
    if line.lost or line.track.seen_s - line.track.born_s > IN_ORDER_WITHIN_S:
        return False
    box = line.track.box
    above = (other.track.box for other in untold if not (other.confirmed or other.lost) and other.track.fusing)
    return any(box.offset_of(other)[1] < -box.height and _are_stacked(box, other) for other in above)


class Sightings:
    def __init__(self, min_confidence: float, on_reading: OnReading | None = None) -> None:
        self._min_confidence, self._on_reading = min_confidence, on_reading or (lambda *_: None)
        self._open: list[_Sighting] = []
        self._told: set[Line] = set()
        """Lines that have shown a sighting. Once lost, they have nothing new to say."""
        self._parts: dict[Line, str] = {}
        """Lines that showed only this part of a hidden sighting. They may drift off with what hides it."""
        self._offered: dict[Line, Verdict] = {}
        """The verdicts that have found no sighting to carry on, and need not look again."""

    def update(self, lines: Iterable[Line], now_s: float, interval_s: float, last: bool = False) -> list[TextEvent]:
        """The events that the lines call for. `interval_s` is the time between frames. `last` ends every sighting."""
        present = dict.fromkeys(lines)
        self._told = {line for line in present if line in self._told} | {s.line for s in self._open if s.line}
        self._parts = {line: part for line, part in self._parts.items() if line in present}
        events: list[TextEvent] = []
        for sighting in self._open.copy():
            if sighting.line not in present:
                sighting.line = None
            if sighting.line:
                sighting.keep_up(sighting.line)
                events += self._revise(sighting, sighting.line)
            elif now_s - sighting.hidden_s > HIDDEN_S + FINDING_S + READING_FRAMES * min(interval_s, 1.0):
                events.append(self._end(sighting))
        shown = {sighting.line for sighting in self._open}
        offered, self._offered = self._offered, {line: line.verdict for line in present if line not in shown}
        waiting = [
            line
            for line, verdict in self._offered.items()
            if verdict.text and (verdict is not offered.get(line) or self._may_tell(line, last))
            if not (line.lost and line in self._told)
        ]
        for line in sorted(waiting, key=lambda line: line.track.box.y):
            if last or not self._may_tell(line, last) or not _awaits_line_above(line, self._offered):
                events += self._introduce(line, now_s, last)
        if last:
            events += [self._end(sighting) for sighting in self._open.copy()]
        return events

    def shown(self) -> dict[str, Line]:
        return {sighting.id: sighting.line for sighting in self._open if sighting.line}

    def hidden(self) -> list[Box]:
        """The places of the signs that are out of sight, and may come back."""
        return [s.box for s in self._open if not s.line and math.hypot(*s.velocity) < s.box.height]

    def resize(self, transform: Matrix) -> None:
        """The picture has changed size, and the sightings' places with it."""
        for sighting in self._open:
            sighting.box, sighting.velocity = sighting.box.mapped(transform), (0.0, 0.0)

    def _end(self, sighting: _Sighting) -> TextEvent:
        self._open.remove(sighting)
        return sighting.event("text.end")

    def _revise(self, sighting: _Sighting, line: Line) -> list[TextEvent]:
        old, new = sighting.verdict, line.verdict
        if new is old or not line.confirmed:
            return []
        if sighting.inherited and not sighting.could_read(new, here=True):
            sighting.line = None  # the line will be introduced again, as another text or as a part of this one
            return []
        same = normalized_text(old.text) == normalized_text(new.text)
        # A line's own later guess rests on more frames, so it need only be about as confident.
        guessing = not sighting.inherited and old.confidence < TRUSTED and not same
        better = new.confidence > old.confidence * (0.7 if guessing else 1)
        if new.confidence < self._min_confidence or not (better or (new.confidence >= TRUSTED and is_part(old, new))):
            return []
        sighting.verdict = replace(new, text=old.text) if same else new
        sighting.frames, sighting.inherited = len(line.track.window), False
        self._on_reading(sighting.id, line)
        return [] if same else [sighting.event("text.update")]

    def _introduce(self, line: Line, now_s: float, last: bool) -> list[TextEvent]:
        """Hand a line the sighting that it carries on, or start one for it."""
        box, verdict = line.track.box_at(now_s), line.verdict
        replaced = []
        for sighting in sorted(self._open, key=lambda s: math.hypot(s.box.x - box.x, s.box.y - box.y)):
            stopped, moved = sighting.places(now_s)
            reach = 2 * box.length + 4 * box.height + math.hypot(*sighting.velocity) * (now_s - sighting.seen_s)
            here = any(max(place.cover(box), box.cover(place)) > 0.5 for place in (stopped, moved))
            if not here and math.hypot(moved.x - box.x, moved.y - box.y) > reach:
                continue
            if (sighting.line and not sighting.line.lost) or line.track.seen_s < sighting.seen_s:
                if here and not line.lost:
                    return []
            elif box.length < 0.9 * sighting.box.length and is_part(verdict, sighting.verdict):
                if here or normalized_text(verdict.text) in normalized_text(sighting.verdict.text):
                    self._parts[line] = normalized_text(verdict.text)
                    return []  # the rest is still hidden
            elif sighting.could_read(verdict, here):
                sighting.line, sighting.inherited = line, True
                sighting.keep_up(line)
                return self._revise(sighting, line)
            elif here:
                replaced.append(sighting)
        if self._parts.get(line) == normalized_text(verdict.text) and math.hypot(*line.track.travel) > 2 * box.height:
            return []
        if not self._may_tell(line, last) or any(verdict.confidence < s.verdict.confidence / 2 for s in replaced):
            return []
        return [self._end(sighting) for sighting in replaced] + self._start(line, box, now_s)

    def _may_tell(self, line: Line, last: bool) -> bool:
        track, confidence = line.track, line.verdict.confidence
        ripe = confidence >= SURE or last or line.lost or track.seen_s - track.born_s >= GUESS_AFTER_S
        return line.confirmed and ripe and confidence >= self._min_confidence

    def _start(self, line: Line, box: Box, now_s: float) -> list[TextEvent]:
        events = [self._end(self._open[0])] if len(self._open) >= MAX_SIGHTINGS else []
        beside = (s.block for s in self._open if s.line and _are_stacked(s.line.track.box_at(now_s), box))
        sighting = _Sighting(_new_id(), next(beside, _new_id()), line.verdict, line, box, now_s)
        sighting.frames = len(line.track.window)
        sighting.keep_up(line)
        self._open.append(sighting)
        self._on_reading(sighting.id, line)
        return [*events, sighting.event("text.new")]
