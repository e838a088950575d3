"""What has begun and not ended: open sightings, and cameras that are online. It outlasts retention."""

import sqlite3
from collections.abc import Iterable
from dataclasses import fields, replace

from streamsr.events import CameraOffline, Message, TextEvent, encode
from streamsr.journal.database import DamageError, execute_rows, parse_event

TABLE = "CREATE TABLE unfinished (key TEXT PRIMARY KEY, body TEXT NOT NULL)"

Changes = dict[str, Message | None]
"""Each sighting or camera has its latest event, or None if it has ended."""


def changes(messages: Iterable[Message]) -> Changes:
    ended = "text.end", "camera.offline"
    lasting = (message for message in messages if message["type"].startswith(("text.", "camera.")))
    return {f"{m['camera']}/{m.get('id', '')}": None if m["type"] in ended else m for m in lasting}


def apply(unfinished: dict[str, Message], changed: Changes) -> None:
    for key, message in changed.items():
        if message:
            unfinished[key] = message
        else:
            unfinished.pop(key, None)


def save(db: sqlite3.Connection, changed: Changes) -> None:
    execute_rows(db, "REPLACE INTO unfinished {rows}", [(key, encode(one)) for key, one in changed.items() if one])
    execute_rows(
        db, "DELETE FROM unfinished WHERE key IN ({rows})", [(key,) for key, one in changed.items() if not one]
    )


def load(db: sqlite3.Connection) -> dict[str, Message]:
    messages = [parse_event(body) for (body,) in db.execute("SELECT CAST(body AS BLOB) FROM unfinished ORDER BY rowid")]
    try:
        for message in messages:
            ending(message)
    except TypeError:
        raise DamageError("an open sighting is unreadable") from None
    return {key: message for key, message in changes(messages).items() if message}


def ending(message: Message) -> TextEvent | CameraOffline:
    """Returns the event that the daemon would have sent, had it stopped in good order."""
    if message["type"] == "camera.online":
        return CameraOffline("streamsr was killed, or lost power")
    # An event from an older release lacks the fields that were added since.
    known = {field.name: message[field.name] for field in fields(TextEvent) if field.name in message}
    known = (
        dict.fromkeys({field.name for field in fields(TextEvent)} & {"first_seen", "last_seen"}, known.get("pts"))
        | known
    )
    return replace(TextEvent(**known), type="text.end")
