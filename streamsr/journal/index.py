"""The tables by which events are found, and the sightings' pictures. The caller commits."""

import base64
import json
import sqlite3
from collections.abc import Iterable
from datetime import datetime

from streamsr.core.evidence import Evidence
from streamsr.core.text import normalized_text
from streamsr.events import Message
from streamsr.journal.database import execute_rows, parse_event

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


def add(db: sqlite3.Connection, messages: Iterable[Message]) -> None:
    """Events may come in any order."""
    alerts, sightings = [], []
    for message in messages:
        seq, camera, time_s = message["seq"], message["camera"], datetime.fromisoformat(message["time"]).timestamp()
        if message["type"] == "alert":
            alerts.append((seq, message["rule"], camera, time_s))
        elif message["type"].startswith("text."):
            text, ended, y = normalized_text(message["text"]), message["type"] == "text.end", message["polygon"][0][1]
            sightings.append((seq, text, camera, time_s, seq, message["id"], message["block"], ended, y))
    execute_rows(db, "INSERT INTO alerts {rows}", alerts)
    execute_rows(
        db,
        "INSERT INTO sightings {rows} ON CONFLICT (id) DO UPDATE SET"
        " normalized = CASE WHEN excluded.seq > latest THEN excluded.normalized ELSE normalized END,"
        " block = CASE WHEN excluded.seq > latest THEN excluded.block ELSE block END,"
        " time_s = CASE WHEN excluded.seq < seq THEN excluded.time_s ELSE time_s END,"
        " seq = min(seq, excluded.seq), latest = max(latest, excluded.seq), ended = max(ended, excluded.ended)",
        sightings,
    )


def add_pictures(db: sqlite3.Connection, evidence: Iterable[Evidence], stored_s: float) -> None:
    """No scene is stored while its camera has a forgotten text in view."""
    rows = [
        (sighting, json.dumps(crops.corners), *map(base64.b64decode, (crops.frame, crops.sharp, one.scene)), stored_s)
        for one in evidence
        for sighting, crops in one.crops.items()
    ]
    execute_rows(
        db,
        "REPLACE INTO pictures SELECT seq, column2, column3, column4,"
        " CASE WHEN camera NOT IN (SELECT camera FROM forgotten) THEN column5 END, column6"
        " FROM ({rows}) CROSS JOIN sightings ON id = column1",
        rows,
    )


def delete_events(db: sqlite3.Connection, first: int, last: int) -> None:
    """Deletes a range of events with what belongs to them. A sighting stays while it has an event."""
    span: dict[str, object] = {"first": first, "last": last}
    bodies = db.execute("SELECT CAST(body AS BLOB) FROM events WHERE seq BETWEEN :first AND :last", span).fetchall()
    span["ids"] = json.dumps([parse_event(body).get("id") for (body,) in bodies])
    for table in ("events", "alerts", "pictures"):
        db.execute(f"DELETE FROM {table} WHERE seq BETWEEN :first AND :last", span)
    ended = "id IN (SELECT value FROM json_each(:ids)) AND latest BETWEEN :first AND :last"
    db.execute(f"DELETE FROM sightings WHERE {ended} AND seq NOT IN (SELECT seq FROM events)", span)
    db.execute(f"UPDATE sightings SET latest = seq WHERE {ended}", span)
