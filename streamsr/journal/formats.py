"""The journal's tables, and the migrations from its older formats.

1. `events` holds each event's JSON, exactly as it was published. It is the same in every format.
2. This adds `unfinished`, `sightings`, `alerts`, `pictures` and `forgotten`, and `delivered`, which has each target's
   place among the alerts.
3. Search is by normalized text. `targets` and `pending` replace `delivered`. `periods`, `clock`, `rule_states`,
   `passages`, `value_log`, `alerted`, `corrections` and `recordings` are new.
"""

import sqlite3

from streamsr.core.text import normalized_text
from streamsr.events import Message, encode
from streamsr.journal import corrections, deliveries, index, retention, rule_states, unfinished
from streamsr.journal.database import FORMAT, SELECT_ROWS, parse_event, pragma

# AUTOINCREMENT remembers the highest seq, even when every row has expired.
_EVENTS = "CREATE TABLE events (seq INTEGER PRIMARY KEY AUTOINCREMENT, stored_s REAL NOT NULL, body TEXT NOT NULL)"
# `open` has the two lists of a recording's `Checkpoint`. `version` is null until the file has been read whole.
_RECORDINGS = (
    "CREATE TABLE recordings (path BLOB, head TEXT, version TEXT, pts_s REAL, frame INTEGER, open TEXT,"
    " PRIMARY KEY (path, head))"
)
_NEW_IN_3 = (_RECORDINGS, *index.TABLES, corrections.TABLE, *deliveries.TABLES, *retention.TABLES, *rule_states.TABLES)


def migrate(db: sqlite3.Connection) -> None:
    """Brings a new or older file to this format, in one transaction."""
    if (found := pragma(db, "user_version")) == FORMAT:
        return
    with db:
        db.execute("BEGIN IMMEDIATE")
        if found < 1:
            db.execute(_EVENTS)
        (_from_2 if found == 2 else _from_1)(db)
        db.execute(f"PRAGMA user_version = {FORMAT}")


def _from_1(db: sqlite3.Connection) -> None:
    for statement in (unfinished.TABLE, index.PICTURES, *_NEW_IN_3):
        db.execute(statement)
    left: dict[str, Message] = {}
    for seq, _, body in db.execute(f"{SELECT_ROWS} ORDER BY seq"):
        unfinished.apply(left, unfinished.changes([message := parse_event(body, seq)]))
        index.add(db, [message])
    db.executemany("INSERT INTO unfinished VALUES (?, ?)", ((key, encode(one)) for key, one in left.items()))


def _from_2(db: sqlite3.Connection) -> None:
    for statement in (
        "DROP INDEX sightings_by_text",
        "DROP INDEX sightings_by_block",
        "DROP INDEX alerts_by_rule",
        "DROP TABLE forgotten",  # The daemon that had those sightings open has stopped.
        "ALTER TABLE sightings RENAME TO old_sightings",
        "ALTER TABLE alerts RENAME TO old_alerts",
        "ALTER TABLE pictures ADD COLUMN stored_s REAL",
        *_NEW_IN_3,
    ):
        db.execute(statement)
    rows = db.execute(
        "SELECT old.seq, CAST(body AS BLOB), camera, time_s, latest, id, block, ended, y"
        " FROM old_sightings AS old CROSS JOIN events ON events.seq = latest"
    )
    db.executemany(
        "INSERT INTO sightings VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        ((seq, normalized_text(parse_event(body).get("text", "")), *rest) for seq, body, *rest in rows),
    )
    for seq, stored_s, body in db.execute(f"{SELECT_ROWS} WHERE seq IN (SELECT seq FROM old_alerts) ORDER BY seq"):
        index.add(db, [alert := parse_event(body, seq)])
        rule_states.add_cooldown(db, alert, stored_s)
    deliveries.queue_after(db, deliveries.format_2_places(db))
    for table in ("old_sightings", "old_alerts", "delivered"):
        db.execute(f"DROP TABLE {table}")
