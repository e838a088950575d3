"""Publishes one passage for each thing that moves through the picture with text on it."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import combinations, groupby

from streamsr.core.evidence import Crops
from streamsr.core.frame import Frame
from streamsr.core.plates import ANY, plate_formats
from streamsr.core.zones import Area
from streamsr.events import Passage
from streamsr.sightings.line import Line
from streamsr.sightings.sighting import Sighting, new_id
from streamsr.sightings.sightings import HIDDEN_S
from streamsr.sightings.state import State
from streamsr.sightings.trail import MAX_ENTRIES, Company, Trail, looks_like_text
from streamsr.sightings.vehicles import Found, Vehicle, group, rows_beside

REVIEW_S, IDLE_REVIEW_S = 0.1, 1.0
OTHER_ROW_S = 0.8
"""What may be one row of a plate waits this long for the other."""
HIDDEN_PER_STOOD, MAX_HIDDEN_S = 3.0, 12 * 3600.0
"""What vanishes where it stood is hidden, and has not left, for this many times as long as it stood."""
BETTER_PICTURE = 1.2
MAX_TRAILS = 96
"""No more trails than this are grouped. Beyond it, the oldest passage that is out of sight ends early."""

Picture = Callable[[Line, Frame], Crops | None]


class Passages:
    """This makes the passages of one source from its lines and sightings."""

    def __init__(self, plates: Sequence[str], zones: Sequence[str], min_confidence: float, picture: Picture) -> None:
        """`plates` are the codes of the countries to expect. Without any, no passage has a plate."""
        self._formats, self._has_plates = plate_formats(*plates or [ANY]), bool(plates)
        self._zones, self._min_confidence, self._picture = zones, min_confidence, picture
        self._tracked: dict[Line, Trail] = {}
        self._trails: list[Trail] = []
        """Those that may be part of a passage, in the order in which that was found."""
        self._open: dict[str, Passage] = {}
        self._crops: dict[str, Crops] = {}
        self._began_s: float | None = None
        self._reviewed_s = -math.inf

    def is_due(self, now_s: float, is_busy: bool) -> bool:
        """Whether time alone calls for an update. Any event of a sighting calls for one too."""
        return now_s - self._reviewed_s >= (REVIEW_S if is_busy or self._trails else IDLE_REVIEW_S)

    def update(
        self, lines: Iterable[Line], sightings: Iterable[Sighting], area: Area, frame: Frame, last: bool = False
    ) -> list[Passage]:
        """Returns the passages that have changed or ended. `last` ends them all."""
        self._reviewed_s = frame.pts_s
        self._began_s = frame.pts_s if self._began_s is None else self._began_s
        by_line = {sighting.line: sighting for sighting in sightings}
        self._track(dict.fromkeys([*lines, *by_line]), by_line, area, frame)
        before, self._open, events = self._open, {}, list[Passage]()
        vehicles = group(self._trails, self._formats)
        for vehicle in sorted(vehicles, key=lambda one: min(trail.first_s for trail in one.trails)):
            is_crowded_out = len(self._trails) >= MAX_TRAILS and not any(one.line.visible for one in vehicle.trails)
            ended = last or is_crowded_out or self._has_left(vehicle, frame.pts_s)
            events += self._publish(vehicle, before, frame, ended)
            if ended:
                self._drop(vehicle.trails)
        if last:
            self._tracked, self._began_s, self._reviewed_s = {}, None, -math.inf
        return events + [replace(one, type="passage.cancel") for one in before.values()]

    def take_crops(self) -> dict[str, Crops]:
        """Returns the pictures of the passages that were last returned, by their ids."""
        crops, self._crops = self._crops, {}
        return crops

    def _track(self, lines: Iterable[Line], sightings: dict[Line, Sighting], area: Area, frame: Frame) -> None:
        """Carries each trail on, and starts one for each new line that may be text."""
        for line in [line for line in self._tracked if line.state is State.ENDED and line not in sightings]:
            trail = self._tracked.pop(line)
            while line.successor:
                line = line.successor
            if line is not trail.line:
                both = dict.fromkeys([trail, self._tracked.get(line, trail)])
                kept, *others = sorted(both, key=lambda one: (not one.passage, one not in self._trails, one.first_s))
                self._drop(others)
                kept.hand_over(line)
                self._tracked[line] = kept
        for line in lines:
            sighting = sightings.get(line)
            if line not in self._tracked and (sighting or looks_like_text(line)) and line.state is not State.ENDED:
                self._tracked[line] = self._resumed(line, sighting) or Trail(line)
            if line in self._tracked:
                trail = self._tracked[line]
                trail.update(sighting, area.zones_at(line.track.box))
                if trail not in self._trails and len(self._trails) < MAX_TRAILS and self._matters(trail):
                    self._trails.append(trail)
        shown = [trail for trail in self._trails if trail.line.state is not State.ENDED]
        for a, b in combinations(shown, 2):
            _keep_company(a, b)
        for trail in shown:
            if trail.line.visible or not trail.pictures:
                self._take_pictures(trail, frame)

    def _resumed(self, line: Line, sighting: Sighting | None) -> Trail | None:
        """Returns the trail that a line takes up where it stood, so that a parked vehicle gathers no more of them."""
        for trail in self._trails if sighting else ():
            stood = trail.last_s - trail.stood_from_s > OTHER_ROW_S and trail.box.overlap(line.track.box) > 0.5
            if stood and not trail.line.visible and trail.reading.text == line.reading.text:
                self._tracked.pop(trail.line, None)
                trail.hand_over(line)
                return trail
        return None

    def _matters(self, trail: Trail) -> bool:
        """A plate matters even if it has not moved, since the rules on lists are about it."""
        text, formats = trail.reading.text, self._formats
        if self._has_plates and trail.sighting and (formats.fit(text) or formats.may_be_a_row(text)):
            return True
        return trail.has_moved and (trail.is_text if self._has_plates or self._zones else bool(trail.sighting))

    def _take_pictures(self, trail: Trail, frame: Frame) -> None:
        if (quality := trail.quality) > BETTER_PICTURE * trail.pictured_quality:
            trail.pictures, trail.pictured_quality = self._picture(trail.line, frame) or trail.pictures, quality

    def _drop(self, trails: Sequence[Trail]) -> None:
        self._trails = [trail for trail in self._trails if trail not in trails]
        for trail in trails:
            trail.company = {}
            if self._tracked.get(trail.line) is trail:
                del self._tracked[trail.line]
            for other in self._trails:
                other.company.pop(trail, None)

    def _has_left(self, vehicle: Vehicle, now_s: float) -> bool:
        if any(trail.line in self._tracked for trail in vehicle.trails):
            return False
        latest = max(vehicle.trails, key=lambda trail: trail.last_s)
        stood_s = (latest.last_s - latest.stood_from_s) * any(trail.has_moved for trail in vehicle.trails)
        return now_s - latest.last_s > min(max(HIDDEN_S, HIDDEN_PER_STOOD * stood_s), MAX_HIDDEN_S)

    def _publish(self, vehicle: Vehicle, before: dict[str, Passage], frame: Frame, ended: bool) -> list[Passage]:
        """Returns a vehicle's event, if there is news of it. It takes its earlier state out of `before`."""
        found, trails = self._sure_plate(vehicle, frame.pts_s, ended), vehicle.trails
        assert self._began_s is not None
        came = found is not None and min(trail.first_s for trail in trails) > self._began_s + HIDDEN_S / 2
        is_passage = came or any(trail.has_moved for trail in trails)
        if not (is_passage or (found and not ended)):
            return []
        leading = list(found.trails) if found else [max(trails, key=lambda trail: trail.last_s - trail.first_s)]
        known = next((trail.passage for trail in [*leading, *trails] if trail.passage in before), None)
        old = before.pop(known) if known else None
        event = self._event(known or new_id(), vehicle, found, leading, frame)
        for trail in trails:
            trail.passage = event.id
        if not ended:
            self._open[event.id] = event
            if old and (old.plate, old.zones, old.lines) == (event.plate, event.zones, event.lines):
                return []
        pictured = [trail for trail in leading if trail.pictures] if found else [one for one in trails if one.pictures]
        if pictured and (crops := max(pictured, key=lambda one: one.pictured_quality * one.box.length).pictures):
            self._crops[event.id] = crops
        return [replace(event, type="passage") if ended else event]

    def _sure_plate(self, vehicle: Vehicle, now_s: float, ended: bool) -> Found | None:
        """Returns the vehicle's plate once all of it has been published, and nothing more of it can be expected."""
        found = vehicle.best
        if not (self._has_plates and found and found.confidence >= self._min_confidence):
            return None
        if not all(trail.sighting for trail in found.trails):
            return None
        first = found.trails[0]
        if len(found.trails) == 1 and self._formats.may_be_a_row(first.reading.text):
            others = rows_beside(first, vehicle.trails)
            if any(other.reading.confidence < self._min_confidence for other in others):
                return None
            if not ended and now_s - first.first_s < OTHER_ROW_S:
                return None
        return found

    def _event(self, name: str, vehicle: Vehicle, found: Found | None, leading: list[Trail], frame: Frame) -> Passage:
        published = {trail.sighting: trail for trail in _reading_order(vehicle.trails) if trail.sighting}
        lines = [{"id": sighting.id, "text": sighting.reading.text} for sighting in published]
        confidence = min((sighting.reading.confidence for sighting in published), default=0.0)
        return Passage(
            type="passage.update",
            id=name,
            plate=found.plate.text if found else None,
            text=found.plate.text if found else " ".join(line["text"] for line in lines),
            confidence=math.floor(1000 * (found.confidence if found else confidence)) / 1000,
            lines=lines,
            zones=[self._zones[zone] for zone in _zones_entered(leading[-1], vehicle.trails)],
            first_seen=round(min(trail.first_s for trail in vehicle.trails), 3),
            last_seen=round(max(trail.last_s for trail in vehicle.trails), 3),
            frame=frame.index,
            pts=round(frame.pts_s, 3),
            country=found.plate.country if found else None,
        )


def _keep_company(a: Trail, b: Trail) -> None:
    """Notes where two trails were at the last moment that both were seen, if there was one."""
    at_s = min(a.line.track.seen_s, b.line.track.seen_s)
    if at_s >= max(a.line.track.born_s, b.line.track.born_s) or (a.line.visible and b.line.visible):
        at_s = max(a.line.track.seen_s, b.line.track.seen_s) if a.line.visible and b.line.visible else at_s
        boxes = a.line.track.box_at(at_s), b.line.track.box_at(at_s)
        a.company.setdefault(b, Company(boxes, boxes)).note(*boxes)


def _reading_order(trails: list[Trail]) -> list[Trail]:
    def lines_above(trail: Trail) -> int:
        pairs = [company.latest for other, company in trail.company.items() if other in trails]
        pairs += [other.company[trail].latest[::-1] for other in trails if trail in other.company]
        return sum(own.offset_of(other)[1] < 0 for own, other in pairs)

    return sorted(trails, key=lambda trail: (lines_above(trail), trail.first_s))


def _zones_entered(leading: Trail, trails: list[Trail]) -> list[int]:
    """A vehicle is where its leading line is. Another line only carries that way on at either end.

    A line above it may be in another zone all along, and that says nothing of the direction.
    """
    same = [trail for trail in trails if trail is leading or (leading.sighting and trail.sighting is leading.sighting)]
    way = [zone for _, zone in sorted(entry for trail in same for entry in trail.entries)]
    befores, afters = [list[int]()], [list[int]()]
    for trail in (trail for trail in trails if trail not in same):
        own = [zone for _, zone in trail.entries]
        if not way or trail.last_s < min(one.first_s for one in same):
            befores.append(own)
        elif trail.first_s > max(one.last_s for one in same):
            afters.append(own)
        else:
            befores.append(own[: own.index(way[0])] if way[0] in own else [])
            afters.append(own[len(own) - own[::-1].index(way[-1]) :] if way[-1] in own else [])
    # While the leading line is in view, it will soon be seen to go there itself.
    after = [] if any(one.line.visible for one in same) else max(afters, key=len)
    return [zone for zone, _ in groupby([*max(befores, key=len), *way, *after])][:MAX_ENTRIES]
