"""`streamsr demo`: the daemon watches a simulated camera, which is a real H.264 stream on loopback."""

import asyncio
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, cast

import av

from streamsr.cli.output import show
from streamsr.config.camera import CameraConfig
from streamsr.config.settings import Config, with_flags
from streamsr.core.geometry import Pixels
from streamsr.daemon import logs
from streamsr.daemon.service import Daemon
from streamsr.events import Message
from streamsr.simulate.codec import write_clip
from streamsr.simulate.demo import demo_pictures
from streamsr.web.server import serve

FPS = 25


def run_demo(seconds: float | None, as_json: bool, data_dir: Path | None, **flags: object) -> None:
    def listen(message: Message) -> None:
        # The clock starts with the camera, so that a slow first start does not use up the time.
        if seconds is not None and message["type"].startswith("camera."):
            asyncio.get_running_loop().call_later(seconds, daemon.stop)
        try:
            show(message, as_json)
        except BrokenPipeError:
            daemon.stop()

    logs.configure()
    with tempfile.TemporaryDirectory(prefix="streamsr-demo-") as scratch, _simulated_camera() as url:
        config = Config(cameras={"demo": CameraConfig(url=url)})
        daemon = Daemon(lambda: with_flags(config, [], data_dir=data_dir or Path(scratch), **flags), listen)
        asyncio.run(daemon.run(serve, reloads=False))
    sys.stdout.flush()  # If the pipe broke, this raises where it is handled quietly.


@contextmanager
def _simulated_camera() -> Iterator[str]:
    """Streams to one viewer at a time, and gives the URL."""
    stop = threading.Event()
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(0.1)
        thread = threading.Thread(target=_serve, args=(server, stop), name="demo-camera")
        thread.start()
        try:
            yield f"tcp://127.0.0.1:{server.getsockname()[1]}"
        finally:
            stop.set()
            thread.join()


def _serve(server: socket.socket, stop: threading.Event) -> None:
    while not stop.is_set():
        with suppress(OSError, av.FFmpegError):  # Nobody came, or the viewer left.
            connection, _ = server.accept()
            with connection, connection.makefile("wb") as stream:
                write_clip(cast(BinaryIO, stream), paced_pictures(stop), fps=FPS, container="mpegts")


def paced_pictures(stop: threading.Event) -> Iterator[Pixels]:
    """Yields the demo's pictures in real time."""
    due_s = time.monotonic()
    for picture in demo_pictures():
        if stop.wait(due_s - time.monotonic()):
            return
        due_s = max(due_s + 1 / FPS, time.monotonic() - 0.5)
        yield picture
