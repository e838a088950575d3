"""A daemon that watches four cameras, and the subscribers that watch it."""

import asyncio
import json
import os
import signal
import subprocess
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple, Self

import zmq

from streamsr import Subscription
from tools.rig import PATIENCE_S, free_port, wait_for
from tools.rig.commands import COMMAND, faketime, workers
from tools.soak.camera import SoakCamera, write_clips
from tools.speed.usage import memory_mb

CAMERAS = 4


class Footprint(NamedTuple):
    """A footprint is what one process holds of the machine's resources."""

    anonymous_mb: float
    threads: int
    files: int


class Site:
    """A site is the daemon of a soak, with its cameras and subscribers."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.endpoint = folder, f"tcp://127.0.0.1:{free_port()}"
        self.events: list[dict] = []
        """What the Python client has had."""
        self.heard_s: list[float] = []
        self.warnings: list[str] = []
        self._stack, self._closing = ExitStack(), threading.Event()
        self.daemon: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        write_clips(self.folder)
        with ExitStack() as stack:
            self.cameras = [stack.enter_context(SoakCamera(f"cam{k + 1}", self.folder)) for k in range(CAMERAS)]
            tables = [camera.table for camera in self.cameras]
            head = f'publish = "{self.endpoint}"\nhttp = "127.0.0.1:0"\ndata_dir = "data"'
            (self.folder / "streamsr.toml").write_text("\n".join([head, *tables]))
            self.step_clock(0)
            client = threading.Thread(target=asyncio.run, args=(self._listen(),))
            client.start()
            stack.callback(client.join)
            stack.callback(self._closing.set)
            with (self.folder / "tail.jsonl").open("wb") as output:
                command = [*COMMAND, "tail", self.endpoint, "--json", "--since", "0"]
                self.tail = stack.enter_context(subprocess.Popen(command, stdout=output))
            stack.callback(self.tail.kill)
            deaf = stack.enter_context(stack.enter_context(zmq.Context()).socket(zmq.SUB))  # It never reads.
            deaf.rcvhwm, deaf.rcvbuf, deaf.linger = 1, 1024, 0
            deaf.subscribe(b"")
            deaf.connect(self.endpoint)
            stack.callback(self.kill)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def start(self) -> None:
        with (self.folder / "daemon.log").open("ab") as log:
            command = [*COMMAND, "run", "--config", self.folder / "streamsr.toml"]
            self.daemon = subprocess.Popen(command, stderr=log, env=os.environ | faketime(self.folder / "clock"))

    def kill(self) -> None:
        if self.daemon:
            self.daemon.kill()
            self.daemon.wait()

    def stop(self) -> None:
        self.daemon.send_signal(signal.SIGTERM)
        assert self.daemon.wait(PATIENCE_S) == 0

    def step_clock(self, ahead_s: int) -> None:
        (self.folder / "clock.new").write_text(f"{ahead_s:+d}")
        (self.folder / "clock.new").replace(self.folder / "clock")

    def pids(self) -> dict[str, int]:
        """Of the cameras' processes."""
        return workers(self.daemon.pid)

    def footprints(self) -> dict[str, Footprint]:
        return {
            name: Footprint(
                memory_mb(pid)["Anonymous"], len(os.listdir(f"/proc/{pid}/task")), len(os.listdir(f"/proc/{pid}/fd"))
            )
            for name, pid in {"daemon": self.daemon.pid, **dict(sorted(self.pids().items()))}.items()
        }

    def await_event(self, since: int, kind: str, camera: str) -> float:
        """When the first such event came, of those from the index `since`."""

        def found() -> list[float]:
            assert self.daemon.poll() is None, (self.folder / "daemon.log").read_text()[-2000:]
            pairs = zip(self.events[since:], self.heard_s[since:], strict=False)
            return [at_s for event, at_s in pairs if (event["type"], event["camera"]) == (kind, camera)]

        wait_for(found, f"{kind} of {camera}")
        return found()[0]

    def tailed(self) -> list[dict]:
        lines = (self.folder / "tail.jsonl").read_text().split("\n")[:-1]
        return [event for event in map(json.loads, lines) if event["type"] != "heartbeat"]

    async def _listen(self) -> None:
        async with Subscription(self.endpoint, since=0, on_warning=self.warnings.append) as events:
            while not self._closing.is_set():
                with suppress(TimeoutError):
                    event = await asyncio.wait_for(anext(events), 0.5)
                    self.heard_s.append(time.monotonic())
                    self.events.append(event)
