"""Erases a text from the journal, beside a daemon or without one."""

import json
import math
import sqlite3
import time
from bisect import bisect_right
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from streamsr.core.text import normalized_text
from streamsr.events import Message, encode
from streamsr.journal.blocks import lines_of
from streamsr.journal.database import PATIENCE_S, read_write
from streamsr.journal.index import blank, ids_in

IN_VIEW_S = 60.0
"""A text may be legible in a scene for this long before it is first read, and after its sighting ends."""
_AMONG = "IN (SELECT value FROM json_each(:ids))"
_ID, _CAMERA = "json_extract(body, '$.id')", "json_extract(body, '$.camera')"

Spans = dict[str, list[tuple[float, float]]]
"""Each camera has the spans of the journal's clock in which the text may have been in view."""


class Forgotten(NamedTuple):
    """These are the counts of what was erased."""

    sightings: int
    alerts: int


def forget(path: Path, text: str) -> Forgotten:
    """Erases every sighting that was ever read as the text, with its passages, alerts and pictures.

    Raises `sqlite3.Error`.
    """
    normalized = normalized_text(text)
    with closing(read_write(path)) as db:
        ids = _sightings_of(db, normalized)
        among = {"ids": json.dumps(sorted(ids))}
        with db:  # From here on, the daemon stores nothing more of them.
            still_open = f"FROM unfinished WHERE {_ID} {_AMONG}"
            db.execute(f"INSERT OR IGNORE INTO forgotten SELECT {_ID}, {_CAMERA} {still_open}", among)
            db.execute(f"DELETE {still_open}", among)
        found = db.execute(
            f"SELECT stored_s, body FROM events WHERE {_ID} {_AMONG}"
            " OR seq IN (SELECT seq FROM alerts UNION SELECT seq FROM passages)"
            " UNION ALL SELECT stored_s, body FROM pending",
            among,
        )
        events = ((stored_s, json.loads(body)) for stored_s, body in found)
        # An inexact alert is about another text, but names this one.
        erased = {
            event["seq"]: (stored_s, event)
            for stored_s, event in events
            if ids.intersection(ids_in(event)) or normalized_text(event.get("listed", "")) == normalized
        }
        scenes = _scenes_during(db, _spans(db, ids, list(erased.values())))
        with db:
            _erase(db, [event for _, event in erased.values()], normalized, among)
            db.executemany("UPDATE pictures SET scene = NULL WHERE seq = ?", ((seq,) for seq in scenes))
        # Rows that were moved long ago may have left copies in the gaps of the file's pages, and in its log.
        db.execute("VACUUM")
        _empty_log(db)
    passages = {event["id"] for _, event in erased.values() if "zones" in event}
    return Forgotten(len(ids - passages), sum(event["type"] == "alert" for _, event in erased.values()))


def _empty_log(db: sqlite3.Connection) -> None:
    """SQLite waits for readers and writers, but not for a checkpoint that the daemon is making."""
    until_s = time.monotonic() + PATIENCE_S
    while db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
        if time.monotonic() > until_s:
            raise sqlite3.OperationalError("another program is reading the journal")
        time.sleep(0.05)


def _sightings_of(db: sqlite3.Connection, normalized: str) -> set[str]:
    db.create_function("is_it", 1, lambda one: isinstance(one, str) and normalized_text(one) == normalized)
    ids, named = set(lines_of(db, normalized)), "is_it(json_extract(body, '$.text'))"
    for table in ("events", "unfinished", "pending"):
        for (body,) in db.execute(f"SELECT body FROM {table} WHERE {named}").fetchall():
            ids.update(ids_in(json.loads(body)))
    for (corrected,) in db.execute("SELECT id FROM corrections WHERE normalized = ?", (normalized,)):
        passages = db.execute("SELECT body FROM passages CROSS JOIN events USING (seq) WHERE id = ?", (corrected,))
        ids.update([corrected], *(ids_in(json.loads(body)) for (body,) in passages))
    return ids


def _spans(db: sqlite3.Connection, ids: set[str], events: list[tuple[float, Message]]) -> Spans:
    """A sighting whose first event has expired, or that has no end yet, is in view without limit on that side."""
    spans: dict[tuple[str, str], list[float]] = {
        (camera, sighting): [-math.inf, math.inf]
        for sighting, camera in db.execute("SELECT id, camera FROM forgotten")
        if sighting in ids
    }
    for stored_s, event in events:
        if event["type"].startswith("text."):
            span = spans.setdefault((event["camera"], event["id"]), [-math.inf, math.inf])
            if event["type"] == "text.new":
                span[0] = stored_s - IN_VIEW_S
            elif event["type"] == "text.end":
                span[1] = stored_s + IN_VIEW_S
    by_camera: Spans = defaultdict(list)
    for (camera, _), (start_s, end_s) in sorted(spans.items(), key=lambda item: item[1]):
        merged = by_camera[camera]
        if merged and start_s <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], end_s)
        else:
            merged.append((start_s, end_s))
    return by_camera


def _scenes_during(db: sqlite3.Connection, spans: Spans) -> list[int]:
    """Returns the pictures whose scene may show the text. An older format's was taken somewhere in its sighting."""
    rows = db.execute(
        "SELECT pictures.seq, camera, coalesce(pictures.stored_s, first.stored_s),"
        " coalesce(pictures.stored_s, last.stored_s)"
        " FROM pictures CROSS JOIN sightings USING (seq) CROSS JOIN events AS first ON first.seq = pictures.seq"
        " CROSS JOIN events AS last ON last.seq = latest WHERE camera IN (SELECT value FROM json_each(:ids))"
        # A passage's scene is from some moment since it was first seen.
        f" UNION ALL SELECT seq, {_CAMERA}, pictures.stored_s - json_extract(body, '$.pts')"
        " + json_extract(body, '$.first_seen'), pictures.stored_s FROM pictures CROSS JOIN events USING (seq)"
        f" WHERE json_extract(body, '$.zones') IS NOT NULL AND {_CAMERA} {_AMONG}",
        {"ids": json.dumps(list(spans))},
    )
    found = []
    for seq, camera, from_s, until_s in rows:
        begun = bisect_right(spans[camera], (until_s, math.inf))
        if begun and spans[camera][begun - 1][1] >= from_s:
            found.append(seq)
    return found


def _erase(db: sqlite3.Connection, events: list[Message], normalized: str, among: dict[str, str]) -> None:
    db.executemany("UPDATE events SET body = ? WHERE seq = ?", ((encode(blank(one)), one["seq"]) for one in events))
    alerts = [event for event in events if event["type"] == "alert"]
    for table in ("alerts", "alerted", "pending", "passages", "pictures"):
        db.execute(f"DELETE FROM {table} WHERE seq {_AMONG}", {"ids": json.dumps([one["seq"] for one in events])})
    db.execute(f"DELETE FROM corrections WHERE id {_AMONG}", {"ids": json.dumps([one.get("id") for one in events])})
    texts = {normalized, *(normalized_text(alert.get("text", "")) for alert in alerts)} - {""}
    db.execute(f"DELETE FROM rule_states WHERE text {_AMONG}", {"ids": json.dumps(sorted(texts))})
    db.execute(f"DELETE FROM pictures WHERE seq IN (SELECT seq FROM sightings WHERE id {_AMONG})", among)
    db.execute(f"DELETE FROM sightings WHERE id {_AMONG}", among)
