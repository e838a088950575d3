"""What a command costs."""

import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

STREAMSR = (sys.executable, "-m", "streamsr")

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


def decoding(clip: Path) -> Usage:
    return usage("ffmpeg", "-nostdin", "-v", "error", "-threads", 1, "-i", clip, "-f", "null", "-", times=2)


def reading(*clips: Path, times: int = 1) -> Usage:
    return usage(*STREAMSR, "read", "--json", *clips, times=times)


def memory_mb(pid: int) -> dict[str, float]:
    """`Rss`, `Anonymous` and so on, of a running process."""
    lines = (line.split() for line in Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()[1:])
    return {name.rstrip(":"): int(size) / 1024 for name, size, _ in lines}


def cpu_s(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
