"""Keeps the processes that a machine's workers share: the template, and the net server.

The owner, which is the daemon, a node or `streamsr read`, holds each helper's listening socket. It starts the helper
when a connection is waiting. So one that is not needed never runs, and one that has died is replaced by its next use.
"""

import faulthandler
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from multiprocessing.connection import wait
from typing import NamedTuple

from streamsr.core import local_socket
from streamsr.worker import children
from streamsr.worker.watchdog import TICK_S, Watchdog

HEARTBEAT_S = 5.0


class Helpers(NamedTuple):
    """These are the addresses of a machine's helpers."""

    template: str
    net_server: str


@contextmanager
def keep_helpers() -> Iterator[Helpers | None]:
    """Gives None but on Linux. The system libraries of macOS are not safe to use after a fork."""
    if sys.platform != "linux":
        yield None
        return
    with closing(Keeper("template")) as template, closing(Keeper("net_server")) as net_server:
        yield Helpers(template.address, net_server.address)


class Keeper:
    """A keeper is a thread that starts one helper when it is needed, and ends it if its heartbeat stops."""

    def __init__(self, module: str) -> None:
        self.address, self._listener = local_socket.listen()
        self._module, self._closed = module, False
        self._process: subprocess.Popen[bytes] | None = None
        self._thread = threading.Thread(target=self._keep, name=module, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closed = True
        self._listener.shutdown(socket.SHUT_RDWR)  # This wakes the thread.
        if self._process:
            self._process.kill()
        self._thread.join()
        self._listener.close()

    def _keep(self) -> None:
        while wait([self._listener]) and not self._closed:
            if not self._run():  # Its client learns of the failure, and decides when to try again.
                with suppress(OSError):
                    if wait([self._listener], 0):
                        self._listener.accept()[0].close()

    def _run(self) -> bool:
        """Runs the helper until it ends or hangs. Returns whether it ever had a heartbeat."""
        try:
            self._process = process = subprocess.Popen(
                children.command(self._module),
                stdin=self._listener.fileno(),
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                bufsize=0,
                env=children.environment(),
                start_new_session=True,  # Ctrl-C goes to the owner alone.
            )
        except OSError:
            return False
        assert process.stdout
        watchdog, started = Watchdog(process.pid, strict=False), False
        with process:
            while not self._closed and process.poll() is None:
                if not wait([process.stdout.fileno()], TICK_S):
                    if watchdog.has_hung():
                        break
                elif process.stdout.read(64):
                    started = True
                    watchdog.reset()
                else:
                    break
            process.kill()
        return started


class KeeperLink:
    """This is a helper's end of its link to the keeper. The helper must `beat` about every HEARTBEAT_S."""

    def __init__(self) -> None:
        faulthandler.enable()
        children.attach_to_parent()
        self._heartbeats, self.listener = children.take_stdout(), socket.socket(fileno=os.dup(0))
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), 0)

    def beat(self) -> None:
        os.write(self._heartbeats.fileno(), b".")

    def close(self) -> None:
        self._heartbeats.close()
        self.listener.close()
