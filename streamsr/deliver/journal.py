"""The SQLite journal: gives each event its `seq`, and keeps it for replay."""

import fcntl
import os
import sqlite3
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from streamsr.config import JournalConfig
from streamsr.errors import InputError
from streamsr.events import Message, encode

FORMAT = 1
FILE_NAME = "journal.sqlite3"
_PRUNE_ROWS = 200

# AUTOINCREMENT remembers the highest seq, even when every row has expired.
_SCHEMA = f"""
BEGIN;
CREATE TABLE events (seq INTEGER PRIMARY KEY AUTOINCREMENT, stored_s REAL NOT NULL, body TEXT NOT NULL);
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class Journal:
    """Owns a data folder while it is open. Once it is open, its methods raise `sqlite3.Error`."""

    def __init__(self, folder: Path, limits: JournalConfig) -> None:
        self._limits = limits
        path = folder / FILE_NAME
        with ExitStack() as stack:
            try:
                stack.callback(os.close, _claim(folder))
                os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))  # SQLite's side files copy this mode.
                self._db = stack.enter_context(closing(sqlite3.connect(path, timeout=0.25)))
                self._prepare(path)
                self.latest = self._highest()
            except OSError as error:
                raise InputError(f"cannot use the data folder {folder}: {error.strerror}") from None
            except sqlite3.Error as error:
                raise InputError(f"cannot open the journal {path}: {error}") from None
            self._resources = stack.pop_all()

    def append(self, messages: Sequence[Message], now_s: float) -> list[Message]:
        """Commits all of `messages` or none, and returns them with their `seq`."""
        with self._db:
            stored = [message | {"seq": seq} for seq, message in enumerate(messages, self._highest() + 1)]
            self._db.executemany("INSERT INTO events VALUES (?, ?, ?)", [(m["seq"], now_s, encode(m)) for m in stored])
        if stored:
            self.latest = stored[-1]["seq"]
        return stored

    def after(self, seq: int, limit: int) -> list[str]:
        """The JSON of the first `limit` events after `seq` that are still kept."""
        rows = self._db.execute("SELECT body FROM events WHERE seq > ? ORDER BY seq LIMIT ?", (seq, limit))
        return [body for (body,) in rows]

    def prune(self, now_s: float) -> bool:
        """Deletes a few of the oldest events, if they are too old or the journal too large. False if there are none."""
        used_bytes = (self._pragma("page_count") - self._pragma("freelist_count")) * self._pragma("page_size")
        too_large = used_bytes > self._limits.max_size_mb * 1e6
        with self._db:
            deleted = self._db.execute(
                "DELETE FROM events WHERE seq IN (SELECT seq FROM events ORDER BY seq LIMIT ?) AND (? OR stored_s < ?)",
                (_PRUNE_ROWS, too_large, now_s - self._limits.max_age_days * 86400),
            )
        return deleted.rowcount > 0

    def close(self) -> None:
        self._resources.close()

    def _prepare(self, path: Path) -> None:
        found = self._pragma("user_version")
        if found > FORMAT:
            raise InputError(f"the journal {path} has format {found}, and this streamsr knows {FORMAT}; upgrade it")
        self._db.execute("PRAGMA journal_mode = WAL")
        self._db.execute("PRAGMA synchronous = FULL")  # Or a power cut could hand out a published seq again.
        self._db.execute("PRAGMA secure_delete = ON")
        if found == 0:
            self._db.executescript(_SCHEMA)

    def _highest(self) -> int:
        return int(self._db.execute("SELECT coalesce(max(seq), 0) FROM sqlite_sequence").fetchone()[0])

    def _pragma(self, name: str) -> int:
        return int(self._db.execute(f"PRAGMA {name}").fetchone()[0])


def _claim(folder: Path) -> int:
    """Makes and locks the folder. The lock lasts as long as the returned descriptor, or the process."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if folder.stat().st_uid == os.geteuid() and not any(folder.iterdir()):  # One with other uses keeps its mode.
        folder.chmod(0o700)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        raise InputError(f"another streamsr is using the data folder {folder}; give this one a --data-dir") from None
    return descriptor
