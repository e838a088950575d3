"""What a command costs."""

import os
import subprocess
import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple

import av

STREAMSR = (sys.executable, "-m", "streamsr")
CORES = sorted(os.sched_getaffinity(0))

_TIMER = """
import resource, subprocess, sys, time
started_s = time.monotonic()
subprocess.run(sys.argv[1:], check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, time.monotonic() - started_s, used.ru_maxrss / 1024)
"""
"""A child's peak memory starts at its parent's, so a small process stands between."""


class Usage(NamedTuple):
    """This is what a command cost, and what it printed."""

    cpu_s: float
    wall_s: float
    peak_mb: float
    """The resident set of its largest process."""
    output: str


def usage(*command: object, times: int = 1) -> Usage:
    """The run that took least CPU."""
    runs = []
    for _ in range(times):
        printed = subprocess.check_output([sys.executable, "-S", "-c", _TIMER, *map(str, command)], text=True)
        output, _, figures = printed.rstrip().rpartition("\n")
        runs.append(Usage(*map(float, figures.split()), output))
    return min(runs)


def pinned(*cores: int) -> tuple[str, ...]:
    """Returns what goes before a command, to keep it to those cores."""
    return "taskset", "--cpu-list", ",".join(map(str, cores))


def ffmpeg(*arguments: object) -> None:
    subprocess.run(["ffmpeg", "-nostdin", "-v", "error", "-y", *map(str, arguments)], check=True)


def decoding(clip: Path) -> Usage:
    return usage("ffmpeg", "-nostdin", "-v", "error", "-threads", 1, "-i", clip, "-f", "null", "-", times=2)


def reading(*clips: Path, times: int = 1) -> Usage:
    return usage(*STREAMSR, "read", "--json", *clips, times=times)


@cache
def start_up_s(tiny: Path) -> float:
    """This is the CPU time of reading a clip with nothing in it."""
    return reading(tiny, times=2).cpu_s


def duration_s(clip: Path) -> float:
    with av.open(clip) as video:
        return video.duration / av.time_base


def memory_mb(pid: int) -> dict[str, float]:
    """`Rss`, `Anonymous` and so on, of a running process."""
    lines = (line.split() for line in Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()[1:])
    return {name.rstrip(":"): int(size) / 1024 for name, size, _ in lines}


def cpu_s(pid: int) -> float:
    """This counts the threads that still run, to the nanosecond."""
    return sum(int(task.read_text().split()[0]) for task in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9
