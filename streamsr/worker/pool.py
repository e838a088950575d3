"""Reads files with a worker on each core, and gives their reports in the files' order.

No standard pool fits. When a damaged file crashes FFmpeg, `ProcessPoolExecutor` fails every other file too, and
`multiprocessing.Pool` waits for ever for the lost result. Neither passes on a task's output while the task runs.
"""

import gc
import multiprocessing
import os
import pickle
import signal
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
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


class _Task:
    """A task is a file, or a part of one. It holds its reports until its turn comes."""

    def __init__(self, job: Job, is_later_part: bool = False) -> None:
        self.job, self.is_later_part = job, is_later_part
        self.from_share = self.to_share = 0.0
        """These bound what it has read, as shares of the file."""
        self.reports: deque[tuple[Report, int]] = deque()
        """Each has its size in bytes."""


class _Worker:
    """This is the parent's end of a worker process."""

    def __init__(self, others: Sequence["_Worker"]) -> None:
        self.task: _Task | None = None
        self._unfinished = bytearray()
        (their_commands, self._commands), (self._reports, their_reports) = _pipe(), _pipe()

        def run() -> None:
            signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent acts on Ctrl-C.
            for worker in (self, *others):  # A pipe ends only when every copy of it is closed.
                worker._commands.close()
                worker._reports.close()
            serve(open(their_commands.fileno(), "rb"), open(their_reports.fileno(), "wb"))  # noqa: SIM115

        self._process = _FORK.Process(target=run)
        gc.freeze()  # A worker that freed the parent's garbage could wait for ever for the threads that it owns.
        try:
            with their_commands, their_reports:
                self._process.start()
        finally:
            gc.unfreeze()

    @property
    def alive(self) -> bool:
        return not self._reports.closed

    def fileno(self) -> int:
        return self._reports.fileno()

    def start(self, task: _Task) -> None:
        self.task = task
        with suppress(BrokenPipeError, ValueError):  # It has died or been stopped, which `receive` will find.
            self._commands.write(pickle.dumps(task.job))

    def receive(self, job: Job) -> list[tuple[Report, int]]:
        """Returns the reports that have come, each with its size. A crash becomes the job's outcome."""
        if not (chunk := self._reports.read(1 << 16)):
            self._process.join()
            url, ending = job.camera.url, describe_exit(self._process.exitcode or 0)
            error = f"{origin(url) if is_url(url) else url}: the process that was reading it {ending}"
            outcome = Outcome(error if self._process.exitcode else None)  # It may have been stopped before it began.
            self.close()
            return [(Report([], None, outcome=outcome), 0)]
        self._unfinished += chunk
        if b"\n" not in chunk:
            return []
        *lines, self._unfinished = self._unfinished.split(b"\n")
        return [(read_report(bytes(line)), len(line)) for line in lines]

    def stop(self) -> None:
        self._commands.close()

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        self._commands.close()
        self._reports.close()


class WorkerPool:
    """A pool gives each job, and each part that is cut from one, to the next free worker. It replaces crashed ones."""

    def __init__(self, jobs: Iterable[Job], on_progress: Callable[[float], None] = lambda _: None) -> None:
        """`on_progress` is told how much of the jobs' summed `weight` has been read."""
        limit_process()  # A forked worker would wait for ever for OpenCV's threads, which it does not inherit.
        self.stopped = False
        self._jobs, self._on_progress = iter(jobs), on_progress
        self._tasks: deque[_Task] = deque()
        self._unstarted: list[_Task] = []
        self._workers: list[_Worker] = []
        self._buffered_bytes, self._done = 0, 0.0

    def __iter__(self) -> Iterator[Iterator[Report]]:
        """Yields each job's reports, part after part. Take them all before asking for the next job's."""
        self._start_tasks()
        while self._tasks:
            yield self._file_reports()
            self._start_tasks()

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

    def _file_reports(self) -> Iterator[Report]:
        """Parts are dropped once the file has ended, failed or been stopped short of them."""
        wanted, unread = True, 1.0
        while True:
            task = self._tasks[0]
            if task in self._unstarted and (self.stopped or not wanted):
                self._unstarted.remove(task)
            else:
                reports = self._task_reports(task)
                for report in reports if wanted else ():
                    if outcome := report.outcome:
                        wanted = not (outcome.error or outcome.reached_end or self.stopped)
                    yield report
                deque(reports, maxlen=0)
            self._tasks.popleft()
            unread -= task.to_share - task.from_share
            if not (self._tasks and self._tasks[0].is_later_part):
                self._done += unread * task.job.weight
                return

    def _task_reports(self, task: _Task) -> Iterator[Report]:
        while True:
            while not task.reports:
                self._start_tasks()
                if task in self._unstarted:  # The pool has just been stopped.
                    self._unstarted.remove(task)
                    return
                has_room = self._buffered_bytes < MAX_BUFFERED_BYTES
                busy = [worker for worker in self._workers if worker.task and (has_room or worker.task is task)]
                ready = wait([worker.fileno() for worker in busy])
                for worker in (worker for worker in busy if worker.fileno() in ready):
                    self._receive(worker)
                self._workers = [worker for worker in self._workers if worker.alive]
                self._on_progress(self._done)
            report, size = task.reports.popleft()
            self._buffered_bytes -= size
            yield report
            if report.outcome:
                return

    def _receive(self, worker: _Worker) -> None:
        task = worker.task
        assert task
        for report, size in worker.receive(task.job):
            task.reports.append((report, size))
            self._buffered_bytes += size
            if report.opening and report.opening.cuts:
                self._add_parts(task, report.opening.cuts)
            if progress := report.progress:
                if progress.lead_in and task.is_later_part:
                    task.from_share = task.to_share = progress.share
                self._done += (progress.share - task.to_share) * task.job.weight
                task.to_share = progress.share
            if report.outcome:
                worker.task = None

    def _add_parts(self, first: _Task, cuts: list[float]) -> None:
        _, *parts = first.job.part.split(cuts)
        for place, part in enumerate(parts, self._tasks.index(first) + 1):
            task = _Task(replace(first.job, part=part, workers=1), is_later_part=True)
            self._tasks.insert(place, task)
            self._unstarted.append(task)
        self._unstarted.sort(key=self._tasks.index)

    def _start_tasks(self) -> None:
        while not self.stopped:
            worker = next((worker for worker in self._workers if not worker.task), None)
            is_awaited = bool(self._unstarted) and self._unstarted[0] is self._tasks[0]
            is_full = self._buffered_bytes >= MAX_BUFFERED_BYTES or (not worker and len(self._workers) >= cores())
            if is_full and not is_awaited:
                return
            if not self._unstarted:
                if not (job := next(self._jobs, None)):
                    return
                self._tasks.append(_Task(job))
                self._unstarted.append(self._tasks[-1])
            if not worker:
                self._workers.append(worker := _Worker(self._workers))
            worker.start(self._unstarted.pop(0))
            if self.stopped:  # The signal came while the worker was being forked.
                worker.stop()


def _pipe() -> tuple[BinaryIO, BinaryIO]:
    reading, writing = os.pipe()
    return open(reading, "rb", buffering=0), open(writing, "wb", buffering=0)
