"""The journal's SQLite file, and its formats.

1. `events` holds each event's JSON, exactly as it was published.
2. `unfinished` holds the latest event of each open sighting and online camera, which outlives retention. The
   tables of `index.py` come with it.
"""

import json
import os
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path

from streamsr.core.evidence import Evidence
from streamsr.errors import InputError
from streamsr.events import Message, encode
from streamsr.journal.index import TABLES, Index, blank, ids_in
from streamsr.journal.unfinished import Changes, apply, changes, ending

FORMAT, FILE_NAME = 2, "journal.sqlite3"
PATIENCE_S = 30.0
"""`forget` holds the file while it rewrites it."""
_PAGE_ROWS, _SALVAGE_ROWS = 200, 2000
_SMALL_CACHE = "PRAGMA cache_size = -256"
"""In kB. The system caches the file too, so SQLite's usual 2 MB is no quicker."""

Row = tuple[int, float, bytes]
"""An event's `seq`, the time that it was stored, and its JSON."""

_ROWS = "SELECT seq, stored_s, CAST(body AS BLOB) FROM events"


class DamageError(sqlite3.DatabaseError):
    """SQLite can read the file, but it does not hold what we wrote."""


def is_damage(error: Exception) -> bool:
    """`SQLITE_ERROR` is what a missing table or a scrambled header gives."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    damaged = sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR
    return isinstance(error, DamageError | UnicodeDecodeError) or code in damaged


def require_known_format(path: Path) -> int:
    """Writes nothing to the file, not even what a crash left in its write-ahead log."""
    with closing(read_only(path)) as db:
        (found,) = db.execute("PRAGMA user_version").fetchone()
    if found > FORMAT:
        raise InputError(f"the journal {path} has format {found}, and this streamsr knows {FORMAT}; upgrade streamsr")
    return int(found)


def verify(path: Path) -> None:
    """Raises what opening the file would, or that it is damaged. It writes nothing."""
    require_known_format(path)
    with closing(read_only(path)) as db:
        db.execute(_SMALL_CACHE)
        if db.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
            raise DamageError("it is damaged")


class Store:
    """Its methods raise `sqlite3.Error`."""

    def __init__(self, path: Path) -> None:
        os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))  # SQLite's side files copy this mode.
        require_known_format(path)
        self._db = sqlite3.connect(path, timeout=PATIENCE_S)
        self.index = Index(self._db)

    def prepare(self) -> None:
        """Brings a new or older file to this format, in one transaction."""
        db = self._db
        db.execute(_SMALL_CACHE)
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("PRAGMA synchronous = FULL")  # Or a power cut could lose a published event.
        db.execute("PRAGMA secure_delete = ON")
        db.execute("PRAGMA journal_size_limit = 8000000")
        if (found := self._pragma("user_version")) == FORMAT:
            return
        with db:
            db.execute("BEGIN")
            if found < 1:  # AUTOINCREMENT remembers the highest seq, even when every row has expired.
                db.execute(
                    "CREATE TABLE events"
                    " (seq INTEGER PRIMARY KEY AUTOINCREMENT, stored_s REAL NOT NULL, body TEXT NOT NULL)"
                )
            db.execute("CREATE TABLE unfinished (key TEXT PRIMARY KEY, body TEXT NOT NULL)")
            for statement in TABLES:
                db.execute(statement)
            left: dict[str, Message] = {}
            for seq, _, body in db.execute(f"{_ROWS} ORDER BY seq"):
                apply(left, changes([message := _parsed(body, seq)]))
                self.index.add(message)
            self._change(dict(left))
            db.execute(f"PRAGMA user_version = {FORMAT}")

    def highest(self) -> int:
        return int(self._db.execute("SELECT coalesce(max(seq), 0) FROM sqlite_sequence").fetchone()[0])

    def lowest(self) -> int | None:
        return self._db.execute("SELECT min(seq) FROM events").fetchone()[0] or None

    def last_times_s(self) -> tuple[float, float] | None:
        """When the last event was stored, by the journal's clock and by the wall's."""
        for seq, stored_s, body in self._db.execute(f"{_ROWS} ORDER BY seq DESC LIMIT 1").fetchall():
            with suppress(KeyError, TypeError, ValueError):
                return float(stored_s), datetime.fromisoformat(_parsed(body, seq)["time"]).timestamp()
        return None

    def unfinished(self) -> dict[str, Message]:
        return _unfinished(self._db)

    def write(
        self, rows: Sequence[Row], changed: Changes, afresh: bool = False, evidence: Sequence[Evidence] = ()
    ) -> None:
        """Commits all or nothing. With `afresh`, nothing but `changed` is unfinished."""
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            forgotten = self.index.forgotten()
            for seq, stored_s, body in rows:
                message = json.loads(body)
                if forgotten.intersection(ids_in(message)):
                    if message["type"] == "text.end":
                        self._db.execute("DELETE FROM forgotten WHERE id = ?", (message["id"],))
                    body = encode(message := blank(message)).encode()
                self._db.execute("INSERT INTO events VALUES (?, ?, CAST(? AS TEXT))", (seq, stored_s, body))
                self.index.add(message)
            for one in evidence:
                self.index.add_pictures(one)
            if afresh:
                self._db.execute("DELETE FROM unfinished")
                self._db.execute(f"PRAGMA user_version = {FORMAT}")  # Even an empty table's rewrite tries the disk.
            self._change({key: one for key, one in changed.items() if not one or one.get("id") not in forgotten})

    def set_delivered(self, delivered: Mapping[str, int]) -> None:
        with self._db:
            self.index.set_delivered(delivered)

    def set_patience(self, seconds: float) -> None:
        """How long it waits for another program that is writing."""
        self._db.execute(f"PRAGMA busy_timeout = {round(1000 * seconds)}")

    def after(self, seq: int, limit: int) -> list[Row]:
        rows = self._db.execute(f"{_ROWS} WHERE seq > ? ORDER BY seq LIMIT ?", (seq, limit)).fetchall()
        for found, _, body in rows:
            _parsed(body, found)
        return rows

    def prune(self, before_s: float, max_bytes: float) -> bool:
        """Deletes a few of the oldest events, if they are too old or the file too full. False if there are none.

        Pictures go first while they fill more than half of it.
        """
        used_bytes = (self._pragma("page_count") - self._pragma("freelist_count")) * self._pragma("page_size")
        with self._db:
            if used_bytes > max_bytes and self.index.prune_pictures(max_bytes / 2):
                return True
            (through,) = self._db.execute(
                "SELECT max(seq) FROM (SELECT seq, stored_s FROM events ORDER BY seq LIMIT ?) WHERE ? OR stored_s < ?",
                (_PAGE_ROWS, used_bytes > max_bytes, before_s),
            ).fetchone()
            if through:
                self._db.execute("DELETE FROM events WHERE seq <= ?", (through,))
                self.index.prune(through)
        return bool(through)

    def make_room(self) -> None:
        """Empties the write-ahead log into the file, so that its space can be used again."""
        self._db.execute("PRAGMA wal_checkpoint(RESTART)")

    def close(self) -> None:
        self._db.close()

    def _change(self, changed: Changes) -> None:
        for key, message in changed.items():
            if message:
                self._db.execute("REPLACE INTO unfinished VALUES (?, ?)", (key, encode(message)))
            else:
                self._db.execute("DELETE FROM unfinished WHERE key = ?", (key,))

    def _pragma(self, name: str) -> int:
        return int(self._db.execute(f"PRAGMA {name}").fetchone()[0])


def salvage_events(path: Path, highest: int, saved_from: int | None) -> Iterator[list[Row]]:
    """The sound events of a damaged file, a page at a time, newest first. `highest` is 0 if it is not known."""
    with suppress(sqlite3.Error, UnicodeDecodeError), closing(read_only(path)) as db:
        with suppress(sqlite3.Error):
            highest = max(highest, int(db.execute("SELECT coalesce(max(seq), 0) FROM events").fetchone()[0]))
        below, leap = saved_from or highest + 1, 1
        while below > 1:
            rows, was_below = [], below
            try:
                for row in db.execute(f"{_ROWS} WHERE seq < ? ORDER BY seq DESC LIMIT ?", (below, _SALVAGE_ROWS)):
                    with suppress(DamageError):
                        if _parsed(row[2], row[0]) and row[0] < below and isinstance(row[1], float):
                            rows.append(row)
                    below = min(below, row[0])
                if below == was_below:
                    return
            except sqlite3.Error:  # Step over the damage, in strides that grow.
                leap = leap + 1 + leap // 8 if below == was_below else 1
                below -= leap
            yield rows


def salvage_unfinished(path: Path) -> dict[str, Message]:
    with suppress(sqlite3.Error, UnicodeDecodeError), closing(read_only(path)) as db:
        return _unfinished(db)
    return {}


def salvage_delivered(path: Path) -> dict[str, int]:
    with suppress(sqlite3.Error, UnicodeDecodeError), closing(read_only(path)) as db:
        return Index(db).delivered()
    return {}


def read_only(path: Path) -> sqlite3.Connection:
    """With no write-ahead log, nobody has it open, and none need be made."""
    how = "mode=ro" if os.path.exists(f"{path}-wal") else "immutable=1"
    return sqlite3.connect(f"{path.absolute().as_uri()}?{how}", uri=True, timeout=0.25)


def _unfinished(db: sqlite3.Connection) -> dict[str, Message]:
    messages = [_parsed(body) for (body,) in db.execute("SELECT CAST(body AS BLOB) FROM unfinished ORDER BY rowid")]
    try:
        for message in messages:
            ending(message)
    except KeyError:
        raise DamageError("an open sighting is unreadable") from None
    return {key: message for key, message in changes(messages).items() if message}


def _parsed(body: bytes | None, seq: int | None = None) -> Message:
    with suppress(ValueError, TypeError, LookupError):
        message: Message = json.loads(body or b"")
        kind, _ = message["type"], datetime.fromisoformat(message["time"])
        needed = ("id", "block", "text") if str(kind).startswith("text.") else ("rule",) if kind == "alert" else ()
        if "block" in needed:
            float(message["polygon"][0][1])
        if all(isinstance(message[name], str) for name in ("type", "camera", *needed)) and seq in (
            None,
            message["seq"],
        ):
            return message
    raise DamageError("an event is unreadable")
