"""A bad network between an RTSP server and its viewer."""

import random
import socket
import struct
import threading
from contextlib import suppress
from typing import BinaryIO, Literal, Self

Mode = Literal["sound", "down", "wrong password", "silent", "stalled", "lossy", "noise", "bad pictures"]
"""`silent` and `stalled` are for good: a connection that they have touched never speaks again."""


class Relay:
    """A relay forwards RTSP, and damages it as its `mode` says."""

    def __init__(self, target_port: int, host: str = "127.0.0.1") -> None:
        self.mode: Mode = "sound"
        self.clock_frozen = False
        self.wrong_logins = 0
        self._target, self._rng = ("127.0.0.1", target_port), random.Random(0)
        self._shift = self._stamp = 0
        self._server = socket.create_server((host, 0))
        self.port = self._server.getsockname()[1]
        self._viewers: dict[socket.socket, str] = {}
        threading.Thread(target=self._accept, daemon=True).start()

    def watchers(self) -> list[str]:
        """The address of each viewer."""
        return list(self._viewers.copy().values())

    def hang_up(self) -> None:
        for viewer in self._viewers.copy():
            with suppress(OSError):
                viewer.shutdown(socket.SHUT_RDWR)

    def set_clock(self, stamp: int) -> None:
        """RTP's timestamps, which count 90,000 a second in 32 bits, go on from this."""
        self._shift += stamp - self._stamp

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown(socket.SHUT_RDWR)
        self._server.close()
        self.hang_up()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=self._server.accept(), daemon=True).start()

    def _serve(self, viewer: socket.socket, address: tuple[str, int]) -> None:
        self._viewers[viewer] = address[0]
        with suppress(OSError), viewer:
            if self.mode in ("silent", "stalled"):
                while viewer.recv(4096):
                    pass
            elif self.mode != "down":
                with socket.create_connection(self._target) as camera:
                    threading.Thread(target=self._downstream, args=(camera, viewer), daemon=True).start()
                    try:
                        while request := viewer.recv(4096):
                            wrong = self.mode == "wrong password"
                            self.wrong_logins += wrong and b"Authorization" in request
                            camera.sendall(request.replace(b": Basic d", b": Basic e") if wrong else request)
                    finally:
                        camera.shutdown(socket.SHUT_RDWR)
        del self._viewers[viewer]

    def _downstream(self, camera: socket.socket, viewer: socket.socket) -> None:
        with suppress(OSError, struct.error), camera.makefile("rb") as stream:
            while (first := stream.read(1)) and self.mode != "stalled":
                data = self._packet(stream) if first == b"$" else first + stream.readline()
                viewer.sendall(self._rng.randbytes(len(data)) if self.mode == "noise" else data)
            if first:
                while stream.read1():
                    pass
        with suppress(OSError):
            viewer.shutdown(socket.SHUT_RDWR)

    def _packet(self, stream: BinaryIO) -> bytes:
        channel, size = struct.unpack(">BH", stream.read(3))
        packet = bytearray(stream.read(size))
        if channel == 0:
            if self.mode == "lossy" and self._rng.random() < 0.1:
                return b""
            if self.mode == "bad pictures":
                packet[12:] = b"\x1f" + self._rng.randbytes(size - 13)
            if not self.clock_frozen:
                self._stamp = (struct.unpack_from(">I", packet, 4)[0] + self._shift) % 2**32
            struct.pack_into(">I", packet, 4, self._stamp)
        return struct.pack(">cBH", b"$", channel, size) + packet
