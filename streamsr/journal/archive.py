"""Reads past sightings, alerts and pictures from the journal, beside a daemon or without one."""

import json
import math
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from streamsr.core.folding import fold
from streamsr.errors import InputError
from streamsr.journal.blocks import lines_of
from streamsr.journal.store import FILE_NAME, FORMAT, read_only, require_known_format

MAX_TEXT = 200
NEAR_FROM = 4
"""In a shorter text, a wrong character makes another text."""

Found = dict[str, Any]

_SIGHTINGS = "SELECT sightings.seq, time_s, body FROM sightings CROSS JOIN events ON events.seq = latest"


@dataclass(frozen=True, slots=True)
class Query:
    text: str = ""
    """Empty for every sighting."""
    camera: str | None = None
    since_s: float = -math.inf
    until_s: float = math.inf
    limit: int = 50


def sought(text: str) -> str:
    """Folded."""
    if len(text) > MAX_TEXT or not text.isprintable():
        raise InputError(f"a text to look for is up to {MAX_TEXT} printable characters")
    return fold(text)


def journal_in(folder: Path) -> Path:
    """Brings an older one up to date, unless a daemon has it."""
    path = folder / FILE_NAME
    try:
        path.open("rb").close()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; give the daemon's --config or --data-dir") from None
    if require_known_format(path) < FORMAT:
        from streamsr.config.settings import JournalConfig
        from streamsr.journal.journal import Journal

        Journal(folder, JournalConfig()).close()
    return path


@contextmanager
def opened(path: Path) -> Iterator["Archive"]:
    """Raises `sqlite3.Error`."""
    with closing(read_only(path)) as db:
        yield Archive(db)


class Archive:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def search(self, query: Query) -> list[Found]:
        """The exact matches, then those with one character wrong, then those that hold the text. Newest first."""
        text, found = sought(query.text), dict[int, Found]()
        ways: list[tuple[str, str, list[object]]] = [("", "1", [])]
        if text:
            ways = [
                ("exact", "folded = ?", [text]),
                ("exact", _among("sightings.id"), [json.dumps(lines_of(self._db, text))]),
            ]
            ways += [("near", _among("folded"), [json.dumps(self._near(text))]), ("part", "instr(folded, ?)", [text])]
        for match, condition, values in ways:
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

    def alerts(self, limit: int) -> list[Found]:
        """The newest first."""
        query = "SELECT body FROM alerts CROSS JOIN events USING (seq) ORDER BY alerts.seq DESC LIMIT ?"
        return [json.loads(body) for (body,) in self._db.execute(query, (limit,))]

    def pictures(self, sighting: str) -> tuple[bytes, bytes, bytes, str] | None:
        query = "SELECT scene, frame, sharp, corners FROM sightings JOIN pictures USING (seq) WHERE id = ?"
        return self._db.execute(query, (sighting,)).fetchone() or None

    def _near(self, text: str) -> list[str]:
        """Every text one edit away that could be in the index, which is walked as a tree of characters."""
        near = set()
        for place in range(len(text) + 1 if len(text) >= NEAR_FROM else 0):
            head, tail = text[:place], text[place:]
            near |= {head + tail[1:], head + tail[1:2] + tail[:1] + tail[2:]}
            for character in self._following(head):
                near |= {head + character + tail, head + character + tail[1:]}
        return sorted(near - {text})

    def _following(self, head: str) -> Iterator[str]:
        beyond = head
        while row := self._db.execute("SELECT min(folded) FROM sightings WHERE folded > ?", (beyond,)).fetchone():
            if not row[0] or not row[0].startswith(head):
                return
            yield row[0][len(head)]
            beyond = row[0][: len(head) + 1] + chr(0x10FFFF)


def _among(column: str) -> str:
    return f"{column} IN (SELECT value FROM json_each(?))"
