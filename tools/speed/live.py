"""The daemon, on cameras behind a real RTSP server on loopback."""

import json
import random
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import av
import numpy as np

from streamsr.core.text import normalized_text
from tools.pages import table
from tools.rig.commands import Daemon, daemon
from tools.rig.rtsp import RtspCamera
from tools.speed.clips import FPS, PASSES, STREET_FRAMES, Clips, street
from tools.speed.usage import STREAMSR, cpu_s, memory_mb

WATCH_S = 40


class _Broadcast(threading.Thread):
    """Sends a clip's packets as they are, in real time, and notes when each went."""

    def __init__(self, clip: Path, target: str) -> None:
        super().__init__()
        self.sent_s: list[float] = []
        self.stop = threading.Event()
        self._clip, self._target = clip, target

    def run(self) -> None:
        with av.open(self._clip) as source, av.open(self._target, "w", "rtsp", {"rtsp_transport": "tcp"}) as output:
            stream, zero_s = output.add_stream_from_template(source.streams.video[0]), time.monotonic()
            for number, packet in enumerate(source.demux(video=0)):
                if not packet.size or self.stop.wait(zero_s + number / FPS - time.monotonic()):
                    return
                packet.stream = stream
                self.sent_s.append(time.monotonic())
                output.mux(packet)


@contextmanager
def _watching(clip: Path, cameras: int) -> Iterator[tuple[Daemon, _Broadcast]]:
    """From the moment that every camera is online."""
    with tempfile.TemporaryDirectory() as folder, (camera := RtspCamera(Path(folder))).serving() as target:
        broadcast = _Broadcast(clip, target)
        broadcast.start()
        try:
            with daemon(Path(folder), *cameras * [camera.url()]) as run:
                run.until(lambda: len(run.of_type("camera.online")) >= cameras)
                yield run, broadcast
                run.stop()
        finally:
            broadcast.stop.set()
            broadcast.join()


def _watch(run: Daemon, seconds: float) -> None:
    until_s = time.monotonic() + seconds
    run.until(lambda: time.monotonic() > until_s)


def _waits_s(run: Daemon, name: str) -> float:
    """The least of the histogram's bounds that all of a camera's frames kept to."""
    labels = {"camera": name, "stage": "wait"}
    count = run.metric("streamsr_stage_seconds_count", **labels)
    bounds = ("0.1", "0.3", "1.0", "3.0", "10.0", "+Inf")
    return next(float(le) for le in bounds if run.metric("streamsr_stage_seconds_bucket", le=le, **labels) >= count)


def cameras(clips: Clips) -> str:
    rows = []
    for count in (1, 6, 10, 30):
        with _watching(clips.path("street", 240), count) as (run, _):
            pids, names = run.workers(), [f"camera{k + 1}" for k in range(count)]
            before_s = sum(map(cpu_s, pids))
            _watch(run, WATCH_S / 2)
            halfway = [memory_mb(pid)["Anonymous"] for pid in pids]
            _watch(run, WATCH_S / 2)
            cores, memory = (sum(map(cpu_s, pids)) - before_s) / WATCH_S / count, list(map(memory_mb, pids))
            read, dropped, solves = (
                np.array([run.metric(f"streamsr_{what}_total", camera=name) for name in names])
                for what in ("frames", "dropped_frames", "shed_solves")
            )
            shares = 100 * dropped / (read + dropped)
            own_mb = f"{np.mean(halfway):.0f}, {np.mean([one['Anonymous'] for one in memory]):.0f}"
            shed = f"{shares.min():.1f} to {shares.max():.1f}%" if dropped.any() else "0", f"{solves.mean():.0f}"
            sightings = [len(run.of_type("text.new", name)) for name in names]
            waits = f"{max(_waits_s(run, name) for name in names):g}", f"{min(sightings)} to {max(sightings)}"
            rows.append([count, f"{cores:.2f}", *shed, *waits, own_mb, f"{max(one['Rss'] for one in memory):.0f}"])
            daemon_mb = memory_mb(run.process.pid)["Rss"]
    header = ["Cameras", "Cores each", "Frames dropped", "Solves shed each", "Longest wait under, s", "Sightings each"]
    header += [f"Own MB each, at {WATCH_S // 2} and {WATCH_S} s", "Resident MB"]
    return f"{table(header, rows)}\n\nThe daemon's main process takes {daemon_mb:.0f} MB more."


def latency(clips: Clips) -> str:
    passing = street(random.Random(clips.seed)).signs[-PASSES:]
    firsts = {normalized_text(placed.sign.lines[0].text): placed.frames.start for placed in passing}
    with _watching(clips.path("street", 240), 1) as (run, broadcast):
        _watch(run, 6)
        delays_s: list[float] = []
        with subprocess.Popen([*STREAMSR, "tail", "--json", run.endpoint], stdout=subprocess.PIPE) as tail:
            tail.stdout.readline()
            first_frame, until_s = len(broadcast.sent_s), time.monotonic() + 1.5 * WATCH_S
            for line in tail.stdout:
                now_s, event, sent = time.monotonic(), json.loads(line), len(broadcast.sent_s)
                if event["type"] == "text.new" and (first := firsts.get(normalized_text(event["text"]))) is not None:
                    appeared = sent - 1 - (sent - 1 - first) % STREET_FRAMES
                    delays_s += [now_s - broadcast.sent_s[appeared]] if appeared >= first_frame else []
                if now_s > until_s:
                    break
            tail.terminate()
        shown = sum(frame % STREET_FRAMES in firsts.values() for frame in range(first_frame, sent))
    with tempfile.TemporaryDirectory() as folder:
        started_s = time.monotonic()
        with daemon(Path(folder), clips.path("street")) as run:
            run.until(lambda: run.of_type("camera.online"))
            online_s = time.monotonic() - started_s
            run.stop()
    median, late = (f"{seconds:.2f}" for seconds in np.percentile(delays_s, (50, 95)))
    rows = [
        [
            f"From a sign's first frame to its event in `tail`: the median of {len(delays_s)} read, of {shown} shown",
            median,
        ],
        ["Their 95th percentile", late],
        ["From starting `run` to its first frame", f"{online_s:.2f}"],
    ]
    return table(["", "Seconds"], rows)
