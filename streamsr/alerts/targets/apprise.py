"""Sends an alert as a message for people, to any service that Apprise knows."""

import asyncio
import hashlib
import logging
import re
import threading
from concurrent.futures import Future
from datetime import timedelta
from functools import wraps
from typing import Any

import apprise
from apprise.attachment.memory import AttachMemory

from streamsr.alerts.targets.target import DeliveryError, Notification, Target
from streamsr.core.redact import printable
from streamsr.events import Message

logging.getLogger("apprise").disabled = True  # Its lines quote URLs, which are the services' secrets.

_MARKUP = "[]<>*_~`|\\"
_FULL_WIDTH = str.maketrans(_MARKUP, "".join(chr(ord(mark) + 0xFEE0) for mark in _MARKUP))
_LINKING = re.compile(r"[@#&]|:(?=[^\s\d])|(?<=\w)\.(?=[^\W\d])")
_UNREACHED = "the service or one of its recipients cannot be reached, or refuses; check its URL"


def inert(text: str) -> str:
    """Keeps a text from making a link, a mention or markup. Services that claim plain text still render those."""
    return _LINKING.sub("\\g<0>\N{ZERO WIDTH SPACE}", printable(text)).translate(_FULL_WIDTH)


def wording(alert: Message) -> tuple[str, str]:
    """Returns a title and a body. The text that was read is in the body alone."""
    title = f"{'Test of ' if alert.get('test') else ''}{alert['rule']}: {alert['camera']}"
    lines = [f"This alert is late by {timedelta(seconds=alert['late_s'])}."] if "late_s" in alert else []
    if "text" not in alert:
        return title, "\n".join([*lines, f"The camera {alert['camera']} is {alert['state']}. ({alert['time']})"])
    if "condition" in alert:
        shown = "unreadable" if alert["value"] is None else f"{alert['text']} {alert['unit'] or ''}".strip()
        return title, "\n".join([*lines, f"{alert['state'].title()}: {alert['name']} is {shown}. ({alert['time']})"])
    lines += [f"Read: {inert(alert['text']) or 'nothing'}"]
    lines += [f"Zones: {', '.join(alert['zones'])}"] if alert.get("zones") else []
    lines += [] if alert["exact"] else [f"Not an exact match. It is near {alert['listed']}."]
    lines += [f"{name}: {cell}" for name, cell in alert.get("columns", {}).items() if cell]
    return title, "\n".join([*lines, f"{alert['confidence']:.0%} sure, at {alert['time']} (alert {alert['key'][:8]})"])


class _Recipients:
    """This replaces a plugin's record of who has had a message, which Apprise drops after each call."""

    def __init__(self, plugin: Any) -> None:
        self.reached: set[str] = set()
        self._piece = 0
        send = plugin.send

        @wraps(send)
        def send_piece(*arguments: object, **keywords: Any) -> object:
            self._piece = keywords.get("index", 0)  # A long message may be split.
            return send(*arguments, **keywords)

        plugin.send, plugin.is_delivered, plugin.mark_delivered = send_piece, self._has, self._add

    def _has(self, key: object, per_message: bool = False) -> bool:
        return self._digest(key, per_message) in self.reached

    def _add(self, key: object, per_message: bool = False) -> None:
        if type(key) is not object:  # Apprise marks a finished piece with a bare object, which names no recipient.
            self.reached.add(self._digest(key, per_message))

    def _digest(self, key: object, per_message: bool) -> str:
        """A recipient's name may be a secret, and the journal stores this."""
        return hashlib.sha256(ascii((key, None if per_message else self._piece)).encode()).hexdigest()[:12]


class Service(Target):
    """A service is one Apprise URL, which may name several recipients."""

    def __init__(self, url: str) -> None:
        self.label = f"{url.partition('://')[0].lower()}://"  # Some keep their token where a host would be.
        # With no addresses for Apprise's icons, no service is told to fetch them.
        asset = apprise.AppriseAsset(image_url_mask="", image_url_logo="", app_id="streamsr")
        self._apprise = apprise.Apprise(asset=asset)
        if not (plugin := apprise.Apprise.instantiate(url, asset=asset)) or not self._apprise.add(plugin):
            raise ValueError
        self._recipients, self._takes_pictures = _Recipients(plugin), plugin.attachment_support

    async def send(self, notification: Notification) -> str | None:
        sent: Future[str | None] = Future()

        def run() -> None:
            if sent.set_running_or_notify_cancel():
                try:
                    sent.set_result(self._notify(notification))
                except Exception:  # Any of a hundred plugins may raise, with a message that quotes the URL.
                    sent.set_exception(DeliveryError(_UNREACHED))

        # It has a thread of its own, so a service that hangs holds up no other, nor the daemon's exit.
        threading.Thread(target=run, name="notify", daemon=True).start()
        return await asyncio.wrap_future(sent)

    def _notify(self, notification: Notification) -> str | None:
        """Apprise does not say why a message failed, so one with a picture is tried again without it."""
        self._recipients.reached = notification.reached
        title, body = wording(notification.alert)
        if jpeg := notification.draw_picture() if self._takes_pictures else None:
            picture = AttachMemory(content=jpeg, name="evidence.jpg", mimetype="image/jpeg")
            if self._apprise.notify(body, title, body_format="text", attach=picture):
                return None
        if not self._apprise.notify(body, title, body_format="text"):
            raise DeliveryError(_UNREACHED)
        return "it refuses the picture, so alerts go without one" if jpeg else None
