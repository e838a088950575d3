"""Reads files with a worker on each core, and gives their reports in the files' order.

No standard pool fits. When a damaged file crashes FFmpeg, `ProcessPoolExecutor` fails every other file too, and
`multiprocessing.Pool` waits for ever for the lost result. Neither passes on a task's output while the task runs.
"""

import multiprocessing
import os
import pickle
import signal
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import wait
from typing import BinaryIO, Self

from streamsr.config.camera import is_url
from streamsr.core.process import limit_process
from streamsr.core.redact import origin
from streamsr.worker.children import cores, describe_exit
from streamsr.worker.job import Job
from streamsr.worker.main import serve
from streamsr.worker.protocol import Outcome, Report, read_report

MAX_BUFFERED_BYTES = 32 << 20
"""Once files whose turn has not come have reported this much, their workers wait."""

_FORK = multiprocessing.get_context("fork")
"""A forked worker starts at once, and shares what its parent has imported and loaded."""


class _File:
    """This holds a file's reports until its turn comes."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.reports: deque[tuple[Report, int]] = deque()
        """Each has its size in bytes."""


class _Worker:
    """This is the parent's end of a worker process."""

    def __init__(self, others: Sequence["_Worker"]) -> None:
        self.file: _File | None = None
        self._unfinished = bytearray()
        (their_commands, self._commands), (self._reports, their_reports) = _pipe(), _pipe()

        def run() -> None:
            signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent acts on Ctrl-C.
            for worker in (self, *others):  # A pipe ends only when every copy of it is closed.
                worker._commands.close()
                worker._reports.close()
            serve(open(their_commands.fileno(), "rb"), open(their_reports.fileno(), "wb"))  # noqa: SIM115

        self._process = _FORK.Process(target=run)
        with their_commands, their_reports:
            self._process.start()

    @property
    def alive(self) -> bool:
        return not self._reports.closed

    def fileno(self) -> int:
        return self._reports.fileno()

    def start(self, file: _File) -> None:
        self.file = file
        with suppress(BrokenPipeError, ValueError):  # It has died or been stopped, which `receive` will find.
            self._commands.write(pickle.dumps(file.job))

    def receive(self) -> int:
        """Adds what has come to the file's reports, and returns their size. A crash becomes the file's outcome."""
        file = self.file
        assert file
        if not (chunk := self._reports.read(1 << 16)):
            self._process.join()
            url, ending = file.job.camera.url, describe_exit(self._process.exitcode or 0)
            error = f"{origin(url) if is_url(url) else url}: the process that was reading it {ending}"
            outcome = Outcome(error if self._process.exitcode else None)  # It may have been stopped before it began.
            file.reports.append((Report([], None, outcome=outcome), 0))
            self.close()
            return 0
        self._unfinished += chunk
        if b"\n" not in chunk:
            return 0
        *lines, self._unfinished = self._unfinished.split(b"\n")
        file.reports.extend((read_report(bytes(line)), len(line)) for line in lines)
        if file.reports[-1][0].outcome:
            self.file = None
        return sum(map(len, lines))

    def stop(self) -> None:
        self._commands.close()

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        self._commands.close()
        self._reports.close()


class WorkerPool:
    """A pool gives each job to the next free worker, and replaces a worker that crashes."""

    def __init__(self, jobs: Iterable[Job]) -> None:
        limit_process()  # A forked worker would wait for ever for OpenCV's threads, which it does not inherit.
        self.stopped = False
        self._jobs = iter(jobs)
        self._files: deque[_File] = deque()
        self._workers: list[_Worker] = []
        self._buffered_bytes = 0

    def __iter__(self) -> Iterator[Iterator[Report]]:
        """Yields each job's reports, which end with its outcome. Take them all before asking for the next job's."""
        self._start_jobs()
        while self._files:
            yield self._reports(self._files[0])
            self._files.popleft()
            self._start_jobs()

    def stop(self) -> None:
        """Ends the running jobs after their current frame, and starts no more. A signal handler may call it."""
        self.stopped = True
        for worker in self._workers:
            worker.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self._workers:
            worker.close()

    def _reports(self, file: _File) -> Iterator[Report]:
        while True:
            while not file.reports:
                has_room = self._buffered_bytes < MAX_BUFFERED_BYTES
                busy = [worker for worker in self._workers if worker.file and (has_room or worker.file is file)]
                ready = wait([worker.fileno() for worker in busy])
                self._buffered_bytes += sum(worker.receive() for worker in busy if worker.fileno() in ready)
                self._workers = [worker for worker in self._workers if worker.alive]
                self._start_jobs()
            report, size = file.reports.popleft()
            self._buffered_bytes -= size
            yield report
            if report.outcome:
                return

    def _start_jobs(self) -> None:
        while not self.stopped and self._buffered_bytes < MAX_BUFFERED_BYTES:
            worker = next((worker for worker in self._workers if not worker.file), None)
            if (not worker and len(self._workers) >= cores()) or not (job := next(self._jobs, None)):
                return
            if not worker:
                self._workers.append(worker := _Worker(self._workers))
            self._files.append(_File(job))
            worker.start(self._files[-1])
            if self.stopped:  # The signal came while the worker was being forked.
                worker.stop()


def _pipe() -> tuple[BinaryIO, BinaryIO]:
    reading, writing = os.pipe()
    return open(reading, "rb", buffering=0), open(writing, "wb", buffering=0)
