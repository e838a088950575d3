"""Real servers, clips and processes for the tests, all on loopback."""

import os
import socket
import time
from collections import deque
from collections.abc import Callable

import pytest

PATIENCE_S = 180.0
"""Only a failing test waits this long. It allows for a loaded machine and a first compilation."""

NOT_INSTALLED = " is not installed"
"""This ends the reason of each test that `require` skips, so that the summary can list what is missing."""


def require(present: object, what: str) -> None:
    """Skips a test that lacks a program, or fails it in CI."""
    if not present:
        (pytest.fail if os.environ.get("STREAMSR_REQUIRE_PROGRAMS") else pytest.skip)(what + NOT_INSTALLED)


_given_ports: deque[int] = deque(maxlen=256)


def free_port() -> int:
    """The system may offer a port again before its first taker has bound it."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    if port in _given_ports:
        return free_port()
    _given_ports.append(port)
    return port


def wait_for(condition: Callable[[], object], what: str) -> None:
    deadline_s = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline_s, f"gave up waiting for {what}"
        time.sleep(0.05)
