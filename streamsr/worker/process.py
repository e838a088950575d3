"""Runs a camera's worker once, and ends it if it hangs or is told to stop."""

import asyncio
import pickle
from asyncio.subprocess import PIPE
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace
from typing import Protocol

from streamsr.config.methods import DEFAULT_METHODS
from streamsr.core.redact import redact
from streamsr.core.view import ViewRequest
from streamsr.worker import children
from streamsr.worker.forked import ForkedProcess
from streamsr.worker.helpers import Helpers
from streamsr.worker.job import Job
from streamsr.worker.protocol import Report, read_report
from streamsr.worker.watchdog import TICK_S, Watchdog

STOP_S = 8.0
MAX_REPORT_BYTES = 64 << 20
MAX_OUTPUT_BYTES = 8192

_Child = asyncio.subprocess.Process | ForkedProcess


class Process(Protocol):
    """This is one run of a camera's worker, on this machine or another."""

    output: str
    started: bool

    async def run(self, stop: asyncio.Event) -> str | None: ...

    def ask_for_view(self, request: ViewRequest) -> None: ...


Launch = Callable[[str, Job, Callable[[Report], None]], Process]


class CameraProcess:
    """This is one run of a camera's worker on this machine. With no `helpers`, it is a child that shares nothing."""

    def __init__(
        self, name: str, job: Job, on_report: Callable[[Report], None], helpers: Helpers | None = None
    ) -> None:
        self.output = ""
        """The end of what the process printed, without URLs."""
        self.started = False
        """Whether it has sent a report."""
        self._stdin: asyncio.StreamWriter | None = None
        self._name, self._on_report, self._helpers = name, on_report, helpers
        self._job = replace(job, net_server=helpers.net_server) if helpers else job

    async def run(self, stop: asyncio.Event) -> str | None:
        """Waits until the worker has exited. Returns what went wrong, or None if it exited normally."""
        if not self._helpers:
            return await self._watch(await self._spawn(), stop)
        starting = asyncio.create_task(
            ForkedProcess.start(self._helpers.template, self._name, self._job, MAX_REPORT_BYTES)
        )
        stopping = asyncio.create_task(stop.wait())
        try:
            await asyncio.wait([starting, stopping], return_when=asyncio.FIRST_COMPLETED)
        finally:
            stopping.cancel()
            is_loading = starting.cancel()
        if is_loading:
            return "was stopped before it began"
        with closing(starting.result()) as process:
            fault = await self._watch(process, stop)
        return fault if process.pid else "could not start: its template ended"

    async def _spawn(self) -> asyncio.subprocess.Process:
        return await asyncio.create_subprocess_exec(
            *children.command("main"),
            self._name,  # The name is only there for `ps` to show.
            stdin=PIPE,
            stdout=PIPE,
            stderr=PIPE,
            env=children.environment(),
            limit=MAX_REPORT_BYTES,
            start_new_session=True,  # Ctrl-C goes to the daemon alone.
        )

    async def _watch(self, process: _Child, stop: asyncio.Event) -> str | None:
        assert process.stdin and process.stdout and process.stderr
        self._stdin = process.stdin
        process.stdin.write(pickle.dumps(self._job))
        stopper = asyncio.create_task(self._stop_on(stop, process))
        listener = asyncio.create_task(self._keep_output(process.stderr))
        try:
            watchdog = Watchdog(process.pid or 0, strict=self._job.methods == DEFAULT_METHODS)
            fault = await self._read_reports(process.stdout, watchdog)
            if fault is None:  # It has closed its pipe. Let it set its own exit status.
                with suppress(TimeoutError):
                    await asyncio.wait_for(process.wait(), STOP_S)
        finally:
            stopper.cancel()
            _kill(process)
            process.stdin.close()
            await process.stdout.read()
            await listener
            status = await process.wait()
        if fault or status == 0:
            return fault
        return children.describe_exit(status)

    def ask_for_view(self, request: ViewRequest) -> None:
        if (
            self.started
            and self._stdin
            and not (self._stdin.is_closing() or self._stdin.transport.get_write_buffer_size())
        ):
            self._stdin.write(pickle.dumps(request))

    async def _read_reports(self, pipe: asyncio.StreamReader, watchdog: Watchdog) -> str | None:
        while True:
            try:
                async with asyncio.timeout(TICK_S):
                    report = read_report(await pipe.readuntil())
            except asyncio.IncompleteReadError:
                return None
            except TimeoutError:
                if watchdog.has_hung():
                    return "hung"
                continue
            except (ValueError, asyncio.LimitOverrunError):
                return "sent a malformed report"
            self.started = True
            watchdog.reset()
            self._on_report(report)

    async def _keep_output(self, pipe: asyncio.StreamReader) -> None:
        kept = b""
        while chunk := await pipe.read(MAX_OUTPUT_BYTES):
            kept += chunk
            if len(kept) > MAX_OUTPUT_BYTES:  # Cut between lines: half a URL would not be seen as one.
                kept = kept[-MAX_OUTPUT_BYTES:].partition(b"\n")[2]
        self.output = redact(kept.decode(errors="replace")).strip()

    async def _stop_on(self, stop: asyncio.Event, process: _Child) -> None:
        await stop.wait()
        assert process.stdin
        process.stdin.close()
        if self.started:
            await asyncio.sleep(STOP_S)
        _kill(process)


def _kill(process: _Child) -> None:
    if process.returncode is None:
        with suppress(ProcessLookupError):
            process.kill()
