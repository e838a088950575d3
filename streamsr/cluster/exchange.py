"""The daemon's end of the cluster's protocol. It takes every actor's reports, each once and in order."""

import asyncio
import json
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

import zmq
import zmq.asyncio

from streamsr.cluster.wire import EXIT, HEARTBEAT_S, Ack, Exit, Ticket
from streamsr.core.view import ViewRequest
from streamsr.transport.sockets import admit, bind, keep_alive, wake
from streamsr.worker.process import MAX_REPORT_BYTES
from streamsr.worker.protocol import Report, read_report

MAX_BATCH, BATCH_EVERY_S = 1000, 0.01


@dataclass(slots=True)
class Run:
    """This is the daemon's state for one run of a camera's worker."""

    ticket: Ticket
    on_report: Callable[[Report], None]
    exit: "asyncio.Future[Exit]" = field(default_factory=asyncio.Future)
    peer: bytes | None = None
    taken: int = 0
    heard: bool = False
    """Each message sets this, and the run's supervisor clears it."""
    stop: bool = False
    acked_s: float = 0.0


class Exchange:
    """The exchange is the socket on which the daemon receives and acknowledges the reports of all actors."""

    def __init__(self, host: str) -> None:
        self._runs: dict[bytes, Run] = {}
        (self._server_key, secret_key), self._client_keys = zmq.curve_keypair(), zmq.curve_keypair()
        with ExitStack() as stack:
            context = zmq.asyncio.Context()
            stack.callback(context.destroy)
            stack.enter_context(admit(context, lambda key: key == self._client_keys[0]))
            self._waiter = stack.enter_context(context.socket(zmq.ROUTER))
            self._socket = zmq.Socket(self._waiter)  # It is the same socket, without asyncio's cost for each message.
            self._socket.curve_server, self._socket.curve_secretkey = True, secret_key
            self._socket.linger, self._socket.maxmsgsize, self._socket.backlog = 0, MAX_REPORT_BYTES, 4096
            self._socket.rcvhwm = self._socket.sndhwm = 100
            keep_alive(self._socket)
            self._endpoint = bind(self._waiter, f"tcp://{host}:0")
            self._resources = stack.pop_all()

    @contextmanager
    def expecting(self, on_report: Callable[[Report], None]) -> Iterator[Run]:
        """Once it is left, nothing more is taken from that run, and its actor is told so."""
        run = Run(Ticket(self._endpoint, secrets.token_bytes(12), self._server_key, *self._client_keys), on_report)
        self._runs[run.ticket.run] = run
        try:
            yield run
        finally:
            del self._runs[run.ticket.run]

    def acknowledge(self, run: Run, view: ViewRequest | None = None) -> None:
        if run.peer:
            run.acked_s = time.monotonic()
            self._send(run.peer, Ack(run.taken, run.stop, view))
            wake(self._waiter)

    async def serve(self) -> None:
        while True:
            await self._waiter.poll()
            next_s = time.monotonic() + BATCH_EVERY_S
            for _ in range(MAX_BATCH):
                try:
                    frames = self._socket.recv_multipart(zmq.DONTWAIT)
                except zmq.Again:
                    break
                self._take(*frames)
            await asyncio.sleep(next_s - time.monotonic())

    def close(self) -> None:
        self._resources.close()

    def _take(self, peer: bytes, *frames: bytes) -> None:
        if len(frames) != 3 or not (run := self._runs.get(frames[0])) or run.exit.done():
            self._send(peer, Ack(-1))
            return
        run.peer, run.heard = peer, True
        if frames[1] == b"%d" % (run.taken + 1):
            run.taken += 1
            try:
                body = Exit(*json.loads(frames[2][1:])) if frames[2].startswith(EXIT) else read_report(frames[2])
            except (ValueError, TypeError):
                body = Exit("sent a malformed report", "")
            run.exit.set_result(body) if isinstance(body, Exit) else run.on_report(body)
        if run.exit.done() or time.monotonic() - run.acked_s >= 0.9 * HEARTBEAT_S:
            self.acknowledge(run)

    def _send(self, peer: bytes, ack: Ack) -> None:
        self._socket.send_multipart([peer, json.dumps(ack).encode()], zmq.DONTWAIT)
