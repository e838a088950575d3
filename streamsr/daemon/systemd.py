"""Tells systemd how the daemon is doing, as sd_notify(3) does. Without systemd it does nothing."""

import os
import socket
from contextlib import suppress


def notify(state: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            sender.sendto(state.encode(), socket.MSG_DONTWAIT, f"\0{address[1:]}" if address[0] == "@" else address)


def watchdog_s() -> float:
    """Returns how often to notify the watchdog, with time to spare. It is infinite if there is none."""
    return float(os.environ.get("WATCHDOG_USEC") or "inf") / 3e6
