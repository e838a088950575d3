"""Groups the lines of one sign or plate, and says where each sighting is."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

from streamsr.core.evidence import Placement
from streamsr.core.frame import Frame
from streamsr.core.zones import Area
from streamsr.sightings.line import Line
from streamsr.sightings.sighting import Sighting, outline

MAX_HEIGHT_RATIO, MAX_PITCH = 2.5, 1.3
"""The lines of a block differ in height by at most this, and lie at most so many times their summed heights apart."""
SLIP_CAPS_PER_S, SLIP_SHARE = 2.0, 0.4
"""Their velocities differ by at most so many heights a second, and this share of their speed."""


def are_in_one_block(a: Line, b: Line, now_s: float) -> bool:
    """Whether two lines are stacked as those of one sign are, and move together."""
    first, second = a.track.box_at(now_s), b.track.box_at(now_s)
    along, across = first.offset_of(second)
    tall, short = max(first.height, second.height), min(first.height, second.height)
    if abs(across) > MAX_PITCH * (tall + short) or abs(along) > max(first.length, second.length) / 2:
        return False
    motions = a.track.motion, b.track.motion
    slip = math.dist(*(motion.velocity for motion in motions)) if all(motion.known for motion in motions) else 0
    allowed = SLIP_CAPS_PER_S * tall + SLIP_SHARE * max(math.hypot(*motion.velocity) for motion in motions)
    return first.is_parallel(second) and tall < MAX_HEIGHT_RATIO * short and slip < allowed


class Placer:
    """This works out each sighting's zones and the order of its block's lines, and reports what has changed."""

    def __init__(self, zone_names: Sequence[str]) -> None:
        self._zone_names = zone_names
        self._zones: dict[str, list[str]] = {}

    def changes(self, sightings: Iterable[Sighting], told: set[str], area: Area, frame: Frame) -> dict[str, Placement]:
        """Returns the placements in each block that was just `told` of, and of the sightings that have changed zone."""
        blocks: dict[str, list[Sighting]] = defaultdict(list)
        for sighting in sightings:
            blocks[sighting.block].append(sighting)
        before, self._zones, changed = self._zones, {}, {}
        for members in blocks.values():
            boxes = {one.id: one.line.track.box_at(frame.pts_s) if one.line.visible else one.box for one in members}
            order = sorted(boxes, key=lambda one: boxes[members[0].id].offset_of(boxes[one])[1])
            joined = not told.isdisjoint(boxes)
            for name, box in boxes.items():
                zones = self._zones[name] = [self._zone_names[number] for number in area.zones_at(box)]
                if joined or zones != before.get(name):
                    changed[name] = Placement(zones, order, frame.index, round(frame.pts_s, 3), outline(box))
        return changed
