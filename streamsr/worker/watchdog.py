"""Tells a worker that has hung from one that is only short of CPU."""

import os
import re
from pathlib import Path

TICK_S = 0.5
START_S = 600.0
"""The first start compiles kernels, perhaps in many processes at once."""
SILENCE_S = 60.0
IDLE_S, BUSY_S = 2.0, 10.0
"""A strict watchdog, on Linux, allows a silent worker to be blocked for IDLE_S, or to use BUSY_S of CPU."""


class Watchdog:
    """A watchdog decides when a silent worker has hung.

    It counts ticks and reads no clock, so a pause of the daemon or the machine is not blamed on the worker.
    """

    def __init__(self, pid: int, strict: bool) -> None:
        """Only the default methods are quick enough for `strict`."""
        self._started = False
        self._thread = Path(f"/proc/{pid}/task/{pid}")
        self._switches: list[str] = []
        self._strict = strict
        self._silent_s = self._idle_s = 0.0
        self._cpu_s: float | None = None

    def reset(self) -> None:
        """Call it at each report."""
        self._started, self._silent_s, self._idle_s, self._cpu_s = True, 0.0, 0.0, None

    def has_hung(self) -> bool:
        """Call it after each TICK_S of silence."""
        self._silent_s += TICK_S
        if self._silent_s >= (SILENCE_S if self._started else START_S):
            return True
        if not (self._started and self._strict):
            return False
        try:
            state, *fields = (self._thread / "stat").read_text().rpartition(")")[2].split()
            switches = re.findall(r"ctxt_switches:\s*(\d+)", (self._thread / "status").read_text())
        except OSError:
            return False
        cpu_s = (int(fields[10]) + int(fields[11])) / os.sysconf("SC_CLK_TCK")
        self._cpu_s = cpu_s if self._cpu_s is None else self._cpu_s
        waits = state in "RD"  # It is waiting for a core or for the disk.
        self._idle_s = 0.0 if waits else TICK_S + self._idle_s * (switches == self._switches)
        self._switches = switches
        return self._idle_s >= IDLE_S or cpu_s - self._cpu_s >= BUSY_S
