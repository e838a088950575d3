"""A node's end of the cluster's protocol: the actor that Ray runs for each camera, and its link to the daemon."""

import asyncio
import json
import os
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import replace

import zmq
import zmq.asyncio

from streamsr import __version__
from streamsr.cluster.ray_setup import HELPERS_VARIABLE
from streamsr.cluster.wire import EXIT, HEARTBEAT_S, LEASE_S, Ack, Exit, Ticket
from streamsr.core.view import ViewRequest
from streamsr.errors import InputError
from streamsr.inference import download
from streamsr.worker import probe
from streamsr.worker.helpers import Helpers
from streamsr.worker.job import Job
from streamsr.worker.process import CameraProcess
from streamsr.worker.protocol import Report, to_line

RESEND_S, STATS_EVERY_S = 3.0, 2.0
MAX_UNACKED_BYTES = 128 << 20


class CameraActor:
    """Ray runs one of these for each camera."""

    async def run(self, name: str, job: Job, ticket: Ticket) -> None:
        """The second reader, the accelerator and the graphics device are this node's own."""
        if ticket.version != __version__:
            raise InputError(f"its node has streamsr {__version__}, and the daemon {ticket.version}")
        found, warnings = download.find(ticket.second_reader), []
        if found and not await asyncio.to_thread(found.exists):
            found = None
        if job.second_reader and not found:
            warnings.append("its node has no second reader; run there: streamsr models pull")
        job, lacking = await asyncio.to_thread(probe.on_usable_devices, replace(job, second_reader=found))
        warnings += [f"its node has {warning}" for warning in lacking]
        addresses = os.environ.get(HELPERS_VARIABLE, "").split()
        await Uplink(name, job, ticket, warnings, Helpers(*addresses) if addresses else None).run()


class Uplink:
    """An uplink runs a camera's worker, and keeps each of its reports until the daemon has acknowledged it."""

    def __init__(
        self, name: str, job: Job, ticket: Ticket, warnings: Sequence[str] = (), helpers: Helpers | None = None
    ) -> None:
        self._ticket, self._process = ticket, CameraProcess(name, job, self._on_report, helpers)
        self._unacked: deque[tuple[int, bytes]] = deque()
        self._count = self._bytes = 0
        self._stats_s = self._sent_s = 0.0
        self._acked_s = self._progress_s = time.monotonic()
        self._stop, self._warnings = asyncio.Event(), list(warnings)

    async def run(self) -> None:
        """Returns when the daemon has had everything, wants no more, or has long been out of reach."""
        with zmq.asyncio.Context() as context, context.socket(zmq.DEALER) as self._socket:
            self._ticket.connect(self._socket)
            self._send(0, b"")
            if not (await self._socket.poll(round(1000 * LEASE_S)) and self._on_ack(await self._socket.recv())):
                return
            reading = asyncio.create_task(self._read())
            try:
                while self._unacked or not reading.done():
                    self._resend_or_heartbeat()
                    if await self._socket.poll(round(250 * HEARTBEAT_S)) and not self._on_ack(
                        await self._socket.recv()
                    ):
                        return
                    quiet_s = time.monotonic() - self._acked_s
                    if (quiet_s > LEASE_S or self._bytes > MAX_UNACKED_BYTES) and not reading.cancelling():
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
            self._send_reliably(EXIT + json.dumps(Exit(fault, self._process.output)).encode())

    def _on_report(self, report: Report) -> None:
        """The daemon has many actors, so statistics go to it less often than the worker gives them."""
        if report.stats and time.monotonic() - self._stats_s >= STATS_EVERY_S:
            self._stats_s = time.monotonic()
            self._send_reliably(to_line(report))
        elif report.events or report.warnings or report.evidence or report.view:
            self._send_reliably(to_line(replace(report, stats=None)))

    def _send_reliably(self, body: bytes) -> None:
        if not self._unacked:
            self._progress_s = time.monotonic()
        self._count, self._bytes = self._count + 1, self._bytes + len(body)
        self._unacked.append((self._count, body))
        self._send(self._count, body)

    def _resend_or_heartbeat(self) -> None:
        """Reports in flight are lost when a connection breaks, so those that stay unacknowledged are sent again."""
        now_s = time.monotonic()
        if self._unacked and self._acked_s - self._progress_s > RESEND_S:
            self._progress_s = now_s
            for number, body in self._unacked:
                self._send(number, body)
        if now_s - self._sent_s >= HEARTBEAT_S:
            self._send(0, b"")

    def _on_ack(self, frame: bytes) -> bool:
        ack, self._acked_s = Ack(*json.loads(frame)), time.monotonic()
        while self._unacked and self._unacked[0][0] <= ack.taken:
            self._bytes, self._progress_s = self._bytes - len(self._unacked.popleft()[1]), self._acked_s
        if ack.stop:
            self._stop.set()
        if ack.view:
            self._process.ask_for_view(ViewRequest(*ack.view))
        return ack.taken >= 0

    def _send(self, number: int, body: bytes) -> None:
        self._sent_s = time.monotonic()
        if self._socket.get(zmq.EVENTS) in (zmq.POLLOUT, zmq.POLLOUT | zmq.POLLIN):
            self._socket.send_multipart([self._ticket.run, b"%d" % number, body], zmq.DONTWAIT)
