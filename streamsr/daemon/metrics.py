"""The Prometheus metrics."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from itertools import accumulate

from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from streamsr.core.stats import BUCKETS_S, Histogram, Stage, Stats
from streamsr.events import Message, Value

_TOTALS = {
    "frames": "Frames that the pipeline has read. An interlaced picture is two.",
    "dropped_frames": "Frames dropped because the pipeline was behind.",
    "processing_seconds": "Time spent in the pipeline.",
    "shed_sweeps": "Steps of the slow sweep that were left out because the pipeline was behind.",
    "shed_solves": "Further reads of a track that were left out because the pipeline was behind.",
    "searched_pixels": "Pixels that the detector has searched.",
    "detections": "Lines of text detected.",
    "solves": "Reconstructions.",
    "readings": "Images read.",
}


class Metrics(Collector):
    """These are the daemon's and the cameras' Prometheus metrics."""

    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.totals = {key: self._counter(key, meaning) for key, meaning in _TOTALS.items()}
        self.restarts = self._counter("camera_restarts", "Restarts of the camera's process.")
        self._events: defaultdict[tuple[str, str], int] = defaultdict(int)
        self.unstored = self._counter("unstored_events", "Events published with no seq, as the journal failed.")
        self.online = self._gauge("camera_online", "1 while the camera gives pictures.")
        self.tracks = self._gauge("tracks", "Lines of text being tracked.")
        self.blind = self._gauge("camera_blind", "1 while its picture stays black, blank or frozen.")
        self.config_loaded = Gauge("streamsr_config_loaded", "0 if the last reload failed.", registry=self.registry)
        self.config_loaded.set(1)
        self._by_camera = (*self.totals.values(), self.restarts, self.unstored, self.online, self.blind, self.tracks)
        self.stages: dict[str, dict[Stage, Histogram]] = {}
        self.values: dict[str, Mapping[str, Value]] = {}
        """Each camera has the last event of each of its values."""
        self.registry.register(self)

    def add_camera(self, name: str) -> None:
        """Shows the camera's series from the start, at 0."""
        for metric in self._by_camera:
            metric.labels(name)
        self.stages.setdefault(name, Stats().stages)

    def remove_camera(self, name: str) -> None:
        for metric in self._by_camera:
            metric.remove(name)
        for key in [key for key in self._events if key[0] == name]:
            del self._events[key]
        del self.stages[name]
        self.values.pop(name, None)

    def add_daemon(self, healthy: Callable[[], bool], damaged: Callable[[], int], replaced: Callable[[], int]) -> None:
        """Each function gives a gauge's value, and must not block."""
        for name, meaning, value in (
            ("healthy", "1 while /healthz says so.", healthy),
            ("damaged_journals", "Journals set aside in the data folder.", damaged),
            ("lost_journals", "Times that the journal was deleted or replaced under this daemon.", replaced),
        ):
            Gauge(f"streamsr_{name}", meaning, registry=self.registry).set_function(value)

    def count(self, message: Message) -> None:
        self._events[message["camera"], message["type"]] += 1
        if message["seq"] is None:
            self.unstored.labels(message["camera"]).inc()

    def add(self, camera: str, before: Stats, now: Stats) -> None:
        """Adds what a camera's worker has counted between two of its reports."""
        for key, total in self.totals.items():
            total.labels(camera).inc(getattr(now, key) - getattr(before, key))
        self.tracks.labels(camera).set(now.tracks)
        for stage, times in self.stages[camera].items():
            old, new = before.stages[stage], now.stages[stage]
            times.counts = [count + b - a for count, a, b in zip(times.counts, old.counts, new.counts, strict=True)]
            times.total_s += new.total_s - old.total_s

    def collect(self) -> Iterator[Metric]:
        events = CounterMetricFamily("streamsr_events", "Events published.", labels=["camera", "type"])
        for labels, count in self._events.items():
            events.add_metric(labels, count)
        yield events
        family = HistogramMetricFamily("streamsr_stage_seconds", "Time in each stage.", labels=["camera", "stage"])
        for camera, stages in self.stages.items():
            for stage, times in stages.items():
                buckets = list(zip([*map(str, BUCKETS_S), "+Inf"], accumulate(times.counts), strict=True))
                family.add_metric([camera, stage], buckets, times.total_s)
        yield family
        labels = "camera", "name"
        numbers = GaugeMetricFamily("streamsr_value", "A named value, while it is readable.", labels=[*labels, "unit"])
        readable = GaugeMetricFamily("streamsr_value_readable", "0 while it is blank or unreadable.", labels=labels)
        for camera, values in self.values.items():
            for one in values.values():
                readable.add_metric([camera, one.name], one.value is not None)
                if one.value is not None:
                    numbers.add_metric([camera, one.name, one.unit or ""], one.value)
        yield from (numbers, readable)

    def _counter(self, name: str, meaning: str) -> Counter:
        return Counter(f"streamsr_{name}", meaning, ["camera"], registry=self.registry)

    def _gauge(self, name: str, meaning: str) -> Gauge:
        return Gauge(f"streamsr_{name}", meaning, ["camera"], registry=self.registry)
