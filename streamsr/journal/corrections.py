"""A person's corrections of wrong readings. The event keeps what was read, and search goes by the correction."""

import sqlite3
from contextlib import closing
from pathlib import Path

from streamsr.core.text import normalized_text
from streamsr.journal.database import parse_event, read_write

TABLE = "CREATE TABLE corrections (id TEXT PRIMARY KEY, text TEXT, normalized TEXT) WITHOUT ROWID"
_READ = (
    "SELECT CAST(body AS BLOB) FROM events"
    " WHERE seq IN (SELECT latest FROM sightings WHERE id = :id UNION ALL SELECT seq FROM passages WHERE id = :id)"
)


def correct(path: Path, subject: str, text: str) -> str | None:
    """Corrects a sighting or a passage, beside a daemon or without one. An empty text takes the correction back.

    Returns what was read, or None if nothing has that id. Raises `sqlite3.Error`.
    """
    text = " ".join(text.split())
    with closing(read_write(path)) as db, db:
        db.execute("BEGIN IMMEDIATE")
        if not (found := db.execute(_READ, {"id": subject}).fetchone()):
            return None
        read: str = parse_event(found[0])["text"]
        db.execute("DELETE FROM corrections WHERE id = ?", (subject,))
        if text:
            db.execute("INSERT INTO corrections VALUES (?, ?, ?)", (subject, text, normalized_text(text)))
        for table in ("sightings", "passages"):
            db.execute(f"UPDATE {table} SET normalized = ? WHERE id = ?", (normalized_text(text or read), subject))
        return read


def reapply(db: sqlite3.Connection) -> None:
    """Puts the corrections into an index that has been rebuilt from the events. The caller commits."""
    for table in ("sightings", "passages"):
        db.execute(
            f"UPDATE {table} SET normalized = (SELECT normalized FROM corrections WHERE id = {table}.id)"
            " WHERE id IN (SELECT id FROM corrections)"
        )
