"""What the page needs of the journal beside its items: the names to filter by, and a value's course for a chart."""

import sqlite3
import time
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from streamsr.journal.history import TABLES

MAX_NAMES, MAX_POINTS = 4000, 400


class Point(NamedTuple):
    """A point stands for the readings in one stretch of time."""

    time_s: float
    """This is the time of the last of them."""
    value: float | None
    """This is the last reading, which is None if the display was unreadable."""
    least: float | None
    most: float | None


def cameras(db: sqlite3.Connection) -> set[str]:
    return {name for table in TABLES.values() for name in islice(_distinct(db, table, "camera"), MAX_NAMES)}


def rules(db: sqlite3.Connection) -> set[str]:
    return set(islice(_distinct(db, "alerts", "rule"), MAX_NAMES))


def values(db: sqlite3.Connection) -> set[tuple[str, str]]:
    """Returns the camera and the name of each."""
    having = _distinct(db, "value_log", "camera")
    return set(islice(((one, name) for one in having for name in _distinct(db, "value_log", "name", one)), MAX_NAMES))


def series(db: sqlite3.Connection, camera: str, name: str, since_s: float, until_s: float) -> list[Point]:
    """Returns the points oldest first. The first is the reading that held at `since_s`, if there was one."""
    rows, bounds = "FROM value_log WHERE camera = :camera AND name = :name", {"camera": camera, "name": name}
    span = bounds | {"since": since_s, "until": until_s, "step": max(until_s - since_s, 1e-3) / MAX_POINTS}
    before = db.execute(
        f"SELECT :since, value, value, value {rows} AND time_s < :since ORDER BY time_s DESC LIMIT 1", span
    )
    within = db.execute(
        "SELECT time_s, value, least, most FROM (SELECT max(seq) AS seq, min(value) AS least, max(value) AS most"
        f" {rows} AND time_s BETWEEN :since AND :until GROUP BY CAST((time_s - :since) / :step AS INTEGER))"
        " CROSS JOIN value_log USING (seq) ORDER BY time_s",
        span,
    )
    return [Point(*row) for row in (*before, *within)]


def span_s(db: sqlite3.Connection, camera: str, name: str) -> tuple[float, float]:
    """Returns the times of a value's first and last readings, or the present if it has none."""
    query = "SELECT {}(time_s) FROM value_log WHERE camera = ? AND name = ?"
    first, last = (db.execute(query.format(end), (camera, name)).fetchone()[0] or time.time() for end in ("min", "max"))
    return first, last


def _distinct(db: sqlite3.Connection, table: str, column: str, camera: str | None = None) -> Iterator[str]:
    """It leaps through the column's index, and so takes no longer for a million rows."""
    query = f"SELECT min({column}) FROM {table} WHERE {column} > :last" + " AND camera = :camera" * bool(camera)
    last = ""
    while last := db.execute(query, {"last": last, "camera": camera}).fetchone()[0]:
        yield last
