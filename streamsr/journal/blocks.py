"""Finds a text in the journal that was written over several lines, as that of a square plate is."""

import math
import sqlite3
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import islice, pairwise, product
from typing import NamedTuple

from streamsr.core.text import MAX_JOINED

MAX_SPLITS = 100
MAX_ROWS, MAX_BLOCK = 5000, 16
"""For a part of a text, so many of the newest candidate rows are tried, each with so many lines of its block."""


class _Line(NamedTuple):
    seq: int
    until_seq: float
    y: float
    id: str


def lines_of(db: sqlite3.Connection, normalized: str) -> list[str]:
    """Returns the ids of the lines of one block that were in view together, and make the text from the top down."""

    @cache
    def count(part: str) -> int:
        query = "SELECT count(*) FROM (SELECT 1 FROM sightings WHERE normalized = ? LIMIT 2000)"
        return int(db.execute(query, (part,)).fetchone()[0])

    def splits(rest: str, most: int) -> Iterator[list[str]]:
        if most < MAX_JOINED and count(rest):
            yield [rest]
        for cut in range(1, len(rest) if most > 1 else 0):
            if count(rest[:cut]):
                yield from ([rest[:cut], *others] for others in splits(rest[cut:], most - 1))

    found: set[str] = set()
    for parts in islice(splits(normalized, MAX_JOINED), MAX_SPLITS):
        blocks: dict[str, dict[str, list[_Line]]] = defaultdict(lambda: defaultdict(list))
        for part in set(parts):
            rows = db.execute(
                "SELECT block, seq, latest, ended, y, id FROM sightings INDEXED BY sightings_by_block"
                " WHERE normalized = ? AND block IN (SELECT block FROM sightings WHERE normalized = ?) ORDER BY seq",
                (part, min(parts, key=count)),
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
                # A moving plate's top line may be read at a lower place, but it is then published first.
                if at_once and all(upper.y < lower.y or upper.seq < lower.seq for upper, lower in pairwise(run)):
                    yield from (one.id for one in run)


def rows_holding(db: sqlite3.Connection, normalized: str) -> list[str]:
    """Returns the ids of the pairs of lines that hold a part of a text between them, as a square plate's rows may.

    The lower row is found by how it starts. If the text has under three characters of that, the upper must be whole.
    """
    found: set[str] = set()
    for cut in range(1, len(normalized)):
        head, tail = normalized[:cut], normalized[cut:]
        first, other = ("lower", "upper") if len(tail) > 2 else ("upper", "lower")
        starts = "BETWEEN :tail AND :tail || char(1114111)"
        known = starts if first == "lower" else "= :head"
        rows = db.execute(
            f"SELECT upper.id, lower.id FROM (SELECT * FROM sightings"
            f" WHERE normalized {known} ORDER BY seq DESC LIMIT {MAX_ROWS}) AS {first}"
            f" CROSS JOIN sightings AS {other}"
            f" ON {other}.seq IN (SELECT seq FROM sightings WHERE block = {first}.block LIMIT {MAX_BLOCK})"
            f" WHERE lower.normalized {starts} AND substr(upper.normalized, -length(:head)) = :head"
            " AND (upper.y < lower.y OR upper.seq < lower.seq) AND upper.seq != lower.seq"
            " AND (NOT upper.ended OR lower.seq < upper.latest) AND (NOT lower.ended OR upper.seq < lower.latest)",
            {"head": head, "tail": tail},
        )
        found.update(sighting for pair in rows for sighting in pair)
    return sorted(found)
