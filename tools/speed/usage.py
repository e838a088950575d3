"""What a command costs."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

STREAMSR = (sys.executable, "-m", "streamsr")


class Usage(NamedTuple):
    cpu_s: float
    wall_s: float
    peak_mb: float
    """The resident set of its largest process."""
    output: str


def usage(*command: object, times: int = 1) -> Usage:
    """The run that took least CPU."""
    runs = []
    for _ in range(times):
        with tempfile.TemporaryFile("w+") as output:
            started_s = time.monotonic()
            process = subprocess.Popen(list(map(str, command)), stdout=output)
            _, status, used = os.wait4(process.pid, 0)
            wall_s, process.returncode = time.monotonic() - started_s, os.waitstatus_to_exitcode(status)
            if process.returncode:
                raise subprocess.CalledProcessError(process.returncode, process.args)
            output.seek(0)
            runs.append(Usage(used.ru_utime + used.ru_stime, wall_s, used.ru_maxrss / 1024, output.read()))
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
