"""Things that alerts are sent to: an HTTP server that keeps what it gets, and a real mosquitto."""

import os
import shutil
import socket
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from email.message import Message
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import NamedTuple

from paho.mqtt.client import CallbackAPIVersion, Client

from tools.rig import PATIENCE_S, free_port, require, wait_for, web


class Request(NamedTuple):
    """This is a request that a webhook received."""

    path: str
    headers: Message
    body: bytes
    status: int


class Inbox:
    """An inbox collects what a target receives."""

    def __init__(self) -> None:
        self.requests: list[Request] = []
        self.answer = lambda request: 200
        self.url = ""

    def taken(self) -> list[Request]:
        return [request for request in self.requests if request.status == 200]


@contextmanager
def inbox() -> Iterator[Inbox]:
    box = Inbox()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["Content-Length"]))
            status = box.answer(f"{self.path} {body!r}")
            box.requests.append(Request(self.path, self.headers, body, status))
            self.send_response(status)
            self.send_header("Location", f"{box.url}/elsewhere")
            self.send_header("Content-Length", "2")
            self.end_headers()
            self.wfile.write(b"{}")

    with web.serve(Handler) as box.url:
        yield box


class Mosquitto:
    """Its address stays the same each time that it is `running`."""

    def __init__(self, folder: Path) -> None:
        self._program = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")
        require(self._program, "mosquitto")
        self.port, self._settings = free_port(), folder / "mosquitto.conf"
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self._settings.write_text(f"listener {self.port} 127.0.0.1\nallow_anonymous true\nlog_dest none\n")

    @contextmanager
    def running(self) -> Iterator[None]:
        with subprocess.Popen([self._program, "-c", self._settings]) as broker:
            try:
                wait_for(self._listening, "mosquitto")
                yield
            finally:
                broker.kill()

    @contextmanager
    def listening(self) -> Iterator[dict[str, tuple[str, bool]]]:
        """Gives the last payload of each topic, and whether it had been retained."""
        heard, subscribed, client = {}, threading.Event(), Client(CallbackAPIVersion.VERSION2)
        client.on_connect = lambda *_: client.subscribe("#", 1)
        client.on_subscribe = lambda *_: subscribed.set()
        client.on_message = lambda _, __, message: heard.update(
            {message.topic: (message.payload.decode(errors="replace"), message.retain)}
        )
        client.connect("127.0.0.1", self.port)
        client.loop_start()
        try:
            assert subscribed.wait(PATIENCE_S)
            yield heard
        finally:
            client.disconnect()
            client.loop_stop()

    def _listening(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0
