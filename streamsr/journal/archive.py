"""Reads past sightings, alerts and pictures from the journal, beside a daemon or without one."""

import json
import math
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from streamsr.core.redact import printable
from streamsr.core.text import canonical, normalized_text
from streamsr.errors import InputError
from streamsr.journal.blocks import lines_of
from streamsr.journal.database import FILE_NAME, FORMAT, read_only, require_known_format
from streamsr.journal.folder import SPOOL_NAME, is_claimed
from streamsr.journal.index import SEQ_OF_PICTURES
from streamsr.journal.near import near_texts

MAX_TEXT = 200

Found = dict[str, Any]

_SIGHTINGS = "SELECT sightings.seq, time_s, body FROM sightings CROSS JOIN events ON events.seq = latest"


@dataclass(frozen=True, slots=True)
class Query:
    """A query says which sightings to find."""

    text: str = ""
    """An empty text matches every sighting."""
    camera: str | None = None
    since_s: float = -math.inf
    until_s: float = math.inf
    limit: int = 50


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

    def search(self, query: Query) -> list[Found]:
        """Returns exact matches, then those with one character wrong, then those that hold the text, newest first."""
        text, found = normalized_query(query.text), dict[int, Found]()
        if query.text.strip() and not text:
            return []
        searches: list[tuple[str, str, list[object]]] = [("", "1", [])]
        if text:
            searches = [
                ("exact", "normalized = ?", [text]),
                ("exact", _among("sightings.id"), [json.dumps(lines_of(self._db, text))]),
            ]
            searches += [
                ("near", _among("normalized"), [json.dumps(near_texts(self._db, "sightings", text))]),
                ("part", "instr(normalized, ?)", [text]),
            ]
        for match, condition, values in searches:
            if len(found) >= query.limit:
                break
            # The pluses keep SQLite to the index of the text, or to one pass from the newest.
            rows = self._db.execute(
                f"{_SIGHTINGS} WHERE sightings.seq IN (SELECT seq FROM sightings WHERE {condition}"
                " AND +time_s BETWEEN ? AND ? AND coalesce(+camera = ?, 1) ORDER BY seq DESC LIMIT ?)"
                " ORDER BY sightings.seq DESC",
                (*values, query.since_s, query.until_s, query.camera, query.limit + len(found)),
            )
            for seq, time_s, body in rows:
                found.setdefault(seq, json.loads(body) | {"first_seq": seq, "first_s": time_s, "match": match})
        return list(found.values())[: query.limit]

    def pictures(self, subject: str) -> tuple[bytes | None, bytes, bytes, str] | None:
        """`subject` is the id of a sighting or a passage."""
        query = f"SELECT scene, frame, sharp, corners FROM pictures WHERE seq = {SEQ_OF_PICTURES.format(id=':id')}"
        return self._db.execute(query, {"id": subject}).fetchone() or None


def _among(column: str) -> str:
    return f"{column} IN (SELECT value FROM json_each(?))"
