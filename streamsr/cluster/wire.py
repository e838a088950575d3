"""What passes between a camera's actor and the daemon, over ZeroMQ with CURVE.

An actor sends three frames: the run's id, a sequence number, and a body. The numbers count from 1, and the daemon takes
them only in order. A body is a `Report`, or last of all EXIT and an `Exit`. Number 0 is a heartbeat. The daemon sends
an `Ack`.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import zmq

from streamsr import __version__
from streamsr.core.view import ViewRequest

EXIT = b"!"
HEARTBEAT_S = 1.0
LEASE_S = 12.0
"""An actor that has had no answer for this long stops reading. The daemon waits longer before it starts another."""


class Exit(NamedTuple):
    """This says how a worker exited, and what it last printed."""

    fault: str | None
    output: str


class Ack(NamedTuple):
    """This acknowledges reports, renews the actor's lease, and carries the daemon's requests."""

    taken: int
    """The last number that the daemon has, or -1 if it wants no more of this run."""
    stop: bool = False
    view: ViewRequest | None = None


@dataclass(frozen=True, slots=True)
class Ticket:
    """A ticket holds all that an actor needs to reach the daemon. The keys last as long as the daemon does."""

    endpoint: str
    run: bytes
    server_key: bytes
    public_key: bytes
    secret_key: bytes = field(repr=False)
    version: str = __version__
    second_reader: str | None = None
    """This is the config's setting, from which the node finds its own copy."""

    def connect(self, socket: zmq.Socket[Any]) -> None:
        socket.linger, socket.ipv6 = 0, "[" in self.endpoint
        socket.curve_serverkey, socket.curve_publickey = self.server_key, self.public_key
        socket.curve_secretkey = self.secret_key
        # TCP alone would wait ever longer through a partition, and notice its end too late.
        socket.heartbeat_ivl, socket.heartbeat_timeout, socket.connect_timeout = 1000, 3000, 1000
        socket.connect(self.endpoint)
