"""Sockets between one user's processes on a Linux machine.

They are abstract Unix sockets, which need no folder and leave nothing behind. Such a socket has no permissions, so
each end checks the other's user.
"""

import errno
import os
import secrets
import socket
import struct

_CREDENTIALS = struct.Struct("iII")


def listen() -> tuple[str, socket.socket]:
    """Returns a new address, and the socket that listens at it."""
    address, listener = f"streamsr-{secrets.token_hex(8)}", socket.socket(socket.AF_UNIX)
    listener.bind(f"\0{address}")
    listener.listen(socket.SOMAXCONN)
    return address, listener


def accept(listener: socket.socket) -> socket.socket:
    """Raises PermissionError for another user's connection."""
    return _ours(listener.accept()[0])


def connect(address: str) -> socket.socket:
    """It never waits. If the listener's queue is full, it raises BlockingIOError."""
    connection = socket.socket(socket.AF_UNIX)
    connection.setblocking(False)
    if code := connection.connect_ex(f"\0{address}"):
        connection.close()
        raise OSError(code, os.strerror(code))
    connection.setblocking(True)
    return _ours(connection)


def _ours(connection: socket.socket) -> socket.socket:
    _, user, _ = _CREDENTIALS.unpack(connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size))
    if user != os.geteuid():
        connection.close()
        raise PermissionError(errno.EACCES, "the other end belongs to another user")
    return connection
