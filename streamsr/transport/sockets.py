"""The daemon's two ZeroMQ sockets: one publishes, and one answers requests for stored events."""

import errno
import json
import os
import socket as sockets
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import SimpleNamespace
from typing import Any

import zmq
import zmq.asyncio
from zmq.auth.asyncio import AsyncioAuthenticator

from streamsr.errors import InputError
from streamsr.events import Message, encode, topic
from streamsr.transport.keys import ServerKeys

HELLO = b"hello/"
"""Subscribing to this asks for a heartbeat at once. Nothing is published under it."""
HIGH_WATER_MARK = 10_000
LINGER_MS = 1000
MAX_REQUEST_BYTES = 4096
_IN_USE_HINT = "; is another streamsr, or the demo, running?"
_NOW, _MORE = int(zmq.DONTWAIT), int(zmq.DONTWAIT | zmq.SNDMORE)


class Sockets:
    """These are the daemon's bound sockets for publishing and for replay."""

    def __init__(self, publish: str, replay: str | None, keys: ServerKeys | None = None) -> None:
        """With `keys`, it must be made on the event loop."""
        self.clients = keys.clients if keys else frozenset()
        """New connections are admitted only with these public keys."""
        with ExitStack() as stack:
            context = zmq.asyncio.Context()
            stack.callback(context.destroy)
            context.setsockopt(zmq.MAXMSGSIZE, MAX_REQUEST_BYTES)
            if keys:
                stack.enter_context(admit(context, lambda key: key in self.clients))
            self._publisher = context.socket(zmq.XPUB)
            self._blocking_publisher = zmq.Socket(self._publisher)
            self._publisher.setsockopt(zmq.XPUB_VERBOSE, 1)
            self._publisher.setsockopt(zmq.SNDHWM, HIGH_WATER_MARK)
            self._publisher.setsockopt(zmq.LINGER, LINGER_MS)
            self._replayer = context.socket(zmq.REP)
            self._replayer.setsockopt(zmq.SNDHWM, 4)
            self._replayer.setsockopt(zmq.LINGER, 0)
            for socket in (self._publisher, self._replayer):
                stack.callback(socket.close)
                keep_alive(socket)
                if keys:
                    socket.curve_server, socket.curve_secretkey = True, keys.secret_key
            beside = f"{publish}.replay" if publish.startswith("ipc") else f"{publish.rpartition(':')[0]}:0"
            self.publish_endpoint = bind(self._publisher, publish)
            self.replay_endpoint = bind(self._replayer, replay or beside)
            self._resources = stack.pop_all()

    def publish(self, messages: Iterable[Message]) -> None:
        """Never waits: a subscriber that is too far behind misses them, and can have them replayed."""
        for message in messages:
            self._blocking_publisher.send(topic(message), _MORE)
            self._blocking_publisher.send(encode(message).encode(), _NOW)
        wake(self._publisher)

    async def hello(self) -> None:
        """Returns when a subscriber asks for a heartbeat."""
        while await self._publisher.recv() != b"\x01" + HELLO:
            pass

    async def request(self) -> bytes:
        """Returns the next replay request, which must be given a `reply`."""
        return (await self._replayer.recv_multipart())[0]

    async def reply(self, header: dict[str, object], events: list[bytes]) -> None:
        await self._replayer.send_multipart([json.dumps(header).encode(), *events])

    def close(self) -> None:
        self._resources.close()


@contextmanager
def admit(context: zmq.asyncio.Context, is_client: Callable[[bytes], bool]) -> Iterator[None]:
    """Without this, CURVE lets in anyone who knows the server's public key."""
    authenticator = AsyncioAuthenticator(context)
    authenticator.start()
    try:
        authenticator.configure_curve_callback("*", SimpleNamespace(callback=lambda _, key: is_client(key)))
        yield
    finally:
        authenticator.stop()


def wake(socket: zmq.asyncio.Socket) -> None:
    """Signals waiting messages to asyncio again, as a send that bypasses asyncio may consume that signal."""
    socket.get(zmq.EVENTS)


def keep_alive(socket: zmq.Socket[Any]) -> None:
    """Notices within a minute that the machine at the other end has vanished."""
    socket.setsockopt(zmq.TCP_KEEPALIVE, 1)
    socket.setsockopt(zmq.TCP_KEEPALIVE_IDLE, 15)
    socket.setsockopt(zmq.TCP_KEEPALIVE_INTVL, 5)


def require_free_path(endpoint: str) -> None:
    """ZeroMQ deletes whatever is at an `ipc://` path when it binds. Only a dead socket may be replaced."""
    path = endpoint.removeprefix("ipc://")
    if path == endpoint or path.startswith("@"):
        return
    with suppress(OSError), sockets.socket(sockets.AF_UNIX) as probe:  # Binding reports a path that is unusable.
        if not stat.S_ISSOCK(os.stat(path).st_mode):
            raise InputError(f"cannot bind {endpoint}: a file that is not a socket is there")
        probe.setblocking(False)
        if probe.connect_ex(path) != errno.ECONNREFUSED:
            raise InputError(f"cannot bind {endpoint}: {os.strerror(errno.EADDRINUSE)}{_IN_USE_HINT}")


def bind(socket: zmq.asyncio.Socket, endpoint: str) -> str:
    """Returns the endpoint as it was bound, with its real port."""
    require_free_path(endpoint)
    socket.setsockopt(zmq.IPV6, "[" in endpoint)
    try:
        socket.bind(endpoint.replace("tcp://localhost:", "tcp://127.0.0.1:"))  # ZeroMQ binds no host names.
    except zmq.ZMQError as error:
        cause = "not an address of this machine" if error.errno == errno.ENODEV else os.strerror(error.errno or 0)
        hint = _IN_USE_HINT * (error.errno == errno.EADDRINUSE)
        raise InputError(f"cannot bind {endpoint}: {cause}{hint}") from None
    return socket.getsockopt_string(zmq.LAST_ENDPOINT)
