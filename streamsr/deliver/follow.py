"""A subscriber that notices gaps in `seq` and fills them from the daemon's journal."""

import json
import re
from collections.abc import Callable, Generator, Iterator

import zmq

from streamsr.deliver.sockets import HELLO
from streamsr.errors import InputError
from streamsr.events import Message

REPLAY_TIMEOUT_MS = 5000


def follow(endpoint: str, since: int | None, warn: Callable[[str], None]) -> Generator[Message, None, None]:
    """Every event after `since` (or from now), once and in order, with the heartbeats. It waits for the daemon."""
    with zmq.Context() as context:
        context.setsockopt(zmq.LINGER, 0)
        context.setsockopt(zmq.IPV6, "[" in endpoint)
        with context.socket(zmq.SUB) as socket:
            socket.setsockopt(zmq.TCP_KEEPALIVE, 1)  # Notices a daemon whose machine has vanished.
            socket.setsockopt(zmq.TCP_KEEPALIVE_IDLE, 15)
            socket.subscribe(b"")
            if since is not None:
                socket.subscribe(HELLO)
            try:
                socket.connect(endpoint)
            except zmq.ZMQError as error:
                raise InputError(f"cannot connect to {endpoint}: {zmq.strerror(error.errno or 0)}") from None
            yield from _Follower(socket, endpoint, since, warn).messages()


class _Follower:
    def __init__(
        self, socket: zmq.Socket[bytes], endpoint: str, since: int | None, warn: Callable[[str], None]
    ) -> None:
        self._socket = socket
        self._endpoint = endpoint
        self._warn = warn
        self._from_now = since is None
        self._given = since or 0
        """Every event up to this one has been passed on, or was not wanted."""
        self._heard: int | None = None
        """The last `seq` that was published to us."""

    def messages(self) -> Iterator[Message]:
        asked = False
        while True:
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
                if seq == self._given + 1:
                    self._given = seq
                    yield message
                elif seq > self._given and not asked:  # The heartbeat says where to fill the gap, this event included.
                    self._socket.subscribe(HELLO)
                    asked = True

    def _receive(self) -> Message:
        try:
            message = json.loads(self._socket.recv_multipart()[-1])
        except ValueError:
            message = None
        if not isinstance(message, dict) or not {"v", "type", "seq"} <= message.keys():
            raise InputError(f"{self._endpoint} publishes something other than streamsr's events")
        return message

    def _locate(self, seq: int, before: int) -> None:
        """Finds our place, given that the daemon had stored `before` events before this message."""
        if self._heard is None:
            if self._from_now:
                self._given = before
            elif before < self._given:
                self._warn(f"the daemon is only at seq {seq}; waiting for what comes after {self._given}")
        elif before < self._heard:
            self._warn("seq has gone back, so the daemon has a new journal; following that from its start")
            self._given = 0
        self._heard = seq

    def _replay(self, endpoint: str, until: int) -> Iterator[Message]:
        while self._given < until:
            page = self._request(endpoint)
            if page is None:
                return
            page = [message for message in page if message["seq"] <= until]
            if not page:
                self._skip_to(until)
            for message in page:
                self._skip_to(message["seq"] - 1)
                self._given = message["seq"]
                yield message

    def _skip_to(self, seq: int) -> None:
        if seq > self._given:
            self._warn(f"events {self._given + 1} to {seq} have expired from the journal")
            self._given = seq

    def _request(self, endpoint: str) -> list[Message] | None:
        if endpoint.startswith("tcp") and self._endpoint.startswith("tcp"):
            # A socket bound to all addresses is reached at the one that we already use.
            endpoint = re.sub(r"tcp://(0\.0\.0\.0|\[::\])", lambda _: self._endpoint.rpartition(":")[0], endpoint)
        with self._socket.context.socket(zmq.REQ) as socket:
            socket.connect(endpoint)
            socket.send_json({"since": self._given})
            if not socket.poll(REPLAY_TIMEOUT_MS):
                self._warn(f"no answer from the replay socket {endpoint}; trying again")
                return None
            header, *page = map(json.loads, socket.recv_multipart())
        if "error" in header:
            self._warn(f"replay failed: {header['error']}; trying again")
            return None
        return page
