"""What every kind of target has in common."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable

from streamsr.events import Message

TIMEOUT_S = 10.0

DrawPicture = Callable[[], bytes | None]
"""Draws the alert's evidence as a JPEG. It may take a moment, so call it in a thread."""


class DeliveryError(Exception):
    """Its message holds no secret. It is `final` if the target will never take this alert, and may take the next."""

    def __init__(self, cause: str, final: bool = False) -> None:
        super().__init__(cause)
        self.final = final


class Target(ABC):
    label: str
    """Names it in logs and metrics, without its secrets."""
    address: tuple[str, int] | None = None
    """Its host and port, where we know them."""
    fault: str | None = None
    """Why a connection that it keeps open is down."""

    @abstractmethod
    async def send(self, alert: Message, picture: DrawPicture) -> None:
        """Raises DeliveryError."""


def cause_of(error: BaseException) -> str:
    """Never the error's own message, which may quote the URL."""
    if isinstance(error, TimeoutError):
        return "timed out"
    if "Certificate" in type(error).__name__ or "CertVerification" in type(error).__name__:
        return "its certificate is not trusted"
    number = getattr(error, "errno", None)
    return os.strerror(number) if isinstance(number, int) and number > 1 else "cannot connect; check the host's name"
