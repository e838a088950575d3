"""Opens the journal's SQLite file, and tells damage from other errors."""

import json
import os
import sqlite3
from collections.abc import Sequence
from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path

from streamsr.errors import InputError
from streamsr.events import Message

FORMAT, FILE_NAME = 3, "journal.sqlite3"
OLDEST_SQLITE = 3, 25, 0
PATIENCE_S = 30.0
"""A start, or `forget`, waits this long for another writer."""
SMALL_CACHE = "PRAGMA cache_size = -256"
"""The size is in kB. The system caches the file too, so SQLite's usual 2 MB is no quicker."""
FAULTS = sqlite3.Error, OSError, UnicodeDecodeError
_ROWS_AT_ONCE = 64
"""An old SQLite takes 999 parameters in a statement."""
_TEXT_FIELDS = {"text": ("id", "block", "text"), "alert": ("rule",), "passage": ("id", "text"), "value": ("name",)}

Row = tuple[int, float, bytes]
"""A row is an event's `seq`, the time on the journal's clock when it was stored, and its JSON."""

SELECT_ROWS = "SELECT seq, stored_s, CAST(body AS BLOB) FROM events"


class DamageError(sqlite3.DatabaseError):
    """SQLite can read the file, but it does not hold what we wrote."""


def is_damage(error: Exception) -> bool:
    """A missing table or a scrambled header gives `SQLITE_ERROR`, but so does SQL that this SQLite lacks."""
    if _code(error) == sqlite3.SQLITE_ERROR:
        return not any(sign in str(error) for sign in ("syntax error", "no such function", "no such module"))
    damaged = sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB
    undecodable = isinstance(error, UnicodeDecodeError) or str(error).startswith("Could not decode")
    return undecodable or isinstance(error, DamageError) or _code(error) in damaged


def is_busy(error: Exception) -> bool:
    """Returns whether the error only means that another program is writing."""
    return _code(error) == sqlite3.SQLITE_BUSY


def require_sqlite() -> None:
    """Raises InputError if this Python's SQLite cannot run the journal's queries."""
    with closing(sqlite3.connect(":memory:")) as db, suppress(sqlite3.OperationalError):
        db.execute("SELECT value FROM json_each('[]')")
        if sqlite3.sqlite_version_info >= OLDEST_SQLITE:
            return
    raise InputError(
        f"this Python has SQLite {sqlite3.sqlite_version}, and the journal needs"
        f" {'.'.join(map(str, OLDEST_SQLITE))} or later with its JSON functions; use a newer Python"
    )


def require_known_format(path: Path) -> int:
    """Returns the file's format. It writes nothing, not even what a crash left in the write-ahead log."""
    require_sqlite()
    with closing(read_only(path)) as db:
        found = pragma(db, "user_version")
    if found > FORMAT:
        raise InputError(f"the journal {path} has format {found}, and this streamsr knows {FORMAT}; upgrade streamsr")
    return found


def verify(path: Path) -> None:
    """Raises what opening the file would, or that it is damaged. It writes nothing."""
    require_known_format(path)
    with closing(read_only(path)) as db:
        db.execute(SMALL_CACHE)
        if db.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
            raise DamageError("it is damaged")


def read_only(path: Path) -> sqlite3.Connection:
    """Creates no file. If there is no write-ahead log, nobody has the journal open, and reading needs no lock."""
    immutable = not os.path.exists(f"{path}-wal")
    return sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro&immutable={immutable:d}", uri=True, timeout=0.25)


def read_write(path: Path) -> sqlite3.Connection:
    """Opens a journal that exists. Each commit reaches the disk, and what is deleted is overwritten."""
    db = sqlite3.connect(f"{path.absolute().as_uri()}?mode=rw", uri=True, timeout=PATIENCE_S)
    try:
        db.execute("PRAGMA synchronous = FULL")
        db.execute("PRAGMA secure_delete = ON")
    except BaseException:
        db.close()
        raise
    return db


def pragma(db: sqlite3.Connection, name: str) -> int:
    return int(db.execute(f"PRAGMA {name}").fetchone()[0])


def execute_rows(db: sqlite3.Connection, statement: str, rows: Sequence[Sequence[object]]) -> None:
    """Runs a statement with many rows at once in place of its `{rows}`.

    `executemany` gives up the GIL for each row, and beside a busy event loop would mostly wait to get it back.
    """
    start = 0
    while left := len(rows) - start:
        count = min(_ROWS_AT_ONCE, 1 << left.bit_length() - 1)  # Powers of two keep the prepared statements few.
        marks = ", ".join([f"({', '.join('?' * len(rows[start]))})"] * count)
        db.execute(
            statement.format(rows=f"VALUES {marks}"), [cell for row in rows[start : start + count] for cell in row]
        )
        start += count


def parse_event(body: bytes | None, seq: int | None = None) -> Message:
    """Raises DamageError unless it is an event, with that `seq` if one is given."""
    with suppress(ValueError, TypeError, LookupError):
        message: Message = json.loads(body or b"")
        kind, _ = message["type"], datetime.fromisoformat(message["time"])
        needed = _TEXT_FIELDS.get(str(kind).partition(".")[0], ())
        if kind == "passage":
            "".join([*message["zones"], *(line["id"] for line in message["lines"])])
        elif kind == "value":
            float(message["value"] or 0)
        if "block" in needed:
            float(message["polygon"][0][1])
        named = all(isinstance(message[name], str) for name in ("type", "camera", *needed))
        if named and seq in (None, message["seq"]):
            return message
    raise DamageError("an event is unreadable")


def _code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
