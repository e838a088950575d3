"""Loads the daemon with 1,000 simulated workers, and rewrites docs/scaling.md: python -m tools.cluster.load

Each has its own CURVE connection on loopback, and speaks as a camera's actor does. Ray, which only places them, is
not used. The workers and the subscriber share one process beside the daemon's. Run it on an idle machine.
"""

import argparse
import asyncio
import multiprocessing
import random
import re
import resource
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from string import ascii_uppercase
from typing import NamedTuple

import numpy as np
import structlog
import zmq

from streamsr.cluster.launch import through
from streamsr.cluster.uplink import STATS_EVERY_S
from streamsr.cluster.wire import Ticket
from streamsr.config.camera import CameraConfig
from streamsr.config.rules import RuleConfig
from streamsr.config.settings import Config
from streamsr.core.evidence import Crops, Evidence, Placement
from streamsr.core.stats import Stats
from streamsr.daemon.service import Daemon
from streamsr.events import CameraOnline, TextEvent
from streamsr.web.server import serve
from streamsr.worker.protocol import Report, to_line
from tools.pages import DOCS, fill, table
from tools.rig import PATIENCE_S, free_port
from tools.speed.usage import cpu_s, memory_mb

PICTURE_CHARACTERS = 2400, 3200, 9600
"""In base64, as a street camera's crop, reconstruction and scene come to."""


class Outcome(NamedTuple):
    """This is the result of one run under load."""

    sent: int
    delays_s: list[float]
    cores: float
    memory_mb: float


def _daemon(folder: Path, endpoint: str, workers: int, tickets: Connection) -> None:
    @contextmanager
    def place(_name: str, _job: object, ticket: Ticket) -> Iterator[object]:
        tickets.send(ticket)
        yield lambda: None

    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    (folder / "list.csv").write_text("\n".join(f"ZZ{k:05}" for k in range(10_000)))
    cameras = {f"camera{k}": CameraConfig(url="rtsp://camera.example/") for k in range(workers)}
    rules = {"listed": RuleConfig(watchlist=folder / "list.csv")}
    config = Config(
        publish=endpoint, http="127.0.0.1:0", data_dir=folder / "data", ppocr="off", cameras=cameras, rules=rules
    )
    asyncio.run(Daemon(lambda: config).run(serve, partial(through, host="127.0.0.1", place=place)))


class _Worker:
    def __init__(self, context: zmq.Context, ticket: Ticket) -> None:
        self._socket, self._run, self._count = context.socket(zmq.DEALER), ticket.run, 0
        self.open: tuple[bytes, bytes] | None = None
        ticket.connect(self._socket)

    def send(self, body: bytes) -> None:
        self._count += 1
        self._socket.send(self._run, zmq.SNDMORE)
        self._socket.send(b"%d" % self._count, zmq.SNDMORE)
        self._socket.send(body)


def _templates(pictures: bool) -> tuple[bytes, bytes]:
    """The time that an event is sent goes in its `pts`."""
    new = TextEvent("text.new", "<id>", "<id>", 812, -1.0, "<text>", 0.97, [[410.2, 301.5]] * 4, 4.1, 24)
    frame, sharp, scene = ("A" * size for size in PICTURE_CHARACTERS)
    crops = {"<id>": Crops(frame, sharp, [[0.2, 0.3]] * 4)} if pictures else {}
    evidence = Evidence({"<id>": Placement([], ["<id>"])}, crops, scene if pictures else "")
    return to_line(Report([new], None, evidence=evidence)), to_line(Report([replace(new, type="text.end")], None))


def load(folder: Path, workers: int, rate: float, seconds: float, pictures: bool) -> Outcome:
    """Events come at random times. A delay runs from when one was due to when a subscriber has it."""
    resource.setrlimit(resource.RLIMIT_NOFILE, 2 * resource.getrlimit(resource.RLIMIT_NOFILE)[1:])
    endpoint, (tickets, theirs), rng = f"tcp://127.0.0.1:{free_port()}", multiprocessing.Pipe(), random.Random(0)
    daemon = multiprocessing.get_context("spawn").Process(
        target=_daemon, args=(folder, endpoint, workers, theirs), daemon=True
    )
    daemon.start()
    theirs.close()
    context, (new, end), stats = zmq.Context(), _templates(pictures), to_line(Report([], Stats()))
    context.set(zmq.MAX_SOCKETS, 2 * workers)
    subscriber, delays_s, sent = context.socket(zmq.SUB), [], 0
    subscriber.rcvhwm = 0
    subscriber.subscribe(b"text.")
    subscriber.connect(endpoint)

    def hear(wait_ms: int) -> None:
        while subscriber.poll(wait_ms):
            subscriber.recv()
            delays_s.append(time.monotonic() - float(re.search(rb'"pts": ([\d.]+)', subscriber.recv())[1]))
            wait_ms = 0

    try:
        team = [_Worker(context, tickets.recv()) for _ in range(workers)]
        for worker in team:
            worker.send(to_line(Report([CameraOnline(1920, 1080)], Stats())))
        time.sleep(3)
        due_s = started_s = time.monotonic()
        counted, used_s = 0, cpu_s(daemon.pid)
        while due_s < started_s + seconds:
            while due_s <= time.monotonic():
                worker = rng.choice(team)
                text = "".join(rng.choices(ascii_uppercase, k=7)).encode()
                body, (sighting, text) = (
                    end if worker.open else new,
                    worker.open or (rng.randbytes(8).hex().encode(), text),
                )
                worker.open = None if worker.open else (sighting, text)
                worker.send(
                    body.replace(b"<id>", sighting).replace(b"<text>", text).replace(b"-1.0", b"%.4f" % due_s, 1)
                )
                sent, due_s = sent + 1, due_s + rng.expovariate(rate)
            while counted < (time.monotonic() - started_s) * workers / STATS_EVERY_S:
                team[counted % workers].send(stats)
                counted += 1
            hear(0)
            time.sleep(0.001)
        cores, until_s = (cpu_s(daemon.pid) - used_s) / seconds, time.monotonic() + PATIENCE_S
        while len(delays_s) < sent and time.monotonic() < until_s:
            hear(100)
        return Outcome(sent, delays_s, cores, memory_mb(daemon.pid)["Rss"])
    finally:
        daemon.kill()
        daemon.join()
        context.destroy(0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rates", nargs="*", type=int, help="events a second to try, with nothing recorded")
    parser.add_argument("--seconds", type=float, default=20)
    args, rows = parser.parse_args(), []
    cases = [(rate, False) for rate in args.rates or (1000, 5000, 7000, 9000)]
    for rate, pictures in cases + [(rate, True) for rate in args.rates or (1000, 3000, 5000)]:
        with tempfile.TemporaryDirectory() as folder:
            outcome = load(Path(folder), 1000, rate, args.seconds, pictures)
        delays = (f"{1000 * delay:.0f}" for delay in np.percentile(outcome.delays_s, (50, 99)))
        lost = outcome.sent - len(outcome.delays_s)
        rows.append(
            [
                f"{rate:,}",
                "yes" if pictures else "no",
                *delays,
                lost,
                f"{outcome.cores:.2f}",
                f"{outcome.memory_mb:.0f}",
            ]
        )
    result = table(
        ["Events a second", "With pictures", "Median ms", "99th percentile", "Lost", "Daemon's cores", "MB"], rows
    )
    print(result) if args.rates else fill(DOCS / "scaling.md", "load", result)


if __name__ == "__main__":
    main()
