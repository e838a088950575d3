"""The tables by which events are found, and the sightings' pictures. The caller commits."""

import base64
import json
import sqlite3
from collections.abc import Collection
from datetime import datetime

from streamsr.core.evidence import Evidence
from streamsr.core.text import normalized_text
from streamsr.events import Message
from streamsr.journal.database import parse_event

TABLES = (
    # `seq` is the sighting's first event that we have, and `latest` its last. `y` is where it was first read.
    "CREATE TABLE sightings (seq INTEGER PRIMARY KEY, normalized TEXT, camera TEXT, time_s REAL, latest INTEGER,"
    " id TEXT UNIQUE, block TEXT, ended INTEGER, y REAL)",
    "CREATE INDEX sightings_by_text ON sightings (normalized, seq, camera, time_s)",
    "CREATE INDEX sightings_by_block ON sightings (block, normalized)",
    "CREATE TABLE alerts (seq INTEGER PRIMARY KEY, rule TEXT, camera TEXT, time_s REAL)",
    "CREATE INDEX alerts_by_rule ON alerts (rule)",
    # These sightings were open when they were forgotten, so their later events are stored blank.
    "CREATE TABLE forgotten (id TEXT PRIMARY KEY, camera TEXT)",
)
# `seq` is that of the sighting's row. `scene` is null if it may show a forgotten text, and `stored_s` if it is old.
PICTURES = (
    "CREATE TABLE pictures (seq INTEGER PRIMARY KEY, corners TEXT, frame BLOB, sharp BLOB, scene BLOB, stored_s REAL)"
)


def blank(message: Message) -> Message:
    """Returns the record that stands for a forgotten event."""
    return {"v": message["v"], "type": "forgotten", "seq": message["seq"], "time": message["time"], "camera": ""}


def ids_in(message: Message) -> list[str]:
    """Returns the sightings that an event is about."""
    return list(message.get("lines") or ([message["id"]] if "id" in message else []))


def add(db: sqlite3.Connection, message: Message) -> None:
    """Events may come in any order."""
    time_s = datetime.fromisoformat(message["time"]).timestamp()
    if message["type"] == "alert":
        db.execute("INSERT INTO alerts VALUES (:seq, :rule, :camera, :time_s)", message | {"time_s": time_s})
    elif message["type"].startswith("text."):
        ended, y = message["type"] == "text.end", message["polygon"][0][1]
        db.execute(
            "INSERT INTO sightings VALUES (:seq, :normalized, :camera, :time_s, :seq, :id, :block, :ended, :y)"
            " ON CONFLICT (id) DO UPDATE SET normalized = CASE WHEN :seq > latest THEN :normalized ELSE normalized END,"
            " block = CASE WHEN :seq > latest THEN :block ELSE block END,"
            " time_s = CASE WHEN :seq < seq THEN :time_s ELSE time_s END,"
            " seq = min(seq, :seq), latest = max(latest, :seq), ended = max(ended, :ended)",
            message | {"normalized": normalized_text(message["text"]), "time_s": time_s, "ended": ended, "y": y},
        )


def add_pictures(db: sqlite3.Connection, evidence: Evidence, stored_s: float, no_scenes: Collection[str]) -> None:
    """The cameras in `no_scenes` have a forgotten text in view."""
    for sighting, crops in evidence.crops.items():
        for seq, camera in db.execute("SELECT seq, camera FROM sightings WHERE id = ?", (sighting,)).fetchall():
            scene = None if camera in no_scenes else base64.b64decode(evidence.scene)
            row = json.dumps(crops.corners), base64.b64decode(crops.frame), base64.b64decode(crops.sharp), scene
            db.execute("REPLACE INTO pictures VALUES (?, ?, ?, ?, ?, ?)", (seq, *row, stored_s))


def delete_events(db: sqlite3.Connection, first: int, last: int) -> None:
    """Deletes a range of events with what belongs to them. A sighting stays while it has an event."""
    span = {"first": first, "last": last}
    bodies = db.execute("SELECT CAST(body AS BLOB) FROM events WHERE seq BETWEEN :first AND :last", span).fetchall()
    ids = [span | {"id": one} for one in {parse_event(body).get("id") for (body,) in bodies}]
    for table in ("events", "alerts", "pictures"):
        db.execute(f"DELETE FROM {table} WHERE seq BETWEEN :first AND :last", span)
    ended = "id = :id AND latest BETWEEN :first AND :last"
    db.executemany(f"DELETE FROM sightings WHERE {ended} AND seq NOT IN (SELECT seq FROM events)", ids)
    db.executemany(f"UPDATE sightings SET latest = seq WHERE {ended}", ids)
