"""Finds the plates among the trails, and groups the trails that are on one vehicle, or on any other one thing."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import NamedTuple

from streamsr.core.plates import Plate, PlateFormats
from streamsr.core.text import unmarked
from streamsr.sightings.trail import Trail, distance, gap_caps

ROW_GAP_CAPS, ROW_HEIGHT_RATIO = 1.2, 1.7
"""The parts of one plate are at most this far apart, and differ in height by at most this factor."""
REACH_CAPS = 12.0
"""Lines that move together are on one thing if they are this near. Unread text is small, so it reaches twice as far."""
BESIDE_CAPS = 3.0
"""No other vehicle is this near, so a second text there that fits a format is only lettering."""
UNDERNEATH = 2.0
"""Lettering is seldom below its plate, so that counts as this much further."""
RESUME_S = 1.5
"""A line that is not known by its text may carry on one that was lost this long ago."""
GUESS_FROM = 0.5


class Found(NamedTuple):
    """This is a plate, and the trails of its parts in reading order."""

    plate: Plate
    trails: tuple[Trail, ...]

    @property
    def confidence(self) -> float:
        return min(trail.reading.confidence for trail in self.trails)

    @property
    def merit(self) -> float:
        """A longer plate is less likely to be lettering that fits by chance, or a part of another."""
        return len(unmarked(self.plate.text)) - self.plate.cost / 2 + 4 * self.confidence


@dataclass(eq=False, slots=True)
class Vehicle:
    """A vehicle is the trails of one thing, and the plates among them."""

    trails: list[Trail]
    plates: list[Found] = field(default_factory=list)

    @property
    def best(self) -> Found | None:
        return max(self.plates, key=lambda found: found.merit, default=None)


def rows_beside(trail: Trail, trails: Sequence[Trail]) -> list[Trail]:
    """Returns the trails that lie as another part of this one's plate would."""
    return [other for other in trails if _parts(trail, other) or _parts(other, trail)]


def group(trails: Sequence[Trail], formats: PlateFormats) -> list[Vehicle]:
    """Joins the closest first, and never two different plates. The trails come in the order of their `company`."""
    owners = {trail: Vehicle([trail]) for trail in trails}
    plates = _plates(trails, formats)
    for found in plates.values():
        owners.update(dict.fromkeys(found.trails, Vehicle(list(found.trails), [found])))
    links = [(cost, a, b) for a, b in combinations(trails, 2) if (cost := _link(a, b, plates)) < math.inf]
    for cost, a, b in sorted(links, key=lambda link: link[0]):
        first, second = owners[a], owners[b]
        side_by_side = cost <= BESIDE_CAPS and all(
            one in plates and plates[one].confidence >= GUESS_FROM for one in (a, b)
        )
        if first is not second and (side_by_side or not _are_two(first, second)):
            first.trails += second.trails
            first.plates += second.plates
            owners.update(dict.fromkeys(second.trails, first))
    return list(dict.fromkeys(owners.values()))


def _are_two(first: Vehicle, second: Vehicle) -> bool:
    a, b = first.best, second.best
    if not (a and b) or min(a.confidence, b.confidence) < GUESS_FROM:
        return False
    shorter, longer = sorted((unmarked(a.plate.text), unmarked(b.plate.text)), key=len)
    return shorter not in longer


def _parts(a: Trail, b: Trail) -> tuple[Trail, Trail] | None:
    """Returns the two in reading order, if they lie as the rows or the halves of a plate do."""
    if not (company := a.company.get(b)) or not company.is_rigid:
        return None
    first, second = company.latest
    heights = sorted((first.height, second.height))
    if gap_caps(first, second) > ROW_GAP_CAPS or heights[1] > ROW_HEIGHT_RATIO * heights[0]:
        return None
    along, across = first.offset_of(second)
    if abs(across) > heights[0] / 2:
        return ((a, b) if across > 0 else (b, a)) if abs(along) < max(first.length, second.length) / 2 else None
    return ((a, b) if along > 0 else (b, a)) if first.overlap(second) < 0.2 else None


def _plates(trails: Sequence[Trail], formats: PlateFormats) -> dict[Trail, Found]:
    """Each trail is part of at most one plate."""

    def candidates() -> Iterator[tuple[Trail, ...]]:
        yield from ((trail,) for trail in trails)
        yield from filter(None, (_parts(a, b) for a, b in combinations(trails, 2)))

    read = (parts for parts in candidates() if all(part.reading.text for part in parts))
    fitted = [Found(plate, parts) for parts in read if (plate := formats.fit(*(one.reading.text for one in parts)))]
    plates: dict[Trail, Found] = {}
    for found in sorted(fitted, key=lambda found: -found.merit):
        if plates.keys().isdisjoint(found.trails):
            plates.update(dict.fromkeys(found.trails, found))
    return plates


def _link(a: Trail, b: Trail, plates: dict[Trail, Found]) -> float:
    """Returns the cost of taking two trails to be on one thing, as a distance in heights."""
    company, first, second = a.company.get(b), plates.get(a), plates.get(b)
    if first and second and unmarked(first.plate.text) == unmarked(second.plate.text):
        return 0.0
    if company:
        if not company.is_rigid or company.gap_caps > REACH_CAPS * (1 if a.sighting and b.sighting else 2):
            return math.inf
        lower = b if company.latest[1].y > company.latest[0].y else a
        return company.gap_caps * (UNDERNEATH if (first or second) and lower not in plates else 1)
    a, b = sorted((a, b), key=lambda trail: trail.last_s)
    # They were never in view together. Anything that they are seen beside says more than this.
    if a.sighting and a.sighting is b.sighting:
        return UNDERNEATH * REACH_CAPS
    if b.first_s - a.last_s > RESUME_S and a.last_s - a.stood_from_s < RESUME_S:
        return math.inf
    (x, y), step = a.line.track.motion.velocity, (b.box.x - b.first_box.x, b.box.y - b.first_box.y)
    if x * step[0] + y * step[1] < 0 and a.last_s - a.stood_from_s < RESUME_S:
        return math.inf  # One vehicle has come in where another went out.
    expected = a.box if b.first_s - a.last_s > RESUME_S else a.line.track.box_at(b.first_s)
    away = distance(expected, b.first_box) / max(a.box.length, b.first_box.length)
    return UNDERNEATH * REACH_CAPS + 1 + away if away < 1 else math.inf
