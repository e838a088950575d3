"""Has the template fork a worker, and stands for that worker as asyncio's `Process` does for a child."""

import asyncio
import os
import pickle
import signal
import socket
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Self

from streamsr.config.camera import CameraConfig
from streamsr.core import local_socket
from streamsr.worker.job import Job

STATUS_S = 5.0
"""A template that takes longer than this to give the status of a worker that has ended is stuck."""

_Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class ForkedProcess:
    """This is a worker that the template has forked. `pid` is None if the template ended before it could."""

    def __init__(self, pid: int | None, streams: list[_Stream], closer: ExitStack) -> None:
        (template, _), (_, self.stdin), (self.stdout, _), (self.stderr, _) = streams
        self.pid, self._closer = pid, closer
        self._status = asyncio.create_task(_number(template))

    @classmethod
    async def start(cls, template: str, name: str, job: Job, limit: int) -> Self:
        """Waits for as long as the template takes to load. `limit` is that of a line of `stdout`."""
        with ExitStack() as closer:
            ours = [closer.enter_context(local_socket.connect(template))]
            with ExitStack() as passing:
                theirs = []
                for _ in range(3):
                    near, far = socket.socketpair()
                    ours.append(closer.enter_context(near))
                    theirs.append(passing.enter_context(far).fileno())
                socket.send_fds(ours[0], [pickle.dumps((name, replace(job, camera=CameraConfig(url="-"))))], theirs)
            streams = []
            for end in ours:
                streams.append(await asyncio.open_connection(sock=socket.socket(fileno=end.detach()), limit=limit))
                closer.callback(_abort, streams[-1][1])
            return cls(await _number(streams[0][0]), streams, closer.pop_all())

    @property
    def returncode(self) -> int | None:
        """A worker is killed along with its template, which then gives no status."""
        if not self._status.done():
            return None
        return -signal.SIGKILL if (status := self._status.result()) is None else status

    def kill(self) -> None:
        if self.pid:
            os.kill(self.pid, signal.SIGKILL)

    async def wait(self) -> int:
        """Call it once `stdout` has ended."""
        await asyncio.wait([self._status], timeout=STATUS_S)
        return -signal.SIGKILL if self.returncode is None else self.returncode

    def close(self) -> None:
        self._closer.close()


async def _number(template: asyncio.StreamReader) -> int | None:
    with suppress(ConnectionError, ValueError):
        return int(await template.readline())
    return None


def _abort(writer: asyncio.StreamWriter) -> None:
    """It takes the writer, and not its transport, because a writer that nothing refers to closes its socket."""
    writer.transport.abort()
