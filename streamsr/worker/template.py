"""The template: a process that loads the libraries, kernels and nets once, and forks each camera's worker.

The workers share that memory, and start at once. They end with the template, and are then started again as after any
crash. It has one thread, so it is safe to fork, and it never learns a camera's address or password.

`forked` is the other end. A client connects, and sends a name and a job with the worker's three pipes. It gets a line
with the worker's process id, and later one with its exit status. If it hangs up first, the worker is killed.
"""

import gc
import os
import pickle
import signal
import socket
from contextlib import ExitStack, suppress
from multiprocessing.connection import wait
from typing import NoReturn

from setproctitle import setproctitle

from streamsr.core import local_socket
from streamsr.core.process import limit_process
from streamsr.core.stats import release_free_memory
from streamsr.worker.helpers import HEARTBEAT_S, KeeperLink
from streamsr.worker.job import Job
from streamsr.worker.main import serve

MAX_REQUEST_BYTES, REQUEST_S = 1 << 15, 5.0


class _Template:
    """This forks a worker for each connection, and tells the client how it ended."""

    def __init__(self) -> None:
        self._keeper = KeeperLink()
        self._clients: dict[int, socket.socket] = {}
        """Each worker's process id has its client."""
        self._signals, self._signalling = socket.socketpair()
        self._signalling.setblocking(False)
        signal.set_wakeup_fd(self._signalling.fileno())
        signal.signal(signal.SIGCHLD, lambda *_: None)

    def run(self) -> NoReturn:
        while True:
            clients = (client for client in self._clients.values() if client.fileno() >= 0)
            ready = wait([self._keeper.listener, self._signals, *clients], HEARTBEAT_S)
            if self._signals in ready:
                self._signals.recv(4096)
            for pid, client in list(self._clients.items()):
                if client in ready:  # It has hung up.
                    client.close()
                    os.kill(pid, signal.SIGKILL)
                ended, status = os.waitpid(pid, os.WNOHANG)
                if ended:
                    with self._clients.pop(pid), suppress(OSError):
                        client.sendall(b"%d\n" % os.waitstatus_to_exitcode(status))
            if self._keeper.listener in ready:
                with suppress(OSError, EOFError):  # The client sees its connection close.
                    self._fork(local_socket.accept(self._keeper.listener))
            self._keeper.beat()

    def _fork(self, client: socket.socket) -> None:
        with client, ExitStack() as stack:
            client.settimeout(REQUEST_S)
            request, pipes, *_ = socket.recv_fds(client, MAX_REQUEST_BYTES, 3)
            for pipe in pipes:
                stack.callback(os.close, pipe)
            name, job = pickle.loads(request)
            commands, reports, output = pipes
            stack.callback(os.dup2, 1, 2)
            os.dup2(output, 2)  # If loading crashes, the place of the crash goes into this camera's log.
            _load(job)
            if not (pid := os.fork()):
                try:
                    client.close()
                    self._become_worker(name, commands, reports, output)
                finally:
                    os._exit(1)
            self._clients[pid] = socket.socket(fileno=client.detach())
            self._clients[pid].sendall(b"%d\n" % pid)

    def _become_worker(self, name: str, commands: int, reports: int, output: int) -> NoReturn:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        signal.set_wakeup_fd(-1)
        self._keeper.close()
        for inherited in (self._signals, self._signalling, *self._clients.values()):
            inherited.close()
        os.dup2(output, 1)
        os.close(output)
        os.setsid()  # Linux may share the cores by session, and each camera should have an even share.
        setproctitle(f"streamsr worker {name}")
        serve(open(commands, "rb"), open(reports, "wb"))  # noqa: SIM115


def _load(job: Job) -> None:
    """Loads all that a worker with these settings would. After the first time, it takes a few milliseconds."""
    with suppress(Exception):  # The worker meets the same fault, and reports it.
        limit_process()
        from streamsr.worker.compiling import load_kernels

        load_kernels()
        from streamsr.worker import analyzer, loop  # noqa: F401

        analyzer.Analyzer(job)
    gc.collect()
    gc.freeze()  # A collection writes to each object that it visits, which would copy its page.
    release_free_memory()


if __name__ == "__main__":
    setproctitle("streamsr template")
    _Template().run()
