"""Finds a text in the journal that was written over several lines, as that of a square plate is."""

import math
import sqlite3
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import islice, pairwise, product
from typing import NamedTuple

from streamsr.core.folding import MAX_JOINED

MAX_WAYS = 100


class _Line(NamedTuple):
    seq: int
    until_seq: float
    y: float
    id: str


def lines_of(db: sqlite3.Connection, folded: str) -> list[str]:
    """The ids of the lines of one block that were in view together, and make the text from the top down."""

    @cache
    def how_common(part: str) -> int:
        query = "SELECT count(*) FROM (SELECT 1 FROM sightings WHERE folded = ? LIMIT 2000)"
        return int(db.execute(query, (part,)).fetchone()[0])

    def ways(rest: str, most: int) -> Iterator[list[str]]:
        if most < MAX_JOINED and how_common(rest):
            yield [rest]
        for cut in range(1, len(rest) if most > 1 else 0):
            if how_common(rest[:cut]):
                yield from ([rest[:cut], *others] for others in ways(rest[cut:], most - 1))

    found: set[str] = set()
    for parts in islice(ways(folded, MAX_JOINED), MAX_WAYS):
        blocks: dict[str, dict[str, list[_Line]]] = defaultdict(lambda: defaultdict(list))
        for part in set(parts):
            rows = db.execute(
                "SELECT block, seq, latest, ended, y, id FROM sightings INDEXED BY sightings_by_block"
                " WHERE folded = ? AND block IN (SELECT block FROM sightings WHERE folded = ?) ORDER BY seq",
                (part, min(parts, key=how_common)),
            )
            for block, seq, latest, ended, y, sighting in rows:
                blocks[block][part].append(_Line(seq, latest if ended else math.inf, y, sighting))
        for block in blocks.values():
            found.update(_together([block[part] for part in parts]))
    return sorted(found)


def _together(parts: list[list[_Line]]) -> Iterator[str]:
    """Each line is tried with the last that began before it ended, so a busy display costs no more than its lines."""
    for place, lines in enumerate(parts):
        for line in lines:
            ends = [bisect_right(others, line.until_seq, key=lambda one: one.seq) for others in parts]
            choices = [others[max(0, end - 2) : end] for others, end in zip(parts, ends, strict=True)]
            for run in product(*choices[:place], [line], *choices[place + 1 :]):
                at_once = max(one.seq for one in run) < min(one.until_seq for one in run)
                # A plate that moves may be lower by the time that its top line is read, but that is then told first.
                if at_once and all(upper.y < lower.y or upper.seq < lower.seq for upper, lower in pairwise(run)):
                    yield from (one.id for one in run)
