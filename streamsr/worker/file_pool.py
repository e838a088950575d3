"""Reads files on every core, a process for each, and gives their messages in the files' order."""

import multiprocessing
from collections import deque
from collections.abc import Iterable, Iterator
from multiprocessing.connection import Connection, wait

from streamsr.config.camera import CameraConfig, is_url
from streamsr.core.redact import origin
from streamsr.errors import InputError, SourceError
from streamsr.events import TextEvent
from streamsr.worker.children import cores, fate
from streamsr.worker.file_worker import Done, FileJob, Progress

MAX_WAITING = 100_000
"""Past so many messages from files whose turn has not come, those files wait."""

FileReport = Progress | TextEvent | Done | InputError

_FORK = multiprocessing.get_context("fork")
"""A forked worker shares the nets and the compiled code, and starts at once."""


class _Worker:
    def __init__(self, job: FileJob, camera: CameraConfig, others: list[Connection]) -> None:
        self.messages: deque[FileReport] = deque()
        self._camera = camera
        self.pipe, theirs = _FORK.Pipe(duplex=False)
        self._process = _FORK.Process(target=job.run, args=(camera, theirs, [self.pipe, *others]), daemon=True)
        self._process.start()
        theirs.close()

    def receive(self) -> None:
        try:
            message = self.pipe.recv()
        except (EOFError, OSError):
            self._process.join()
            status, url = self._process.exitcode or 0, self._camera.url
            message = SourceError(
                f"{origin(url) if is_url(url) else url}: the process that was reading it {fate(status)}"
            )
        if isinstance(message, Progress) and self.messages and isinstance(self.messages[-1], Progress):
            self.messages.pop()
        self.messages.append(message)
        if isinstance(message, Done | InputError):
            self.pipe.close()
            self._process.join()
            self._process.close()


class FilePool:
    def __init__(self, job: FileJob, cameras: Iterable[CameraConfig]) -> None:
        self._job, self._unstarted = job, deque(cameras)
        self._workers: deque[_Worker] = deque()
        self._running: dict[Connection, _Worker] = {}
        self._waiting = 0

    @property
    def has_started_more(self) -> bool:
        return bool(self._workers)

    def next_file(self) -> Iterator[FileReport]:
        """All the messages of the next file. The last is Done or an InputError."""
        self._start_more()
        first = self._workers[0]
        while first.messages or not first.pipe.closed:
            if first.messages:
                self._waiting -= 1
                yield first.messages.popleft()
                continue
            ready = wait(list(self._running) if self._waiting < MAX_WAITING else [first.pipe])
            for pipe in [pipe for pipe in self._running if pipe in ready]:
                worker = self._running[pipe]
                self._waiting -= len(worker.messages)
                worker.receive()
                self._waiting += len(worker.messages)
                if pipe.closed:
                    del self._running[pipe]
                    self._start_more()
        self._workers.popleft()

    def _start_more(self) -> None:
        while self._unstarted and len(self._running) < cores():
            if self._workers and (self._waiting >= MAX_WAITING or self._job.interrupted.value):
                return
            worker = _Worker(self._job, self._unstarted.popleft(), list(self._running))
            self._workers.append(worker)
            self._running[worker.pipe] = worker
