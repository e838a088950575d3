"""The journal's tables beside its events: for search, pictures and notifications. The caller commits."""

import base64
import json
import sqlite3
from collections.abc import Mapping
from datetime import datetime

from streamsr.core.evidence import Evidence
from streamsr.core.folding import fold
from streamsr.events import Message

TABLES = (
    # `seq` is the sighting's first event that we have, and `latest` its last. `y` is where it was first read.
    "CREATE TABLE sightings (seq INTEGER PRIMARY KEY, folded TEXT, camera TEXT, time_s REAL, latest INTEGER,"
    " id TEXT UNIQUE, block TEXT, ended INTEGER, y REAL)",
    "CREATE INDEX sightings_by_text ON sightings (folded, seq, camera, time_s)",
    "CREATE INDEX sightings_by_block ON sightings (block, folded)",
    "CREATE TABLE alerts (seq INTEGER PRIMARY KEY, rule TEXT)",
    "CREATE INDEX alerts_by_rule ON alerts (rule)",
    # `seq` is that of the sighting's row.
    "CREATE TABLE pictures (seq INTEGER PRIMARY KEY, corners TEXT, frame BLOB, sharp BLOB, scene BLOB)",
    "CREATE TABLE delivered (target TEXT PRIMARY KEY, seq INTEGER)",
    # Sightings that were open when they were forgotten, and whose later events are to be stored blank.
    "CREATE TABLE forgotten (id TEXT PRIMARY KEY)",
)
_PICTURE_ROWS = 100


def blank(message: Message) -> Message:
    return {"v": message["v"], "type": "forgotten", "seq": message["seq"], "time": message["time"], "camera": ""}


def ids_in(message: Message) -> list[str]:
    return list(message.get("lines") or ([message["id"]] if "id" in message else []))


class Index:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def forgotten(self) -> set[str]:
        return {sighting for (sighting,) in self._db.execute("SELECT id FROM forgotten")}

    def add(self, message: Message) -> None:
        """Events may come in any order."""
        if message["type"] == "alert":
            self._db.execute("INSERT INTO alerts VALUES (?, ?)", (message["seq"], message["rule"]))
        elif message["type"].startswith("text."):
            time_s = datetime.fromisoformat(message["time"]).timestamp()
            ended, y = message["type"] == "text.end", message["polygon"][0][1]
            self._db.execute(
                "INSERT INTO sightings VALUES (:seq, :folded, :camera, :time_s, :seq, :id, :block, :ended, :y)"
                " ON CONFLICT (id) DO UPDATE SET folded = iif(:seq > latest, :folded, folded),"
                " time_s = iif(:seq < seq, :time_s, time_s), seq = min(seq, :seq), latest = max(latest, :seq),"
                " ended = max(ended, :ended)",
                message | {"folded": fold(message["text"]), "time_s": time_s, "ended": ended, "y": y},
            )

    def add_pictures(self, evidence: Evidence) -> None:
        for sighting, crops in evidence.crops.items():
            pictures = map(base64.b64decode, (crops.frame, crops.sharp, evidence.scene))
            self._db.execute(
                "REPLACE INTO pictures SELECT seq, ?, ?, ?, ? FROM sightings WHERE id = ?",
                (json.dumps(crops.corners), *pictures, sighting),
            )

    def prune(self, through_seq: int) -> None:
        """What belongs to the events that have been deleted."""
        self._db.execute("DELETE FROM sightings WHERE seq <= :seq AND latest <= :seq", {"seq": through_seq})
        for table in ("alerts", "pictures"):
            self._db.execute(f"DELETE FROM {table} WHERE seq <= ?", (through_seq,))

    def prune_pictures(self, max_bytes: float) -> bool:
        """Deletes a few of the oldest, if all come to more than that. Their size is judged by the newest."""
        (size,) = self._db.execute(
            "SELECT (SELECT count(*) FROM pictures) * coalesce(avg(length(frame) + length(sharp) + length(scene)), 0)"
            " FROM (SELECT * FROM pictures ORDER BY seq DESC LIMIT 100)"
        ).fetchone()
        if size > max_bytes:
            oldest = "SELECT seq FROM pictures ORDER BY seq LIMIT ?"
            share = max(1, min(_PICTURE_ROWS, int(max_bytes / 1e6)))
            self._db.execute(f"DELETE FROM pictures WHERE seq IN ({oldest})", (share,))
        return bool(size > max_bytes)

    def delivered(self) -> dict[str, int]:
        """For each target, the `seq` up to which it has had its alerts."""
        return dict(self._db.execute("SELECT CAST(target AS TEXT), CAST(seq AS INTEGER) FROM delivered"))

    def set_delivered(self, delivered: Mapping[str, int]) -> None:
        self._db.execute("DELETE FROM delivered")
        self._db.executemany("INSERT INTO delivered VALUES (?, ?)", delivered.items())

    def next_alert(self, rule: str, after_seq: int) -> int | None:
        query = "SELECT min(seq) FROM alerts WHERE rule = ? AND seq > ?"
        return self._db.execute(query, (rule, after_seq)).fetchone()[0] or None

    def count_alerts(self, rule: str, after_seq: int) -> int:
        query = "SELECT count(*) FROM alerts WHERE rule = ? AND seq > ?"
        return int(self._db.execute(query, (rule, after_seq)).fetchone()[0])
