"""Tells a camera's process that has hung from one that is only short of CPU."""

import os
import re
from pathlib import Path

TICK_S = 0.5
START_S = 600.0
"""The first start compiles kernels, perhaps in many processes at once."""
SILENCE_S = 60.0
IDLE_S, BUSY_S = 2.0, 10.0
"""With the default methods, on Linux: how long it may be silent while it sleeps, and how much CPU it may use."""


class Vigil:
    """It counts ticks and reads no clock, so a pause of the daemon or the machine is not blamed on the process."""

    def __init__(self, pid: int, brisk: bool) -> None:
        self._started = False
        self._thread = Path(f"/proc/{pid}/task/{pid}")
        self._switches: list[str] = []
        self._brisk = brisk
        self._silent_s = self._idle_s = 0.0
        self._cpu_s: float | None = None

    def heard(self) -> None:
        self._started, self._silent_s, self._idle_s, self._cpu_s = True, 0.0, 0.0, None

    def has_hung(self) -> bool:
        """To be asked after each TICK_S of silence."""
        self._silent_s += TICK_S
        if self._silent_s >= (SILENCE_S if self._started else START_S):
            return True
        if not (self._started and self._brisk):
            return False
        try:
            state, *fields = (self._thread / "stat").read_text().rpartition(")")[2].split()
            switches = re.findall(r"ctxt_switches:\s*(\d+)", (self._thread / "status").read_text())
        except OSError:
            return False
        cpu_s = (int(fields[10]) + int(fields[11])) / os.sysconf("SC_CLK_TCK")
        self._cpu_s = cpu_s if self._cpu_s is None else self._cpu_s
        waits = state in "RD"  # For a core, or for the disk.
        self._idle_s = 0.0 if waits else TICK_S + self._idle_s * (switches == self._switches)
        self._switches = switches
        return self._idle_s >= IDLE_S or cpu_s - self._cpu_s >= BUSY_S
