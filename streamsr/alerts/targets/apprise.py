"""Every other service, through Apprise."""

import asyncio
import logging
import threading
from concurrent.futures import Future

import apprise
from apprise.attachment.memory import AttachMemory

from streamsr.alerts.targets.target import DeliveryError, DrawPicture, Target
from streamsr.core.redact import printable
from streamsr.events import Message

logging.getLogger("apprise").disabled = True  # Its lines quote URLs, which are the services' secrets.


def wording(alert: Message) -> tuple[str, str]:
    """A title and a body. The text that was read is in the body alone, and can summon nobody in a chat."""
    title = f"{'Test of ' if alert.get('test') else ''}{alert['rule']}: {alert['camera']}"
    if "state" in alert:
        return title, f"The camera {alert['camera']} is {alert['state']}. ({alert['time']})"
    lines = [f"Read: {printable(alert['text'])}".replace("@", "@\N{ZERO WIDTH SPACE}")]
    lines += [] if alert["exact"] else [f"Not an exact match. It is near {alert['listed']}."]
    lines += [f"{name}: {cell}" for name, cell in alert.get("columns", {}).items() if cell]
    return title, "\n".join([*lines, f"{alert['confidence']:.0%} sure, at {alert['time']} (alert {alert['key'][:8]})"])


class Service(Target):
    def __init__(self, url: str) -> None:
        self.label = f"{url.partition('://')[0].lower()}://"  # Some keep their token where a host would be.
        # With no addresses for its icons, it has no service fetch them.
        self._apprise = apprise.Apprise(
            asset=apprise.AppriseAsset(image_url_mask="", image_url_logo="", app_id="streamsr")
        )
        if not (service := apprise.Apprise.instantiate(url, asset=self._apprise.asset)) or not self._apprise.add(
            service
        ):
            raise ValueError

    async def send(self, alert: Message, picture: DrawPicture) -> None:
        sent: Future[bool] = Future()

        def notify() -> None:
            if sent.set_running_or_notify_cancel():
                try:
                    (title, body), jpeg = wording(alert), picture()
                    attach = AttachMemory(content=jpeg, name="evidence.jpg", mimetype="image/jpeg") if jpeg else None
                    sent.set_result(bool(self._apprise.notify(body, title, body_format="text", attach=attach)))
                except Exception:  # Any of a hundred plugins, whose message may quote the URL.
                    sent.set_result(False)

        # A thread of its own, so that a service that hangs holds up no other, nor the daemon's exit.
        threading.Thread(target=notify, name="notify", daemon=True).start()
        if not await asyncio.wrap_future(sent):
            raise DeliveryError("the service cannot be reached, or refuses; check its URL")
