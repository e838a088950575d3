"""Copies what can still be read from a damaged or deleted journal to a new one."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path

import structlog

from streamsr.events import Message
from streamsr.journal import corrections, deliveries, unfinished
from streamsr.journal.database import SELECT_ROWS, DamageError, parse_event, read_only
from streamsr.journal.store import Store

SALVAGE_S = 30.0
DAMAGED = "journal-damaged-*"
_PAGE_ROWS = 2000
_UNSAVED = "-unsaved.sqlite3"
"""A damaged journal's name ends so until it has been copied, so that a full disk or a crash only delays that."""
_UNREADABLE = sqlite3.Error, UnicodeDecodeError

Tables = dict[str, list[tuple[object, ...]]]

log = structlog.get_logger()


def set_aside(path: Path) -> None:
    _move(path, path.with_name(f"journal-damaged-{datetime.now(UTC):%Y%m%dT%H%M%S.%f}{_UNSAVED}"))


def salvage(folder: Path, store: Store, highest: int) -> None:
    """Copies from the journal that was set aside, if there is one. `highest` is its last `seq`, or 0 if unknown."""
    if not (damaged := min(folder.glob(f"{DAMAGED}{_UNSAVED}"), default=None)):
        return
    until_s, places = time.monotonic() + SALVAGE_S, {}
    for page in _events(damaged, highest, store.lowest()):
        with store.transaction():
            store.add_events(page)
        if time.monotonic() > until_s:
            break
    tables, left = Tables(), dict[str, Message]()
    with suppress(*_UNREADABLE), closing(read_only(damaged)) as old:
        tables = read_tables(old, "periods", "corrections", "recordings")
        with suppress(*_UNREADABLE):
            left = unfinished.load(old)
        places = deliveries.format_2_places(old)
    with store.transaction() as db:
        write_tables(db, tables)
        corrections.reapply(db)
        unfinished.save(db, dict(left))
        deliveries.queue_after(db, places)
    _move(damaged, damaged.with_name(damaged.name.replace(_UNSAVED, ".sqlite3")))
    log.info("a new journal holds what could be saved", from_seq=store.lowest())


def read_tables(db: sqlite3.Connection, *others: str) -> Tables:
    """Reads the tables that events cannot rebuild, as far as they are sound."""
    tables = Tables()
    for table in ("targets", "pending", "rule_states", "clock", *others):
        rows = tables[table] = []
        with suppress(*_UNREADABLE):
            for row in db.execute(f"SELECT * FROM {table}"):
                with suppress(DamageError):
                    if table == "pending":
                        parse_event(row[-1], row[1])
                    rows.append(row)
    return tables


def write_tables(db: sqlite3.Connection, tables: Tables) -> None:
    for table, rows in tables.items():
        columns = len(db.execute(f"SELECT * FROM {table} LIMIT 0").description)
        db.executemany(
            f"REPLACE INTO {table} VALUES ({', '.join('?' * columns)})", (row for row in rows if len(row) == columns)
        )


def _events(path: Path, highest: int, saved_from: int | None) -> Iterator[list[tuple[Message, float]]]:
    """Yields the sound events below `saved_from` with their times, a page at a time and newest first."""
    with suppress(*_UNREADABLE), closing(read_only(path)) as db:
        with suppress(sqlite3.Error):
            highest = max(highest, int(db.execute("SELECT coalesce(max(seq), 0) FROM events").fetchone()[0]))
        below, stride, query = saved_from or highest + 1, 1, f"{SELECT_ROWS} WHERE seq < ? ORDER BY seq DESC LIMIT ?"
        while below > 1:
            page, was_below = [], below
            try:
                for seq, stored_s, body in db.execute(query, (below, _PAGE_ROWS)):
                    with suppress(DamageError):
                        if seq < below and isinstance(stored_s, float):
                            page.append((parse_event(body, seq), stored_s))
                    below = min(below, seq)
                if below == was_below:
                    return
            except sqlite3.Error:  # Step over the damage, in strides that grow.
                stride = stride + 1 + stride // 8 if below == was_below else 1
                below -= stride
            yield page


def _move(path: Path, target: Path) -> None:
    for ending in ("-wal", "-shm", ""):
        with suppress(FileNotFoundError):
            os.rename(f"{path}{ending}", f"{target}{ending}")
