"""The daemon's connection to the journal, and its transactions."""

import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

from streamsr.events import Message, encode
from streamsr.journal import deliveries, formats, index, rule_states, unfinished
from streamsr.journal.database import (
    FORMAT,
    SELECT_ROWS,
    SMALL_CACHE,
    Row,
    execute_rows,
    is_busy,
    parse_event,
    read_write,
    require_known_format,
)
from streamsr.journal.spool import Batch

CHECKPOINT_PAGES, DEFER_CHECKPOINTS_S = 1000, 30.0
"""After another program has written, it is left to empty the log, which `forget` fills with the whole journal."""


class Store:
    """The store is an open journal file of the current format. Its methods raise `sqlite3.Error`."""

    def __init__(self, path: Path) -> None:
        with suppress(FileExistsError):
            os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))  # SQLite's side files copy this mode.
        require_known_format(path)
        self._path, self.db = path, read_write(path)
        self._deferred_until_s: float | None = None
        try:
            self.db.execute(SMALL_CACHE)
            self.db.execute("PRAGMA journal_mode = WAL")
            self.db.execute("PRAGMA journal_size_limit = 8000000")
            formats.migrate(self.db)
            self._files = self._identify_files()
        except BaseException:
            self.db.close()
            raise

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        if self._deferred_until_s and time.monotonic() > self._deferred_until_s:
            self._deferred_until_s = None
            self.db.execute(f"PRAGMA wal_autocheckpoint = {CHECKPOINT_PAGES}")
        try:
            self.db.execute("BEGIN IMMEDIATE")
        except sqlite3.Error as error:
            if is_busy(error):
                self._deferred_until_s = time.monotonic() + DEFER_CHECKPOINTS_S
                self.db.execute("PRAGMA wal_autocheckpoint = 0")
            raise
        with self.db:
            yield self.db

    def highest(self) -> int:
        return int(self.db.execute("SELECT coalesce(max(seq + 0), 0) FROM sqlite_sequence").fetchone()[0])

    def lowest(self) -> int | None:
        return self.db.execute("SELECT min(seq) FROM events").fetchone()[0] or None

    def last_times_s(self) -> tuple[float, float] | None:
        """Returns when the last event was stored, by the journal's clock and by the wall clock."""
        for seq, stored_s, body in self.db.execute(f"{SELECT_ROWS} ORDER BY seq DESC LIMIT 1").fetchall():
            with suppress(TypeError, ValueError):
                return float(stored_s), datetime.fromisoformat(parse_event(body, seq)["time"]).timestamp()
        return None

    def write(self, batches: Sequence[Batch], receipts: deliveries.Receipts) -> None:
        """Commits all or nothing."""
        with self.transaction() as db:
            for batch in batches:
                if batch.new_targets is not None:
                    deliveries.record(db, receipts)  # They may name a queue that is about to be handed over.
                    deliveries.set_targets(db, batch.owner, batch.new_targets)
                if not batch.messages or batch.messages[-1]["seq"] > self.highest():
                    self._write_batch(batch)
            deliveries.record(db, receipts)

    def add_events(self, events: Sequence[tuple[Message, float]]) -> None:
        """Each event comes with the time when it was stored. The caller commits."""
        execute_rows(self.db, "INSERT INTO events {rows}", [(one["seq"], at_s, encode(one)) for one, at_s in events])
        index.add(self.db, (message for message, _ in events))

    def after(self, seq: int, limit: int) -> list[Row]:
        rows = self.db.execute(f"{SELECT_ROWS} WHERE seq > ? ORDER BY seq LIMIT ?", (seq, limit)).fetchall()
        for found, _, body in rows:
            parse_event(body, found)
        return rows

    def set_patience(self, seconds: float) -> None:
        """Sets how long it waits for another program that is writing."""
        self.db.execute(f"PRAGMA busy_timeout = {round(1000 * seconds)}")

    def checkpoint(self) -> None:
        """Empties the write-ahead log into the file, so that the log's space can be used again."""
        self.db.execute("PRAGMA wal_checkpoint(RESTART)")

    def is_displaced(self) -> bool:
        """Returns whether its files have been deleted, moved or replaced. SQLite would go on writing to them."""
        return self._identify_files() != self._files

    def abandon(self) -> None:
        """Closes a displaced store, and deletes its side files, which would corrupt another file of its name."""
        with suppress(sqlite3.Error):
            self.checkpoint()
        self.db.close()
        for ending, file in self._identify_files().items():
            if ending and file == self._files.get(ending):
                os.unlink(f"{self._path}{ending}")

    def close(self) -> None:
        self.db.close()

    def _write_batch(self, batch: Batch) -> None:
        db = self.db
        forgotten: dict[str, str] = dict(db.execute("SELECT id, camera FROM forgotten"))
        messages = [index.blank(m) if forgotten.keys() & index.ids_in(m) else m for m in batch.messages]
        self.add_events([(message, batch.stored_s) for message in messages])
        index.add_pictures(db, batch.evidence, batch.stored_s)
        for alert in (message for message in messages if message["type"] == "alert"):
            deliveries.add(db, alert, batch.stored_s, batch.owner, batch.queues[alert["rule"]])
        for message in batch.messages if forgotten else ():
            if message["type"] == "text.end":
                db.execute("DELETE FROM forgotten WHERE id = ?", (message["id"],))
            elif message["type"] == "camera.online":  # A daemon that was killed never ended them.
                db.execute("DELETE FROM forgotten WHERE camera = ?", (message["camera"],))
        rule_states.save(db, batch.states, forgotten)
        if batch.all_unfinished:
            db.execute("DELETE FROM unfinished")
            db.execute(f"PRAGMA user_version = {FORMAT}")  # This tries the disk even if the table was empty.
        unfinished.save(db, {key: m for key, m in batch.unfinished.items() if not m or m.get("id") not in forgotten})

    def _identify_files(self) -> dict[str, tuple[int, int]]:
        files = {}
        for ending in ("", "-wal", "-shm"):
            with suppress(FileNotFoundError):
                found = os.stat(f"{self._path}{ending}")
                files[ending] = found.st_dev, found.st_ino
        return files
