"""The `streamsr` command as a user runs it, and a plain pyzmq subscriber."""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

import zmq
from prometheus_client.parser import text_string_to_metric_families

from tools.rig import PATIENCE_S, free_port, require

COMMAND = [sys.executable, "-m", "streamsr"]
_WORKER = "streamsr worker "


def streamsr(*arguments: object, **environment: str) -> subprocess.CompletedProcess[str]:
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S, env=os.environ | environment)


def complaint(result: subprocess.CompletedProcess[str]) -> str:
    """The one line of a command that was given bad input."""
    assert result.returncode in (1, 2)
    assert result.stdout == ""
    (line,) = result.stderr.splitlines()
    return line


class Daemon:
    """A running `streamsr run`, and everything that a subscriber has had from it."""

    def __init__(self, process: subprocess.Popen[bytes], socket: zmq.Socket, endpoint: str, http: str, log: Path):
        self.process, self.endpoint, self.http = process, endpoint, http
        self.events: list[dict] = []
        self._socket, self._log = socket, log

    def of_type(self, kind: str, camera: str | None = None) -> list[dict]:
        return [event for event in self.events if event["type"] == kind and camera in (None, event["camera"])]

    def texts(self) -> set[str]:
        return {event["text"] for event in self.events if "text" in event}

    def until(self, condition: Callable[[], object]) -> None:
        deadline_s = time.monotonic() + PATIENCE_S
        while not condition():
            waiting = time.monotonic() < deadline_s and self.process.poll() is None
            assert waiting, f"texts: {self.texts()}\nlog: {self.log()}"
            self._receive(100)

    def stop(self, number: int = signal.SIGTERM) -> None:
        os.killpg(self.process.pid, number)  # The whole group, as a terminal does.
        assert self.process.wait(PATIENCE_S) == 0, self.log()
        while self._receive(500):
            pass

    def log(self) -> str:
        return self._log.read_text()

    def logged(self, event: str) -> list[dict]:
        return [line for line in map(json.loads, self.log().split("\n")[:-1]) if line["event"].startswith(event)]

    def get(self, path: str, **headers: str) -> tuple[int, str]:
        with closing(HTTPConnection(self.http, timeout=PATIENCE_S)) as connection:
            connection.request("GET", path, headers=headers)
            response = connection.getresponse()
            return response.status, response.read().decode(errors="replace")

    def metrics(self) -> str:
        return self.get("/metrics")[1]

    def metric(self, name: str, **labels: str) -> float:
        samples = (sample for family in text_string_to_metric_families(self.metrics()) for sample in family.samples)
        return next(sample.value for sample in samples if (sample.name, sample.labels) == (name, labels))

    def workers(self) -> list[int]:
        return list(workers(self.process.pid).values())

    def _receive(self, timeout_ms: int) -> bool:
        if not self._socket.poll(timeout_ms):
            return False
        topic, body = self._socket.recv_multipart()
        event = json.loads(body)
        assert topic.decode() == f"{event['type']}/{event['camera']}/"
        self.events.append(event)
        return True


def faketime(clock: Path) -> dict[str, str]:
    """The environment for a process whose wall clock is ahead by the seconds in that file, such as +60."""
    library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
    require(library, "libfaketime")
    settings = {"FAKETIME_CACHE_DURATION": "1", "FAKETIME_DONT_FAKE_MONOTONIC": "1", "NO_FAKE_STAT": "1"}
    # With its "fix", a wait for the GIL ends at once. Two busy threads then take turns at each bytecode.
    settings["FAKETIME_FORCE_MONOTONIC_FIX"] = "0"
    return {"LD_PRELOAD": str(library), "FAKETIME_TIMESTAMP_FILE": str(clock), **settings}


def children(pid: int) -> list[int]:
    return [other for other in map(int, filter(str.isdigit, os.listdir("/proc"))) if parent(other) == pid]


def titled(pid: int, title: str) -> list[int]:
    """Returns the children that `ps` shows as `streamsr TITLE`."""
    return [child for child in children(pid) if _title(child) == f"streamsr {title}"]


def workers(pid: int) -> dict[str, int]:
    """Returns the process of each of a daemon's cameras."""
    titles = {_title(child): child for template in titled(pid, "template") for child in children(template)}
    return {title.removeprefix(_WORKER): child for title, child in titles.items() if title.startswith(_WORKER)}


def _title(pid: int) -> str:
    with suppress(OSError):
        return Path(f"/proc/{pid}/cmdline").read_text().rstrip("\0 ")
    return ""


def parent(pid: int) -> int | None:
    """None for a process that has ended."""
    try:
        state, ppid = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[:2]
    except OSError:
        return None
    return None if state == "Z" else int(ppid)


@contextmanager
def daemon(folder: Path, *arguments: object, **environment: str) -> Iterator[Daemon]:
    endpoint, http, log = f"tcp://127.0.0.1:{free_port()}", f"127.0.0.1:{free_port()}", folder / "daemon.log"
    command = [*COMMAND, "run", *map(str, arguments), "--publish", endpoint, "--http", http]
    command += ["--data-dir", str(folder / "data")]
    with zmq.Context() as context, context.socket(zmq.SUB) as socket, log.open("wb") as stderr:
        socket.setsockopt(zmq.LINGER, 0)
        socket.setsockopt(zmq.RECONNECT_IVL, 10)
        socket.subscribe(b"")
        socket.connect(endpoint)
        with subprocess.Popen(command, stderr=stderr, env=os.environ | environment, start_new_session=True) as process:
            try:
                yield Daemon(process, socket, endpoint, http, log)
            finally:
                process.kill()
