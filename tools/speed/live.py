"""The daemon, on cameras behind a real RTSP server on loopback."""

import json
import random
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import av
import numpy as np
from playwright.sync_api import Request

from streamsr.core.text import normalized_text
from tools.pages import table
from tools.rig.browser import chromium
from tools.rig.commands import Daemon, children, daemon
from tools.rig.rtsp import RtspCamera
from tools.speed.clips import PASSES, STREET_FRAMES, Clips, street
from tools.speed.recordings import gate
from tools.speed.usage import STREAMSR, cpu_s, memory_mb

WATCH_S, PAGE_S, LOOP_S = 24, 6, 120
LIVE = ("field/watch-*", 8), ("field/watch-*", 16), ("clips/street-1080p", 6)
PAGE_CAMERAS = 16
SAMPLE_S = 1.3
"""This is out of step with the workers' timers."""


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
            for packet in source.demux(video=0):
                if not packet.size or self.stop.wait(zero_s + float(packet.dts * packet.time_base) - time.monotonic()):
                    return
                packet.stream = stream
                self.sent_s.append(time.monotonic())
                output.mux(packet)


@contextmanager
def _watching(videos: Sequence[Path], cameras: int) -> Iterator[tuple[Daemon, list[_Broadcast]]]:
    """From the moment that every camera is online. The cameras take the videos in turn."""
    with ExitStack() as stack:
        urls, broadcasts = [], []
        for video in videos:
            server = RtspCamera(folder := Path(stack.enter_context(tempfile.TemporaryDirectory())))
            broadcasts.append(broadcast := _Broadcast(video, stack.enter_context(server.serving())))
            urls.append(server.url())
            broadcast.start()
            stack.callback(broadcast.join)
            stack.callback(broadcast.stop.set)
        run = stack.enter_context(daemon(folder, *(urls[k % len(urls)] for k in range(cameras))))
        run.until(lambda: len({event["camera"] for event in run.of_type("camera.online")}) == cameras)
        yield run, broadcasts
        run.stop()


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
    for pattern, count in LIVE:
        with _watching([clips.looped(video, LOOP_S) for video in clips.of_bench(pattern)], count) as (run, _):
            rows.append([f"`{pattern}`", count, *_load(run)])
    header = ["Showing", "Cameras", "Cores each", "Frames dropped", "Reads shed each", "Longest wait under, s"]
    return table([*header, "Own MB each", "The most of one", "MB in all"], rows)


def _load(run: Daemon) -> list[object]:
    """A worker's own memory is what no other process shares, and so what one more camera adds."""
    pids, own_mb = run.workers(), []
    started_s, used_s = time.monotonic(), sum(map(cpu_s, pids))
    for _ in range(round(WATCH_S / SAMPLE_S)):
        _watch(run, SAMPLE_S)
        own_mb.append([memory_mb(pid)["Private_Dirty"] for pid in pids])
    cores = (sum(map(cpu_s, pids)) - used_s) / (time.monotonic() - started_s) / len(pids)
    all_mb = sum(memory_mb(pid)["Pss"] for pid in (run.process.pid, *children(run.process.pid), *pids))
    names = [f"camera{k + 1}" for k in range(len(pids))]
    read, dropped, solves = (
        np.array([run.metric(f"streamsr_{what}_total", camera=name) for name in names])
        for what in ("frames", "dropped_frames", "shed_solves")
    )
    share = f"{100 * dropped.sum() / (read + dropped).sum():.1f}%" if dropped.any() else "0"
    wait_s, memory = max(_waits_s(run, name) for name in names), (np.mean(own_mb), np.max(own_mb), all_mb)
    return [f"{cores:.3f}", share, f"{solves.mean():.0f}", f"{wait_s:g}", *(f"{mb:.0f}" for mb in memory)]


def live_page(clips: Clips) -> str:
    """The cameras show a quiet scene, which leaves the cores room for the browser."""
    requests: list[Request] = []
    with (
        _watching([clips.looped(gate(clips), LOOP_S)], PAGE_CAMERAS) as (run, _),
        chromium() as browser,
        browser.new_context(viewport={"width": 2560, "height": 2400}) as context,
    ):
        page, started_s = context.new_page(), time.monotonic()
        page.on("requestfinished", lambda request: requests.append(request) if "/views" in request.url else None)
        page.goto(f"http://{run.http}/?view=cameras")
        pictures = page.locator("#cameras img[src^='data:']")
        pictures.nth(PAGE_CAMERAS - 1).wait_for()
        shown_s, used_s = time.monotonic() - started_s, cpu_s(run.process.pid)
        page.wait_for_timeout(1000 * PAGE_S)
        cores = (cpu_s(run.process.pid) - used_s) / PAGE_S
        answer_ms = np.median([request.timing["responseEnd"] for request in requests])
    return (
        f"With Chromium on the same cores, the page shows {PAGE_CAMERAS} quiet cameras of 720p after {shown_s:.1f} s."
        f"\nA request for twelve then takes {answer_ms:.0f} ms, and the main process uses {cores:.2f} cores."
    )


def latency(clips: Clips) -> str:
    passing = street(random.Random(clips.seed), clips.bench).signs[-PASSES:]
    firsts = {normalized_text(placed.sign.lines[0].text): placed.frames.start for placed in passing}
    with _watching([clips.path("street", LOOP_S)], 1) as (run, (broadcast,)):
        _watch(run, 4)
        delays_s: list[float] = []
        with subprocess.Popen([*STREAMSR, "tail", "--json", run.endpoint], stdout=subprocess.PIPE) as tail:
            tail.stdout.readline()
            first_frame, until_s = len(broadcast.sent_s), time.monotonic() + WATCH_S
            for line in tail.stdout:
                now_s, event, sent = time.monotonic(), json.loads(line), len(broadcast.sent_s)
                if event["type"] == "text.new" and (first := firsts.get(normalized_text(event["text"]))) is not None:
                    appeared = sent - 1 - (sent - 1 - first) % STREET_FRAMES
                    delays_s += [now_s - broadcast.sent_s[appeared]] if appeared >= first_frame else []
                if now_s > until_s:
                    break
            tail.terminate()
        shown = sum(frame % STREET_FRAMES in firsts.values() for frame in range(first_frame, sent))
    median, late = (f"{seconds:.2f}" for seconds in np.percentile(delays_s, (50, 95)))
    name = f"From a sign's first frame to its event in `tail`: the median of {len(delays_s)} read, of {shown} shown"
    return table(["", "Seconds"], [[name, median], ["Their 95th percentile", late]])


def start(clips: Clips) -> str:
    """The first run finds no compiled kernel, as after an install."""
    rows, (video, *_) = [], clips.of_bench("field/watch-*")
    with tempfile.TemporaryDirectory() as folder:
        for name in ("The first start after an install", "Any later start"):
            started_s = time.monotonic()
            with daemon(Path(folder), video, NUMBA_CACHE_DIR=f"{folder}/kernels") as run:
                run.until(lambda run=run: run.of_type("camera.online"))
                rows.append([name, time.monotonic() - started_s])
                run.stop()
    return table(["From `streamsr run` to its first frame", "Seconds"], rows)
