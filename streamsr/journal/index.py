"""The tables by which events are found, and their pictures. The caller commits."""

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
    "CREATE INDEX sightings_by_camera ON sightings (camera, time_s)",
    "CREATE INDEX sightings_by_time ON sightings (time_s)",
    # `normalized` is of the plate, or else of all its lines. `zones` is a JSON list.
    "CREATE TABLE passages (seq INTEGER PRIMARY KEY, normalized TEXT, camera TEXT, time_s REAL, id TEXT UNIQUE,"
    " zones TEXT)",
    "CREATE INDEX passages_by_text ON passages (normalized, seq, camera, time_s)",
    "CREATE INDEX passages_by_camera ON passages (camera, time_s)",
    "CREATE INDEX passages_by_time ON passages (time_s)",
    "CREATE TABLE value_log (seq INTEGER PRIMARY KEY, name TEXT, camera TEXT, time_s REAL, value REAL)",
    "CREATE INDEX value_log_by_name ON value_log (camera, name, time_s)",
    "CREATE INDEX value_log_by_camera ON value_log (camera, time_s)",
    "CREATE INDEX value_log_by_time ON value_log (time_s)",
    "CREATE TABLE alerts (seq INTEGER PRIMARY KEY, rule TEXT, camera TEXT, time_s REAL, normalized TEXT)",
    "CREATE INDEX alerts_by_rule ON alerts (rule, time_s)",
    "CREATE INDEX alerts_by_text ON alerts (normalized, seq, camera, time_s)",
    "CREATE INDEX alerts_by_camera ON alerts (camera, time_s)",
    "CREATE INDEX alerts_by_time ON alerts (time_s)",
    # Each alert, by its `seq`, has the sightings and the passage that it is about.
    "CREATE TABLE alerted (seq INTEGER, id TEXT, PRIMARY KEY (seq, id)) WITHOUT ROWID",
    "CREATE INDEX alerted_by_id ON alerted (id)",
    # These sightings were open when they were forgotten, so their later events are stored blank.
    "CREATE TABLE forgotten (id TEXT PRIMARY KEY, camera TEXT)",
)
# `seq` is that of a sighting's row, a passage, or an alert about a passage.
# `scene` is null if it may show a forgotten text, and `stored_s` if it is old.
PICTURES = (
    "CREATE TABLE pictures (seq INTEGER PRIMARY KEY, corners TEXT, frame BLOB, sharp BLOB, scene BLOB, stored_s REAL)"
)
SEQ_OF_PICTURES = (
    "coalesce((SELECT seq FROM sightings WHERE id = {id}), (SELECT seq FROM passages WHERE id = {id}),"
    " (SELECT min(seq) FROM alerted WHERE id = {id}))"
)
"""This SQL gives the row of `pictures` for an id. Until a passage has ended, its first alert holds its pictures."""


def blank(message: Message) -> Message:
    """Returns the record that stands for a forgotten event."""
    return {"v": message["v"], "type": "forgotten", "seq": message["seq"], "time": message["time"], "camera": ""}


def ids_in(message: Message) -> list[str]:
    """Returns the sightings that an event is about, and its passage."""
    if message["type"] == "passage":
        return [message["id"], *(line["id"] for line in message["lines"])]
    if "passage" in message:
        return [message["passage"], *message["lines"]]
    return list(message.get("lines") or ([message["id"]] if "id" in message else []))


def add(db: sqlite3.Connection, messages: Iterable[Message]) -> None:
    """Events may come in any order."""
    alerts, alerted, sightings, passages, values, carried = [], [], [], [], [], []
    for message in messages:
        seq, camera = message["seq"], message["camera"]
        time_s = datetime.fromisoformat(message.get("recorded") or message["time"]).timestamp()
        if message["type"] == "alert":
            alerts.append((seq, message["rule"], camera, time_s, normalized_text(message.get("text", ""))))
            alerted += [(seq, subject) for subject in ids_in(message)]
        elif message["type"] == "passage":
            text, zones = normalized_text(message["text"]), json.dumps(message["zones"])
            passages.append((seq, text, camera, time_s, message["id"], zones))
            carried += [(message["id"], line["id"]) for line in message["lines"]]
        elif message["type"] == "value":
            values.append((seq, message["name"], camera, time_s, message["value"]))
        elif message["type"].startswith("text."):
            text, ended, y = normalized_text(message["text"]), message["type"] == "text.end", message["polygon"][0][1]
            sightings.append((seq, text, camera, time_s, seq, message["id"], message["block"], ended, y))
    execute_rows(db, "INSERT INTO alerts {rows}", alerts)
    execute_rows(db, "INSERT OR IGNORE INTO alerted {rows}", alerted)
    execute_rows(db, "REPLACE INTO passages {rows}", passages)
    # An alert about one of a passage's lines is about the passage too.
    execute_rows(
        db,
        "INSERT OR IGNORE INTO alerted SELECT seq, column1 FROM ({rows}) CROSS JOIN alerted ON id = column2",
        carried,
    )
    execute_rows(db, "INSERT INTO value_log {rows}", values)
    execute_rows(
        db,
        "INSERT INTO sightings {rows} ON CONFLICT (id) DO UPDATE SET"
        " normalized = CASE WHEN excluded.seq > latest AND id NOT IN (SELECT id FROM corrections)"
        " THEN excluded.normalized ELSE normalized END,"
        " block = CASE WHEN excluded.seq > latest THEN excluded.block ELSE block END,"
        " time_s = CASE WHEN excluded.seq < seq THEN excluded.time_s ELSE time_s END,"
        " seq = min(seq, excluded.seq), latest = max(latest, excluded.seq), ended = max(ended, excluded.ended)",
        sightings,
    )


def add_pictures(db: sqlite3.Connection, evidence: Iterable[Evidence], stored_s: float) -> None:
    """No scene is stored while its camera has a forgotten text in view."""
    rows = [
        (
            sighting,
            json.dumps(crops.corners),
            *map(base64.b64decode, (crops.frame, crops.sharp, crops.scene or one.scene)),
            stored_s,
        )
        for one in evidence
        for sighting, crops in one.crops.items()
    ]
    seq = SEQ_OF_PICTURES.format(id="column1")
    execute_rows(
        db,
        "REPLACE INTO pictures SELECT seq, column2, column3, column4,"
        " CASE WHEN json_extract(body, '$.camera') NOT IN (SELECT camera FROM forgotten) THEN column5 END, column6"
        f" FROM ({{rows}}) CROSS JOIN events ON seq = {seq}",
        rows,
    )


def delete_events(db: sqlite3.Connection, first: int, last: int) -> None:
    """Deletes a range of events with what belongs to them. A sighting stays while it has an event."""
    span: dict[str, object] = {"first": first, "last": last}
    bodies = db.execute("SELECT CAST(body AS BLOB) FROM events WHERE seq BETWEEN :first AND :last", span).fetchall()
    span["ids"] = json.dumps([parse_event(body).get("id") for (body,) in bodies])
    for table in ("events", "alerts", "alerted", "passages", "value_log", "pictures"):
        db.execute(f"DELETE FROM {table} WHERE seq BETWEEN :first AND :last", span)
    ended = "id IN (SELECT value FROM json_each(:ids)) AND latest BETWEEN :first AND :last"
    db.execute(f"DELETE FROM sightings WHERE {ended} AND seq NOT IN (SELECT seq FROM events)", span)
    db.execute(f"UPDATE sightings SET latest = seq WHERE {ended}", span)
    db.execute(
        "DELETE FROM corrections WHERE id IN (SELECT value FROM json_each(:ids))"
        " AND id NOT IN (SELECT id FROM sightings)",
        span,
    )
