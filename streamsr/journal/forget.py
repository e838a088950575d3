"""Erases a text from the journal, beside a daemon or without one."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from streamsr.core.folding import fold
from streamsr.events import Message, encode
from streamsr.journal.blocks import lines_of
from streamsr.journal.index import blank, ids_in
from streamsr.journal.store import PATIENCE_S

_AMONG = "IN (SELECT value FROM json_each(:ids))"


class Forgotten(NamedTuple):
    sightings: int
    alerts: int


def forget(path: Path, text: str) -> Forgotten:
    """Every sighting that was ever read as the text, with its alerts and pictures. Raises `sqlite3.Error`."""
    folded = fold(text)
    with closing(sqlite3.connect(path, timeout=PATIENCE_S)) as db:
        db.execute("PRAGMA secure_delete = ON")
        db.execute("PRAGMA synchronous = FULL")
        db.create_function("is_it", 1, lambda one: isinstance(one, str) and fold(one) == folded, deterministic=True)
        ids = set(lines_of(db, folded))
        named = "is_it(json_extract(body, '$.text'))"
        for (body,) in db.execute(
            f"SELECT body FROM events WHERE {named} UNION ALL SELECT body FROM unfinished WHERE {named}"
        ):
            ids.update(ids_in(json.loads(body)))
        among = {"ids": json.dumps(sorted(ids))}
        with db:  # From here on, the daemon stores nothing more of them.
            open_ids = f"FROM unfinished WHERE json_extract(body, '$.id') {_AMONG}"
            db.execute(f"INSERT OR IGNORE INTO forgotten SELECT json_extract(body, '$.id') {open_ids}", among)
            db.execute(f"DELETE {open_ids}", among)
        found = f"json_extract(body, '$.id') {_AMONG} OR seq IN (SELECT seq FROM alerts)"
        events = (json.loads(body) for (body,) in db.execute(f"SELECT body FROM events WHERE {found}", among))

        def is_of_it(event: Message) -> bool:
            """An inexact alert is of another text, but names this one."""
            return bool(ids.intersection(ids_in(event))) or fold(event.get("listed", "")) == folded

        erased = [(event["type"], blank(event)) for event in events if is_of_it(event)]
        with db:
            db.executemany("UPDATE events SET body = ? WHERE seq = ?", ((encode(one), one["seq"]) for _, one in erased))
            db.executemany("DELETE FROM alerts WHERE seq = ?", ((one["seq"],) for _, one in erased))
            db.execute(f"DELETE FROM pictures WHERE seq IN (SELECT seq FROM sightings WHERE id {_AMONG})", among)
            db.execute(f"DELETE FROM sightings WHERE id {_AMONG}", among)
        # Rows that were moved long ago may have left copies in the gaps of the file's pages, and in its log.
        db.execute("VACUUM")
        if db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
            raise sqlite3.OperationalError("another program is reading the journal")
    return Forgotten(len(ids), sum(kind == "alert" for kind, _ in erased))
