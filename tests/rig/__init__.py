"""Real servers, clips and processes for the tests, all on loopback."""

import socket
import time
from collections.abc import Callable

PATIENCE_S = 180.0
"""Only a failing test waits this long. It allows for a loaded machine and a first compilation."""


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_for(condition: Callable[[], object], what: str) -> None:
    deadline_s = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline_s, f"gave up waiting for {what}"
        time.sleep(0.05)
