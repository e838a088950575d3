"""Notices gaps in `seq`, and fills them from the daemon's journal.

It never waits. It says what it is waiting for, so that one piece of logic serves blocking and asyncio callers.
"""

import json
import re
import time
from collections.abc import Callable, Generator, Iterator
from typing import NamedTuple

import zmq
from zmq.utils.monitor import recv_monitor_message

from streamsr.errors import InputError
from streamsr.events import Message
from streamsr.transport.keys import ClientKey
from streamsr.transport.sockets import HELLO, keep_alive

REPLAY_TIMEOUT_S = 5.0
FAILURES_TO_WARN = 5
"""A daemon that is killed in a handshake fails it too."""

_REFUSED = zmq.EVENT_HANDSHAKE_FAILED_AUTH | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
_HANDSHAKES = _REFUSED | zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL | zmq.EVENT_HANDSHAKE_SUCCEEDED


class Wait(NamedTuple):
    """A wait asks the caller to go on when one of the sockets has a message, or when the time is up."""

    sockets: list[zmq.Socket[bytes]]
    until_s: float | None = None

    @property
    def timeout_ms(self) -> int:
        """This is the time left, as ZeroMQ's poll takes it."""
        return -1 if self.until_s is None else max(0, round(1000 * (self.until_s - time.monotonic())))


class Subscriber:
    """A subscriber receives one daemon's events in order, and replays those that it has missed."""

    def __init__(self, endpoint: str, since: int | None, key: ClientKey | None, warn: Callable[[str], None]) -> None:
        self._endpoint, self._key, self._warn = endpoint, key, warn
        self._from_now = since is None
        self._passed_on = since or 0
        """Every event up to this one has been passed on, or was not wanted."""
        self._received: int | None = None
        """This is the last `seq` that was published to us."""
        self._failures = 0
        self._unanswered: str | None = None
        """This replay endpoint timed out. Queued heartbeats that name it may be from a daemon that has gone."""
        self._context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
        self._context.setsockopt(zmq.LINGER, 0)
        self._socket = self._context.socket(zmq.SUB)
        self._monitor = self._socket.get_monitor_socket(_HANDSHAKES)
        self._socket.subscribe(b"")
        self._socket.subscribe(HELLO)
        try:
            self._connect(self._socket, endpoint)
        except InputError:
            self.close()
            raise

    def steps(self) -> Generator[Message | Wait, None, None]:
        """Yields every event after `since` (or from now), once and in order, with the heartbeats."""
        asked = False
        while True:
            while not self._socket.poll(0):
                self._check_handshakes()
                self._unanswered = None
                yield Wait([self._socket, self._monitor])
            message = self._receive()
            seq = message["seq"]
            if seq is None:
                yield message
            elif message["type"] == "heartbeat":
                self._locate(seq, before=seq)
                yield from self._replay(message["replay"], until=seq)
                asked = False
                yield message
            else:
                self._locate(seq, before=seq - 1)
                if seq == self._passed_on + 1:
                    self._passed_on = seq
                    yield message
                elif (
                    seq > self._passed_on and not asked
                ):  # The heartbeat says where to fill the gap, this event included.
                    self._socket.subscribe(HELLO)
                    asked = True

    def close(self) -> None:
        self._socket.disable_monitor()
        self._context.destroy()

    def _connect(self, socket: zmq.Socket[bytes], endpoint: str) -> None:
        socket.setsockopt(zmq.IPV6, "[" in endpoint)
        keep_alive(socket)
        if key := self._key:
            socket.curve_publickey, socket.curve_secretkey = key.public_key.encode(), key.secret_key.encode()
            socket.curve_serverkey = key.server_key.encode()
        try:
            socket.connect(endpoint)
        except zmq.ZMQError as error:
            raise InputError(f"cannot connect to {endpoint}: {zmq.strerror(error.errno or 0)}") from None

    def _check_handshakes(self) -> None:
        """ZeroMQ says nothing of a refusal, and does not try again after one."""
        while self._monitor.poll(0):
            event = recv_monitor_message(self._monitor)["event"]
            self._failures = 0 if event == zmq.EVENT_HANDSHAKE_SUCCEEDED else self._failures + 1
            hint = "the key is for another daemon, or it uses none" if self._key else "it may need a key"
            if event == zmq.EVENT_HANDSHAKE_FAILED_AUTH:
                raise InputError(f"{self._endpoint} refuses this key: it is not among the daemon's clients")
            if event & _REFUSED:
                raise InputError(f"{self._endpoint} refuses the connection: {hint}")
            if self._failures == FAILURES_TO_WARN:
                self._warn(f"{self._endpoint} keeps hanging up: {hint}")

    def _receive(self) -> Message:
        match _json(self._socket.recv_multipart()[-1]):
            case {"v": _, "type": "heartbeat", "seq": int() | None, "replay": str()} as heartbeat:
                return heartbeat
            case {"v": _, "type": str(kind), "seq": int() | None} as event if kind != "heartbeat":
                return event
        raise InputError(f"{self._endpoint} publishes something other than streamsr's events")

    def _locate(self, seq: int, before: int) -> None:
        """Finds our place, given that the daemon had stored `before` events before this message."""
        if self._received is None:
            if self._from_now:
                self._passed_on = before
            elif before < self._passed_on:
                self._warn(f"the daemon is only at seq {seq}; waiting for what comes after {self._passed_on}")
        elif before < self._received:
            self._warn("seq has gone back, so the daemon has a new journal; reading that from its start")
            self._passed_on = 0
        self._received = seq

    def _replay(self, endpoint: str, until: int) -> Iterator[Message | Wait]:
        while self._passed_on < until and endpoint != self._unanswered:
            page = yield from self._request(endpoint)
            if page is None:
                self._unanswered = endpoint
                return
            page = [message for message in page if message["seq"] <= until]
            if not page:
                self._skip_to(until)
            for message in page:
                self._skip_to(message["seq"] - 1)
                self._passed_on = message["seq"]
                yield message

    def _skip_to(self, seq: int) -> None:
        if seq > self._passed_on:
            self._warn(f"events {self._passed_on + 1} to {seq} have expired from the journal")
            self._passed_on = seq

    def _request(self, endpoint: str) -> Generator[Wait, None, list[Message] | None]:
        if endpoint.startswith("tcp") and self._endpoint.startswith("tcp"):
            # A socket bound to all addresses is reached at the one that we already use.
            endpoint = re.sub(r"tcp://(0\.0\.0\.0|\[::\])", lambda _: self._endpoint.rpartition(":")[0], endpoint)
        with self._context.socket(zmq.REQ) as socket:
            self._connect(socket, endpoint)
            socket.send_json({"since": self._passed_on})
            yield Wait([socket], time.monotonic() + REPLAY_TIMEOUT_S)
            reply = list(map(_json, socket.recv_multipart())) if socket.poll(0) else None
        match reply:
            case [{"latest": int()}, *page] if all(page):
                return page
            case [{"error": error}]:
                self._warn(f"replay failed: {error}; trying again")
            case _:
                self._warn(f"no answer from the replay socket {endpoint}; trying again")
        return None


def _json(frame: bytes) -> Message:
    try:
        found = json.loads(frame)
    except (ValueError, RecursionError):
        return {}
    return found if isinstance(found, dict) else {}
