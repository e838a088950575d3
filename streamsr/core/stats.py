"""What the pipeline counts of its work, and what it leaves out when it is behind."""

import ctypes
import time
from bisect import bisect_left
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Literal, get_args

_TRIM = getattr(ctypes.CDLL(None), "malloc_trim", None)


def release_free_memory() -> None:
    """Returns freed memory to the system. glibc would otherwise keep the most that was ever needed."""
    if _TRIM:
        _TRIM(0)


class Shed(IntEnum):
    """This says which work is shed under load. Each step also sheds what those before it do."""

    NOTHING = 0
    SWEEP = 1
    """The search of what has not changed."""
    SOLVES = 2
    """Further reads of lines that have had a few, and two thirds of the search of what is new."""


Stage = Literal["wait", "decode", "detect", "track", "reconstruct", "recognize", "publish"]
BUCKETS_S = (0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)


@dataclass(slots=True)
class Histogram:
    """This counts how long one stage takes."""

    counts: list[int] = field(default_factory=lambda: [0] * (len(BUCKETS_S) + 1))
    """One count for the times up to each of BUCKETS_S, and one for longer times."""
    total_s: float = 0.0

    def add(self, seconds: float) -> None:
        self.counts[bisect_left(BUCKETS_S, seconds)] += 1
        self.total_s += seconds


@dataclass(slots=True)
class Stats:
    """These are a pipeline's running totals, and its current number of `tracks`. No result depends on the times."""

    frames: int = 0
    dropped_frames: int = 0
    processing_seconds: float = 0.0
    detections: int = 0
    searched_pixels: int = 0
    solves: int = 0
    readings: int = 0
    shed_sweeps: int = 0
    shed_solves: int = 0
    tracks: int = 0
    stages: dict[Stage, Histogram] = field(default_factory=lambda: {name: Histogram() for name in get_args(Stage)})
    lap_s: float = 0.0

    def start(self) -> None:
        self.lap_s = time.perf_counter()

    def lap(self, stage: Stage) -> None:
        """Charges the time since the last lap, or since `start`, to a stage."""
        before_s, self.lap_s = self.lap_s, time.perf_counter()
        self.stages[stage].add(self.lap_s - before_s)
