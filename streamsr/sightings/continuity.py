"""Compares each new reading with the texts that have just gone out of sight, which it may carry on or be a piece of."""

import math
from collections.abc import Iterable

from streamsr.core.frame import Frame
from streamsr.recognize.reading import Reading
from streamsr.sightings import identity
from streamsr.sightings.association import SAME_LINE
from streamsr.sightings.identity import TRUSTED_FROM
from streamsr.sightings.line import COAST_S, MAX_UNSTEADY_S, SETTLE_S, Line
from streamsr.sightings.sighting import Sighting, could_reach
from streamsr.sightings.state import State


def hidden_from(line: Line, sightings: Iterable[Sighting]) -> list[Sighting]:
    """The sightings that were out of sight while the line was seen, the nearest first."""
    box, seen_s = line.track.box, line.track.seen_s
    hidden = (one for one in sightings if not one.line.visible and one.line.track.seen_s <= seen_s)
    return sorted(hidden, key=lambda one: min(math.hypot(at.x - box.x, at.y - box.y) for at in one.places(seen_s)))


def _concerns(sighting: Sighting, line: Line) -> bool:
    track = line.track
    return identity.are_equal(sighting.reading, line.reading) or bool(sighting.place_on(track.box, track.seen_s))


class Continuity:
    """This keeps what has been learnt about the lines that have no sighting, from the texts that came before them."""

    def __init__(self) -> None:
        self._compared: dict[Line, Reading] = {}
        self._pieces: dict[Line, Sighting | None] = {}
        """Lines that show only a piece of a text, each with that text's sighting if it has one."""
        self._doubted: dict[Line, float] = {}
        """Lines that may be a hidden text misread, each with how long it must last to be believed."""
        self._gone: set[Line] = set()

    def update(self, free: list[Line], sightings: list[Sighting], frame: Frame) -> list[tuple[Sighting, Line]]:
        """Takes the lines that have a text and no sighting. Returns those that carry a sighting on, each with it."""
        gone = {line for line in (*free, *(one.line for one in sightings)) if not line.visible}
        more_gone = bool(gone - self._gone)
        compared = {line: was for line, was in self._compared.items() if line.is_junk or not more_gone}
        # A piece that has come to read more is judged afresh.
        grown = {line for line, was in self._compared.items() if len(line.reading.text) > len(was.text)}
        self._pieces = {line: whole for line, whole in self._pieces.items() if line not in grown}
        self._compared, self._gone = {line: line.reading for line in free}, gone
        self._pieces = {line: whole for line, whole in self._pieces.items() if line in self._compared}
        self._doubted = {line: for_s for line, for_s in self._doubted.items() if line in self._compared}
        carried: dict[Sighting, Line] = {}
        for line in free if gone else ():
            if line.reading is not compared.get(line) and line.state is not State.ENDED:
                hidden = [one for one in hidden_from(line, sightings) if one not in carried]
                hidden = [one for one in hidden if _concerns(one, line) and not self._has_given_way(one, line)]
                if sighting := self._compare_with_published(line, hidden, line.track.frame or frame):
                    carried[sighting] = line
                    continue
                for old in free:
                    if old.state is State.LOST and old.track.seen_s < line.track.born_s:
                        self._compare_with_unpublished(line, old, line.track.frame or frame)
        return list(carried.items())

    def believes(self, line: Line, hurried: bool) -> bool:
        """Whether the line may be published as a text of its own. If `hurried`, it will not be seen again in time."""
        lasted = line.settled and line.track.seen_s - line.track.born_s >= self._doubted.get(line, 0.0)
        return line not in self._pieces and (hurried or lasted or line not in self._doubted)

    def is_piece(self, line: Line) -> bool:
        """Whether the line is held back as a piece of a text that is partly hidden."""
        return line in self._pieces

    def shows_piece_of(self, sighting: Sighting) -> bool:
        return any(whole is sighting and piece.visible for piece, whole in self._pieces.items())

    def _has_given_way(self, sighting: Sighting, line: Line) -> bool:
        """Whether another text, which is still to be published, stood in the sighting's place before this line did."""
        left_s, born_s = sighting.line.track.seen_s, line.track.born_s
        between = (
            one
            for one in self._gone
            if one in self._compared and left_s < one.track.born_s <= one.track.seen_s < born_s
        )
        believed = (one for one in between if one.reading.confidence >= TRUSTED_FROM and self.believes(one, False))
        return any(one.track.hits and sighting.place_on(one.track.box, one.track.seen_s) for one in believed)

    def _compare_with_published(self, line: Line, hidden: list[Sighting], frame: Frame) -> Sighting | None:
        box, seen_s, reading = line.track.box, line.track.seen_s, line.reading
        for sighting in hidden:
            if identity.are_equal(sighting.reading, reading) and sighting.could_become(line):
                return sighting
            if not (place := sighting.place_on(box, seen_s)) or (not line.visible and line in self._doubted):
                continue
            part = identity.lies_as_part(reading, box, sighting.reading, place)
            suspect = part or identity.are_similar(reading, sighting.reading)
            if suspect and not identity.has_bare_ground(sighting.line, place, box, frame):
                self._doubted[line] = MAX_UNSTEADY_S
                self._pieces |= {line: sighting} if part else {}
            elif part:
                # Text that changes does so at once. A part that comes much later is more likely being uncovered.
                late = line.first_seen_s - sighting.left_s > COAST_S
                self._doubted.setdefault(line, MAX_UNSTEADY_S if late else SETTLE_S)
        return None

    def _compare_with_unpublished(self, line: Line, old: Line, frame: Frame) -> None:
        box, seen_s = line.track.box, line.track.seen_s
        place = old.track.box_at(seen_s)
        if not could_reach(old, [old.track.box, place], box, seen_s):
            return
        here = place.overlap(box) > SAME_LINE
        # A value that changes stays in its place, so only a line that has moved may differ and be the same.
        moved = not here and math.hypot(old.track.box.x - box.x, old.track.box.y - box.y) > box.height
        alike = moved and identity.may_be_one_text(old.reading, line.reading, same_place=False)
        if alike or identity.are_equal(old.reading, line.reading):
            self._pieces |= {line: self._pieces[old]} if here and old in self._pieces else {}
            line.inherit(old)
        elif identity.is_part(old.reading, line.reading) and (not old.settled or old.is_cut):
            old.end()
            if here and line.is_still:  # It is being typed or uncovered, and may not be whole yet either.
                line.unsettle()
        elif here and identity.lies_as_part(line.reading, box, old.reading, place):
            if not identity.has_bare_ground(old, place, box, frame):
                self._pieces[line] = self._pieces.get(line) or self._pieces.get(old)
            if not old.settled:  # It was being covered too, so it may not have been whole.
                self._pieces.setdefault(old, None)
