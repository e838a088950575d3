"""What every kind of target has in common."""

import asyncio
import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from streamsr.events import Message

TIMEOUT_S = 10.0


@dataclass(slots=True)
class Notification:
    """A notification is one alert on its way to one target."""

    alert: Message
    draw_picture: Callable[[], bytes | None]
    """This returns the alert's evidence as a JPEG. It takes a moment, so call it in a thread."""
    reached: set[str] = field(default_factory=set)
    """A target with several recipients adds each one that takes the alert, and skips those that are here."""
    wants_picture: bool = False
    """A target that takes JSON sends the picture only if the rule asks for it."""

    async def wanted_picture(self) -> bytes | None:
        return await asyncio.to_thread(self.draw_picture) if self.wants_picture else None


class Sensor(NamedTuple):
    """A sensor is a camera's named value, as a broker publishes it."""

    camera: str
    name: str
    unit: str | None
    is_counter: bool
    value: float | None


Sensors = Callable[[], list[Sensor]]


class DeliveryError(Exception):
    """A target has not taken an alert. The message holds no secret.

    The error is `final` if the target will never take this alert, though it may take the next. `retry_after_s` is how
    long the target has asked us to wait.
    """

    def __init__(self, cause: str, final: bool = False, retry_after_s: float = 0.0) -> None:
        super().__init__(cause)
        self.final, self.retry_after_s = final, retry_after_s


class Target(ABC):
    """A target is a service that alerts are sent to."""

    label: str
    """This names it in logs and metrics, without its secrets."""
    address: tuple[str, int] | None = None
    """These are its host and port, where we know them."""
    fault: str | None = None
    """This says why a connection that it keeps open is down."""

    @abstractmethod
    async def send(self, notification: Notification) -> str | None:
        """Returns a warning if the alert went without a part of it. Raises DeliveryError."""


def cause_of(error: BaseException) -> str:
    """Describes a failed connection without the error's own message, which may quote the URL."""
    if isinstance(error, TimeoutError):
        return "timed out"
    if "Certificate" in type(error).__name__ or "CertVerification" in type(error).__name__:
        return "its certificate is not trusted"
    number = getattr(error, "errno", None)
    return os.strerror(number) if isinstance(number, int) and number > 1 else "cannot connect; check the host's name"
