"""Publishes each text once: one `text.new`, however often it is hidden, lost or found again."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace

from streamsr.core.frame import Frame
from streamsr.core.geometry import Box, Matrix
from streamsr.events import TextEvent
from streamsr.sightings import identity
from streamsr.sightings.association import READABLE_FROM, SAME_LINE, lies_within
from streamsr.sightings.blocks import are_in_one_block
from streamsr.sightings.continuity import Continuity, hidden_from
from streamsr.sightings.identity import TRUSTED_FROM
from streamsr.sightings.line import COAST_S, SETTLE_S, Line
from streamsr.sightings.sighting import Sighting, could_reach, new_id
from streamsr.sightings.state import State
from streamsr.track.panning import Panning

HIDDEN_S = 4.0
"""A sighting ends when its text has been out of sight this long, and could not be found again meanwhile."""
COMPLETED_WITHIN_S = 1.5
"""Text that gains an end this soon after its event was not yet whole. Later, it has changed."""
GUESS_BELOW, GUESS_AFTER_S = 0.9, 1.0
"""A reading with less confidence waits this long for a better one."""
BLOCK_WITHIN_S = 0.5
"""A young line waits this long for the rest of its block, so that they are published together, from the top down."""
MAX_SIGHTINGS = 2048

OnReading = Callable[[str, Line], None]
"""This is told a sighting's id, and the line that has just given it its text."""


def _is_ready(line: Line, now_s: float, hurried: bool) -> bool:
    """Whether waiting would neither show the line to be a piece, nor improve a poor reading."""
    track = line.track
    if any(rival.state is State.TENTATIVE or (rival.state is State.LOST and rival.is_unread) for rival in line.rivals):
        return hurried and all(rival.reader.reads for rival in line.rivals)
    if hurried or not line.visible:
        # What follows a lost line in its place needs this long to show that the line was only a piece.
        return (hurried or now_s - track.seen_s >= 1.5 * SETTLE_S) and (line.settled or not line.is_unsteady)
    improving = line.reading.confidence < GUESS_BELOW and track.seen_s - track.born_s < GUESS_AFTER_S
    settled = line.settled or line.state is not State.TENTATIVE
    return settled and not improving and (line.is_still or not line.is_cut)


def _awaits_whole(line: Line, lines: list[Line]) -> bool:
    """Whether a longer line that holds its text is still being read."""
    box, reading = line.track.box, (one for one in lines if one.state is State.TENTATIVE and one.reading.text)
    return any(
        one.track.box.overlap(box) > SAME_LINE and identity.is_part(line.reading, one.reading) for one in reading
    )


def _is_followed(lost: Line, lines: list[Line]) -> bool:
    box, seen_s = lost.track.box, lost.track.seen_s
    return not lost.visible and any(
        one.track.born_s > seen_s and one.track.box.overlap(box) > SAME_LINE for one in lines
    )


class Sightings:
    """This holds the open sightings of one source, and turns the lines' readings into their events."""

    def __init__(self, min_confidence: float, on_reading: OnReading | None = None) -> None:
        self._min_confidence, self._on_reading = min_confidence, on_reading or (lambda *_: None)
        self._open: list[Sighting] = []
        self._continuity, self._panning = Continuity(), Panning()
        self._events: list[TextEvent] = []
        self._just_ended: list[Sighting] = []

    def __iter__(self) -> Iterator[Sighting]:
        return iter(self._open)

    def with_just_ended(self) -> list[Sighting]:
        """The open sightings, and those that the last update both told of and ended."""
        return self._open + self._just_ended

    def update(self, lines: list[Line], frame: Frame, interval_s: float, last: bool = False) -> list[TextEvent]:
        """The events that the lines call for. `interval_s` is the time between frames. `last` ends every sighting."""
        now_s, self._just_ended = frame.pts_s, []
        awaited = (line for line in lines if line.reading.confidence >= READABLE_FROM)
        if all(line.visible for line in (*awaited, *(sighting.line for sighting in self._open))):
            self._panning.pause()
        else:
            self._panning.step(frame)
        for sighting in self._open.copy():
            if not self._keep_up(sighting, now_s, interval_s):
                self._end(sighting)
        for sighting, line in self._continuity.update(self._free(lines), self._open, frame):
            self._carry_on(sighting, line)
        hurried = last or interval_s >= COAST_S  # Frames this far apart leave no time to wait for the next.
        free = [line for line in self._free(lines) if self._continuity.believes(line, hurried)]
        sure = [line for line in free if line.reading.confidence >= self._min_confidence and not line.is_speck]
        ready = [line for line in sure if _is_ready(line, now_s, hurried)]
        # A lost line need wait no longer once what has followed it is ready, and it must be told first.
        ready += [
            line for line in sure if line not in ready and _is_followed(line, ready) and _is_ready(line, now_s, True)
        ]
        ready = [
            line for line in ready if not (lies_within(line, lines) or (not hurried and _awaits_whole(line, lines)))
        ]
        unready = [line for line in free if line.state is State.TENTATIVE and line not in ready] if ready else []
        for line in sorted(ready, key=lambda line: (math.inf if line.visible else line.track.seen_s, line.track.box.y)):
            young = not hurried and line.visible and now_s - line.track.born_s < BLOCK_WITHIN_S
            if not (young and any(are_in_one_block(line, other, now_s) for other in unready)):
                self._publish(line, now_s)
        for sighting in self._open.copy() if last else ():
            self._end(sighting)
        events, self._events = self._events, []
        return events

    def hidden(self) -> list[Box]:
        """The places of the signs that are out of sight, and may come back."""
        hidden = (one for one in self._open if not one.line.visible)
        return [one.box.shifted(*one.panned) for one in hidden if one.line.track.motion.speed < one.box.height]

    def is_piece(self, line: Line) -> bool:
        return self._continuity.is_piece(line)

    def resize(self, transform: Matrix) -> None:
        """The picture has changed size, and the sightings' places with it."""
        for sighting in self._open:
            sighting.box, sighting.anchors = sighting.box.mapped(transform), {}
            sighting.known_s = max(sighting.known_s, sighting.line.last_seen_s)

    def _free(self, lines: list[Line]) -> list[Line]:
        """The lines that have a text and no sighting."""
        taken = {sighting.line for sighting in self._open}
        return [line for line in lines if line.reading.text and line.state is not State.ENDED and line not in taken]

    def _mates(self, sighting: Sighting) -> list[Sighting]:
        return [other for other in self._open if other.block == sighting.block and other is not sighting]

    def _keep_up(self, sighting: Sighting, now_s: float, interval_s: float) -> bool:
        """Goes with the sighting's line, or with the rival that has beaten it. Returns whether the sighting goes on."""
        while successor := sighting.line.successor:
            if any(other.line is successor for other in self._open):
                return False
            sighting.line = successor
        line = sighting.line
        if line.visible or line.last_seen_s > sighting.known_s:
            sighting.note_seen(line.last_seen_s)
        came_later = line.appeared and line.first_seen_s > sighting.published_s + COMPLETED_WITHIN_S
        is_new = came_later and line is not sighting.read_from and line.settled
        if is_new and not identity.may_be_one_text(sighting.reading, line.reading, same_place=True):
            return False
        self._revise(sighting)
        if not line.visible:
            sighting.note_hidden(self._mates(sighting), self._panning)
            sighting.known_s = now_s if self._continuity.shows_piece_of(sighting) else sighting.known_s
        finding_s = COAST_S + SETTLE_S + min(2 * interval_s, HIDDEN_S)
        return line.visible or now_s - sighting.known_s <= HIDDEN_S + finding_s

    def _revise(self, sighting: Sighting) -> None:
        line, old, new = sighting.line, sighting.reading, sighting.line.reading
        if new is old or new.confidence < self._min_confidence or not new.text:
            return
        same = identity.are_equal(old, new)
        if not same and line.visible and not line.settled:
            return
        # A later guess rests on more frames, so it need only be about as confident.
        better = new.confidence > old.confidence * (0.7 if old.confidence < TRUSTED_FROM and not same else 1)
        if better or (new.confidence >= TRUSTED_FROM and new.support > old.support + 0.5 and not same):
            sighting.reading = replace(new, text=old.text) if same else new
            sighting.read_from, sighting.frames = line, len(line.track.window)
            self._on_reading(sighting.id, line)
            if not same:
                self._events.append(sighting.event("text.update"))

    def _publish(self, line: Line, now_s: float) -> None:
        """Starts a sighting, unless the line carries one on. Those that it replaces end first."""
        box, seen_s, reading, replaced = line.track.box, line.track.seen_s, line.reading, []
        for sighting in hidden_from(line, self._open):
            here = bool(sighting.place_on(box, seen_s))
            brief = sighting.line.last_seen_s - sighting.published_s < COMPLETED_WITHIN_S
            completes = here and brief and identity.is_part(sighting.reading, reading)
            alike = identity.may_be_one_text(sighting.reading, reading, here) and sighting.could_become(line)
            if completes or alike:
                return self._carry_on(sighting, line)
            replaced += [sighting] * here
        if not line.visible and self._was_published_since(line, now_s):
            return line.end()
        if any(reading.confidence < sighting.reading.confidence / 2 for sighting in replaced):
            return None
        first_seen_s = max([line.first_seen_s, *(min(one.line.last_seen_s, line.track.born_s) for one in replaced)])
        others = (one for one in replaced if not identity.is_part(reading, one.reading))
        ended = dict.fromkeys([*replaced, *(mate for one in others for mate in self._left_with(one, line))])
        for sighting in ended:
            self._end(sighting)
        back = (one for one in ended if one.line.visible and one.line.reading.text)
        starts = {one.line: one.back_s for one in back if one.line.reading.confidence >= self._min_confidence}
        for one, since_s in sorted((starts | {line: first_seen_s}).items(), key=lambda item: item[0].track.box.y):
            self._start(one, since_s, now_s)
        return None

    def _was_published_since(self, lost: Line, now_s: float) -> bool:
        """Whether a later line of the same text has been published while this one waited."""
        places = [lost.track.box, lost.track.box_at(now_s)]
        later = (one for one in self._open if one.line.visible or one.line.track.seen_s > lost.track.seen_s)
        alike = (one for one in later if identity.may_be_one_text(one.reading, lost.reading, same_place=False))
        return any(could_reach(lost, places, one.box, now_s) for one in alike)

    def _left_with(self, sighting: Sighting, line: Line) -> list[Sighting]:
        """The rest of its block, if all of that left with it, and none came back long before the line that replaces it.

        Another thing has then taken their place.
        """
        mates, left_s = self._mates(sighting), sighting.left_s
        away_until_s = max(left_s + SETTLE_S, line.first_seen_s - COMPLETED_WITHIN_S)
        together = all(abs(mate.left_s - left_s) < COAST_S and mate.back_s > away_until_s for mate in mates)
        return mates if together else []

    def _carry_on(self, sighting: Sighting, line: Line) -> None:
        sighting.line.end()
        sighting.line = line
        sighting.note_seen(line.first_seen_s)
        self._revise(sighting)

    def _start(self, line: Line, first_seen_s: float, now_s: float) -> None:
        if len(self._open) >= MAX_SIGHTINGS:
            self._end(self._open[0])
        together = (one for one in self._open if one.line.visible or one.line.track.seen_s == line.track.seen_s)
        blocks = [one.block for one in together if are_in_one_block(one.line, line, line.track.seen_s)] or [new_id()]
        sighting = Sighting(line, self._merged(blocks), first_seen_s, now_s)
        self._open.append(sighting)
        self._on_reading(sighting.id, line)
        self._events.append(sighting.event("text.new"))

    def _merged(self, blocks: list[str]) -> str:
        """The blocks that a new line joins become the largest of them."""
        members = [one for one in self._open if one.block in blocks] if len(set(blocks)) > 1 else []
        block = Counter(one.block for one in members).most_common(1)[0][0] if members else blocks[0]
        unsent = {event.id: number for number, event in enumerate(self._events)} if members else {}
        for one in (one for one in members if one.block != block):
            one.block = block
            if one.id in unsent:
                self._events[unsent[one.id]] = replace(self._events[unsent[one.id]], block=block)
            else:
                self._on_reading(one.id, one.read_from)
                self._events.append(one.event("text.update"))
        return block

    def _end(self, sighting: Sighting) -> None:
        self._open.remove(sighting)
        self._just_ended += [sighting] * any(event.id == sighting.id for event in self._events)
        self._events.append(sighting.event("text.end"))
        sighting.anchors = {}
        if not sighting.line.visible:
            sighting.line.end()
