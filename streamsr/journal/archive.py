"""Opens the journal for reading, beside a daemon or without one, and reads its pictures."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from streamsr.core.redact import printable
from streamsr.core.text import canonical, normalized_text
from streamsr.errors import InputError
from streamsr.journal.database import FILE_NAME, FORMAT, read_only, require_known_format
from streamsr.journal.folder import SPOOL_NAME, is_claimed
from streamsr.journal.index import SEQ_OF_PICTURES

MAX_TEXT = 200


def normalized_query(text: str) -> str:
    """Raises InputError."""
    if len(text) > MAX_TEXT or "\N{REPLACEMENT CHARACTER}" in printable(" ".join(canonical(text).split())):
        raise InputError(f"a text to look for is up to {MAX_TEXT} printable characters")
    return normalized_text(text)


def journal_in(folder: Path) -> Path:
    """Returns the path of the folder's journal. If no daemon has it, it is first brought up to date."""
    path = folder / FILE_NAME
    try:
        path.open("rb").close()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; give the daemon's --config or --data-dir") from None
    if require_known_format(path) < FORMAT or ((folder / SPOOL_NAME).exists() and not is_claimed(folder)):
        from streamsr.config.settings import JournalConfig
        from streamsr.journal.journal import Journal

        Journal(folder, JournalConfig(), owner=None).close()
    return path


@contextmanager
def opened(path: Path) -> Iterator["Archive"]:
    """Raises `sqlite3.Error`."""
    with closing(read_only(path)) as db:
        yield Archive(db)


class Archive:
    """The archive is a read-only view of the journal."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def pictures(self, subject: str) -> tuple[bytes | None, bytes, bytes, str] | None:
        """`subject` is the id of a sighting or a passage."""
        query = f"SELECT scene, frame, sharp, corners FROM pictures WHERE seq = {SEQ_OF_PICTURES.format(id=':id')}"
        return self._db.execute(query, {"id": subject}).fetchone() or None
