"""What has begun and not ended: open sightings, and cameras that are online."""

from collections.abc import Iterable
from dataclasses import fields, replace

from streamsr.events import CameraOffline, Message, TextEvent

Changes = dict[str, Message | None]
"""The latest event of each thing, or None if it has ended."""


def changes(messages: Iterable[Message]) -> Changes:
    ended = "text.end", "camera.offline"
    followed = (message for message in messages if message["type"].startswith(("text.", "camera.")))
    return {f"{m['camera']}/{m.get('id', '')}": None if m["type"] in ended else m for m in followed}


def apply(unfinished: dict[str, Message], changed: Changes) -> None:
    for key, message in changed.items():
        if message:
            unfinished[key] = message
        else:
            unfinished.pop(key, None)


def ending(message: Message) -> TextEvent | CameraOffline:
    """What the daemon would have said, had it stopped in good order."""
    if message["type"] == "camera.online":
        return CameraOffline("streamsr was killed, or lost power")
    return replace(TextEvent(**{field.name: message[field.name] for field in fields(TextEvent)}), type="text.end")
