"""Decides which events have expired. The caller commits.

Runs with different settings may take turns in one data folder. So the events are divided into periods, each written
by one owner, and each period expires by its own owner's limits.
"""

import math
import sqlite3
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import structlog

from streamsr.config.settings import JournalConfig
from streamsr.journal import index
from streamsr.journal.database import pragma

TABLES = (
    # A period lasts until the next. `bytes` is what it took up when it ended, less what has expired since.
    "CREATE TABLE periods (first_seq INTEGER PRIMARY KEY, owner TEXT, max_age_s REAL, bytes INTEGER)",
    # The one row has the readings of three clocks at one moment.
    "CREATE TABLE clock (id INTEGER PRIMARY KEY, journal_s REAL, wall_s REAL, boot TEXT, monotonic_s REAL)",
)
DOWNTIME_SHARE = 0.1
"""One stop of the daemon ages events by at most this share of the age limit, since a clock may be wrong."""
SAVE_CLOCK_EVERY_S = 600.0
_PAGE_ROWS, _PICTURE_ROWS, _LAST_SEQ = 200, 100, 2**63 - 1

log = structlog.get_logger()


class Owner(NamedTuple):
    """An owner is the settings that a run was started with."""

    config_file: str = ""
    """This is its absolute path. It is empty for a run with no config."""
    cameras: frozenset[str] = frozenset()


class _Period(NamedTuple):
    first: int
    last: int
    owner: str | None
    """None means that the events are from a format that did not record it."""
    max_age_s: float
    bytes: int


class Clock:
    """The journal's clock gives the ages of what is stored. No step of the wall clock moves it."""

    def __init__(self) -> None:
        self.offset_s = time.time() - time.monotonic()
        """Add this to `time.monotonic()` to get the journal's time."""
        self._saved = -math.inf, 0.0

    def now_s(self) -> float:
        return self.offset_s + time.monotonic()

    def resume(self, db: sqlite3.Connection, last_event: tuple[float, float] | None, max_age_s: float) -> float:
        """Goes on from the last run, given its last event's two times. Returns the downtime that is not counted."""
        saved = db.execute("SELECT journal_s + 0.0, wall_s + 0.0, boot, monotonic_s + 0.0 FROM clock").fetchone()
        if not saved or None in saved:
            if not last_event:
                return 0.0
            saved = last_event[0], max(last_event), None, 0.0
        journal_s, wall_s, boot, monotonic_s = saved
        same_boot = bool(boot) and boot == _boot_id() and time.monotonic() >= monotonic_s
        claimed_s = journal_s + (time.monotonic() - monotonic_s if same_boot else time.time() - wall_s)
        stopped_s = max(journal_s, last_event[0]) if last_event else journal_s
        allowed_s = DOWNTIME_SHARE * min([max_age_s, *(period.max_age_s for period in _periods(db))])
        now_s = min(max(claimed_s, stopped_s), stopped_s + allowed_s)
        self.offset_s = now_s - time.monotonic()
        return max(0.0, claimed_s - now_s)

    def is_unsaved(self) -> bool:
        """Returns whether the saved readings are old, or the wall clock has stepped since."""
        monotonic_s, wall_s = self._saved
        passed_s = time.monotonic() - monotonic_s
        return passed_s > SAVE_CLOCK_EVERY_S or abs(time.time() - wall_s - passed_s) > 1

    def save(self, db: sqlite3.Connection) -> None:
        monotonic_s, wall_s = time.monotonic(), time.time()
        readings = self.offset_s + monotonic_s, wall_s, _boot_id(), monotonic_s
        db.execute("REPLACE INTO clock VALUES (0, ?, ?, ?, ?)", readings)
        self._saved = monotonic_s, wall_s


def begin_period(db: sqlite3.Connection, owner: Owner, limits: JournalConfig, first_seq: int) -> None:
    """Makes `owner` the owner of the events from `first_seq` on, and of older ones that were evidently its own."""
    if not _periods(db):
        db.execute("INSERT INTO periods VALUES (0, NULL, NULL, 0)")
    for period in (period for period in _periods(db) if period.owner is None):
        query = "SELECT DISTINCT json_extract(body, '$.camera') FROM events WHERE seq BETWEEN ? AND ?"
        cameras = {name for (name,) in db.execute(query, period[:2])} - {""}
        if cameras <= owner.cameras or (owner.config_file and cameras & owner.cameras):
            db.execute("UPDATE periods SET owner = ? WHERE first_seq = ?", (owner.config_file, period.first))
        else:
            log.warning("older events are kept until a config that names one of their cameras is run")
    *earlier, last = _periods(db)
    if last.owner != owner.config_file:
        last_bytes = max(0, _used_bytes(db) - sum(period.bytes for period in earlier))
        db.execute("UPDATE periods SET bytes = ? WHERE first_seq = ?", (last_bytes, last.first))
        db.execute("REPLACE INTO periods VALUES (?, ?, NULL, 0)", (first_seq, owner.config_file))
    _record_limits(db, owner, limits)


def prune(db: sqlite3.Connection, owner: Owner, limits: JournalConfig, now_s: float) -> bool:
    """Deletes a few events or pictures that are past their limits. Returns False if there are none.

    When the owner's share of the file is too large, its pictures go first while they fill more than half of it.
    """
    _record_limits(db, owner, limits)
    periods, used_bytes, max_bytes = _periods(db), _used_bytes(db), limits.max_size_mb * 1e6
    own = [period for period in periods if period.owner == owner.config_file]
    full = used_bytes - sum(period.bytes for period in periods if period not in own) > max_bytes
    pictures_first = full and _picture_bytes(db, own) > max_bytes / 2
    for period in own if pictures_first else periods:
        if pictures_first:
            deleted = _delete_pictures(db, period, max(1, min(_PICTURE_ROWS, int(max_bytes / 2e6))))
        else:
            deleted = _delete_events(db, period, math.inf if full and period in own else now_s - period.max_age_s)
        if deleted:
            left = max(0, period.bytes - (used_bytes - _used_bytes(db)))
            db.execute("UPDATE periods SET bytes = ? WHERE first_seq = ?", (left, period.first))
            return True
    for period in periods[:-1]:
        if not db.execute("SELECT 1 FROM events WHERE seq BETWEEN ? AND ?", period[:2]).fetchone():
            db.execute("DELETE FROM periods WHERE first_seq = ?", (period.first,))
    return False


def _record_limits(db: sqlite3.Connection, owner: Owner, limits: JournalConfig) -> None:
    max_age_s = limits.max_age_days * 86400
    if any(period.owner == owner.config_file and period.max_age_s != max_age_s for period in _periods(db)):
        db.execute("UPDATE periods SET max_age_s = ? WHERE owner = ?", (max_age_s, owner.config_file))


def _delete_events(db: sqlite3.Connection, period: _Period, before_s: float) -> bool:
    oldest = "SELECT seq, stored_s FROM events WHERE seq BETWEEN ? AND ? ORDER BY seq LIMIT ?"
    query = f"SELECT max(seq) FROM ({oldest}) WHERE stored_s < ?"
    if last := db.execute(query, (*period[:2], _PAGE_ROWS, before_s)).fetchone()[0]:
        index.delete_events(db, period.first, last)
    return bool(last)


def _delete_pictures(db: sqlite3.Connection, period: _Period, count: int) -> bool:
    oldest = "SELECT seq FROM pictures WHERE seq BETWEEN ? AND ? ORDER BY seq LIMIT ?"
    return db.execute(f"DELETE FROM pictures WHERE seq IN ({oldest})", (*period[:2], count)).rowcount > 0


def _picture_bytes(db: sqlite3.Connection, periods: list[_Period]) -> float:
    """Their size is estimated from the newest."""
    (mean,) = db.execute(
        "SELECT avg(length(frame) + length(sharp) + coalesce(length(scene), 0))"
        " FROM (SELECT * FROM pictures ORDER BY seq DESC LIMIT 100)"
    ).fetchone()
    query = "SELECT count(*) FROM pictures WHERE seq BETWEEN ? AND ?"
    return float((mean or 0) * sum(db.execute(query, period[:2]).fetchone()[0] for period in periods))


def _periods(db: sqlite3.Connection) -> list[_Period]:
    query = "SELECT first_seq, owner, max_age_s + 0.0, coalesce(bytes + 0, 0) FROM periods ORDER BY first_seq"
    rows = db.execute(query).fetchall()
    lasts = [*(row[0] - 1 for row in rows[1:]), _LAST_SEQ]
    return [
        _Period(first, last, owner, max_age_s or math.inf, size)
        for (first, owner, max_age_s, size), last in zip(rows, lasts, strict=False)
    ]


def _used_bytes(db: sqlite3.Connection) -> int:
    return (pragma(db, "page_count") - pragma(db, "freelist_count")) * pragma(db, "page_size")


def _boot_id() -> str:
    """While this stays the same, the monotonic clock says how long the daemon was down. Only Linux has it."""
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return ""
