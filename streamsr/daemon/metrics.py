"""The Prometheus metrics, and the HTTP server that shows them."""

import os
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from itertools import accumulate

from aiohttp import web
from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector
from prometheus_client.core import HistogramMetricFamily
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.registry import Collector

from streamsr.config import split_address
from streamsr.errors import InputError
from streamsr.load import BUCKETS_S, Histogram, Stage, Stats

_TOTALS = {
    "frames": "Frames that the pipeline has read. An interlaced picture is two.",
    "dropped_frames": "Frames dropped because the pipeline was behind.",
    "processing_seconds": "Time spent in the pipeline.",
    "shed_sweeps": "Steps of the slow sweep that were left out because the pipeline was behind.",
    "shed_solves": "Further looks at a line that were left out because the pipeline was behind.",
    "searched_pixels": "Pixels that the detector has searched.",
    "detections": "Lines of text detected.",
    "solves": "Reconstructions.",
    "readings": "Images read.",
}


class Metrics(Collector):
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.totals = {key: self._counter(key, meaning) for key, meaning in _TOTALS.items()}
        self.restarts = self._counter("camera_restarts", "Restarts of the camera's process.")
        self.events = self._counter("events", "Events published.", "type")
        self.unstored = self._counter("unstored_events", "Events published with no seq, as the journal failed.")
        self.online = self._gauge("camera_online", "1 while the camera gives pictures.")
        self.tracks = self._gauge("tracks", "Lines of text being followed.")
        self.stages: dict[str, dict[Stage, Histogram]] = {}
        self.registry.register(self)

    def add_camera(self, name: str) -> None:
        """Shows the camera's series from the start, at 0."""
        for metric in (*self.totals.values(), self.restarts, self.unstored, self.online, self.tracks):
            metric.labels(name)
        self.stages[name] = Stats().stages

    def add(self, camera: str, before: Stats, now: Stats) -> None:
        """What a camera's process has counted between two of its reports."""
        for key, total in self.totals.items():
            total.labels(camera).inc(getattr(now, key) - getattr(before, key))
        self.tracks.labels(camera).set(now.tracks)
        for stage, times in self.stages[camera].items():
            old, new = before.stages[stage], now.stages[stage]
            times.counts = [count + b - a for count, a, b in zip(times.counts, old.counts, new.counts, strict=True)]
            times.total_s += new.total_s - old.total_s

    def collect(self) -> Iterator[HistogramMetricFamily]:
        family = HistogramMetricFamily("streamsr_stage_seconds", "Time in each stage.", labels=["camera", "stage"])
        for camera, stages in self.stages.items():
            for stage, times in stages.items():
                buckets = list(zip([*map(str, BUCKETS_S), "+Inf"], accumulate(times.counts), strict=True))
                family.add_metric([camera, stage], buckets, times.total_s)
        yield family

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"streamsr_{name}", meaning, ["camera", *labels], registry=self.registry)

    def _gauge(self, name: str, meaning: str) -> Gauge:
        return Gauge(f"streamsr_{name}", meaning, ["camera"], registry=self.registry)


@asynccontextmanager
async def serve(metrics: Metrics, address: str) -> AsyncIterator[str]:
    """Serves `/metrics`, and gives the address as it was bound, with its real port."""

    async def show(_: web.Request) -> web.Response:
        return web.Response(body=generate_latest(metrics.registry), headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    app = web.Application()
    app.router.add_get("/metrics", show)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        host, port = split_address(address)
        try:
            await web.TCPSite(runner, "0.0.0.0" if host == "*" else host, port).start()
        except UnicodeError:
            raise InputError(f"cannot serve HTTP on {address}: not a valid host name") from None
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "not an address of this machine"
            raise InputError(f"cannot serve HTTP on {address}: {cause}") from None
        yield f"{address.rpartition(':')[0]}:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()
