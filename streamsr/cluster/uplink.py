"""A node's end of the wire: runs a camera's process, and keeps each report until the daemon has it."""

import asyncio
import json
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import replace

import zmq
import zmq.asyncio

from streamsr.cluster.wire import BEAT_S, ENDING, LEASE_S, Answer, Ending, Ticket
from streamsr.worker.process import CameraProcess
from streamsr.worker.protocol import Job, Report, to_line

RESEND_S, STATS_EVERY_S = 3.0, 2.0
MAX_KEPT_BYTES = 128 << 20


class Uplink:
    def __init__(self, name: str, job: Job, ticket: Ticket, warnings: Sequence[str] = ()) -> None:
        self._ticket, self._process = ticket, CameraProcess(name, job, self._on_report)
        self._kept: deque[tuple[int, bytes]] = deque()
        self._count = self._bytes = 0
        self._stats_s = self._sent_s = 0.0
        self._answered_s = self._progress_s = time.monotonic()
        self._stop, self._warnings = asyncio.Event(), list(warnings)

    async def run(self) -> None:
        """Returns when the daemon has had everything, wants no more, or has long been out of reach."""
        with zmq.asyncio.Context() as context, context.socket(zmq.DEALER) as self._socket:
            self._ticket.connect(self._socket)
            self._send(0, b"")
            if not (await self._socket.poll(round(1000 * LEASE_S)) and self._heed(await self._socket.recv())):
                return
            reading = asyncio.create_task(self._read())
            try:
                while self._kept or not reading.done():
                    self._keep_in_touch()
                    if await self._socket.poll(round(250 * BEAT_S)) and not self._heed(await self._socket.recv()):
                        return
                    quiet_s = time.monotonic() - self._answered_s
                    if (quiet_s > LEASE_S or self._bytes > MAX_KEPT_BYTES) and not reading.cancelling():
                        reading.cancel()
                    if quiet_s > 5 * LEASE_S:
                        return
            finally:
                reading.cancel()
                await asyncio.wait([reading])

    async def _read(self) -> None:
        fault: str | None = "lost touch with the daemon"
        self._on_report(Report([], None, self._warnings))
        try:
            fault = await self._process.run(self._stop)
        except OSError as error:
            fault = f"could not start: {error.strerror}"
        finally:
            self._keep(ENDING + json.dumps(Ending(fault, self._process.output)).encode())

    def _on_report(self, report: Report) -> None:
        """The daemon hears from many, so counts go to it less often than the process gives them."""
        if report.stats and time.monotonic() - self._stats_s >= STATS_EVERY_S:
            self._stats_s = time.monotonic()
            self._keep(to_line(report))
        elif report.events or report.warnings or report.evidence or report.view:
            self._keep(to_line(replace(report, stats=None)))

    def _keep(self, body: bytes) -> None:
        if not self._kept:
            self._progress_s = time.monotonic()
        self._count, self._bytes = self._count + 1, self._bytes + len(body)
        self._kept.append((self._count, body))
        self._send(self._count, body)

    def _keep_in_touch(self) -> None:
        """What was on its way when a connection broke is lost, so if the daemon answers and lacks it, it goes again."""
        now_s = time.monotonic()
        if self._kept and self._answered_s - self._progress_s > RESEND_S:
            self._progress_s = now_s
            for number, body in self._kept:
                self._send(number, body)
        if now_s - self._sent_s >= BEAT_S:
            self._send(0, b"")

    def _heed(self, frame: bytes) -> bool:
        answer, self._answered_s = Answer(*json.loads(frame)), time.monotonic()
        while self._kept and self._kept[0][0] <= answer.taken:
            self._bytes, self._progress_s = self._bytes - len(self._kept.popleft()[1]), self._answered_s
        if answer.stop:
            self._stop.set()
        if answer.view:
            self._process.ask_for_view()
        return answer.taken >= 0

    def _send(self, number: int, body: bytes) -> None:
        self._sent_s = time.monotonic()
        if self._socket.get(zmq.EVENTS) in (zmq.POLLOUT, zmq.POLLOUT | zmq.POLLIN):
            self._socket.send_multipart([self._ticket.run, b"%d" % number, body], zmq.DONTWAIT)
