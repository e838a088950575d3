"""Lets many processes share one copy of each net on an accelerator, and batches their requests.

A request names the accelerator and the net, and has the images, or None to ask for the net's metadata. The answer is
the result or an error.
"""

import socket
import threading
from collections import defaultdict
from concurrent.futures import Future
from contextlib import suppress
from functools import lru_cache, partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from streamsr.core import local_socket
from streamsr.core.geometry import Image
from streamsr.inference.session import Session

MAX_SESSIONS = 16
MAX_BATCH_VALUES = 4_000_000
"""A batch of several requests has at most this many numbers in its input."""
ATTEMPTS, POLL_S = 3, 0.25

_Request = tuple[Image, "Future[list[Image]]"]


class NetServer:
    """A net server runs some requests at once. Of those that must wait, the ones for one net and shape form a batch.

    No request waits for company, and no image is padded, so a camera's results do not depend on the other cameras.
    """

    def __init__(self, at_once: int) -> None:
        self.turns = threading.Semaphore(at_once)
        self._sessions = lru_cache(MAX_SESSIONS)(partial(Session, threads=at_once))
        self._loading, self._queueing = threading.Lock(), threading.Lock()
        self._waiting = defaultdict[object, list[_Request]](list)
        """Each client has at most one request here."""

    def serve(self, client: socket.socket) -> None:
        """Answers one client until it hangs up. Each client needs a thread."""
        with Connection(client.detach()) as connection, suppress(EOFError, OSError):
            while True:
                accelerator, path, images = connection.recv()
                try:
                    with self._loading:
                        session = self._sessions(path, accelerator)
                    answer: object = session.metadata if images is None else self._run(session, images)
                except Exception as error:  # onnxruntime's errors have no common base, and cannot be pickled.
                    answer = RuntimeError(f"{path.name} on {accelerator}: {error}")
                connection.send(answer)

    def _run(self, session: Session, images: Image) -> list[Image]:
        key, outputs = (session, images.shape[1:]), Future[list[Image]]()
        with self._queueing:
            self._waiting[key].append((images, outputs))
        with self.turns:  # There is a turn for each request, and each takes the oldest. So none is left behind.
            if batch := self._take(key, MAX_BATCH_VALUES // max(1, images.size) * session.takes_batches):
                _run_batch(session, batch)
        return outputs.result()

    def _take(self, key: object, most: int) -> list[_Request]:
        with self._queueing:
            waiting, count = self._waiting.pop(key, []), max(1, most)
            if waiting[count:]:
                self._waiting[key] = waiting[count:]
            return waiting[:count]


def _run_batch(session: Session, batch: list[_Request]) -> None:
    try:
        outputs = session.run(np.concatenate([images for images, _ in batch]))
    except Exception as error:
        for _, future in batch:
            future.set_exception(error)
        return
    first = 0
    for images, future in batch:
        future.set_result([output[first : first + len(images)] for output in outputs])
        first += len(images)


class NetClient:
    """A net client is one process's connection to the net server. If the server dies, it asks the next one."""

    def __init__(self, address: str, accelerator: str) -> None:
        self._address, self._accelerator = address, accelerator
        self._connection: Connection[Any, Any] | None = None

    def metadata(self, path: Path) -> dict[str, str]:
        return dict(self._ask(path, None))

    def run(self, path: Path, images: Image) -> list[Image]:
        return list(self._ask(path, images))

    def _ask(self, path: Path, images: Image | None) -> Any:
        for _ in range(ATTEMPTS):
            try:
                self._connection = self._connection or Connection(local_socket.connect(self._address).detach())
                self._connection.send((self._accelerator, path, images))
                while not self._connection.poll(POLL_S):  # A worker that never woke would be taken for a hung one.
                    pass
                answer = self._connection.recv()
            except (EOFError, OSError):
                self._connection = None
                continue
            if isinstance(answer, Exception):
                raise answer
            return answer
        raise RuntimeError(f"the net server ended {ATTEMPTS} times while it ran {path.name} on {self._accelerator}")
