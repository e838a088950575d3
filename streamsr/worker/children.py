"""How the daemon's child processes start. Secrets reach them through a pipe, and never as arguments."""

import ctypes
import os
import signal
import sys
from typing import BinaryIO

_PR_SET_PDEATHSIG = 1


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def command(module: str) -> list[str]:
    return [sys.executable, "-P", "-m", f"streamsr.worker.{module}"]


def environment() -> dict[str, str]:
    """Each attempt to connect has a thread, and glibc would give each a heap of its own, and keep it."""
    return {"MALLOC_ARENA_MAX": "1", **os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}


def settle_in() -> BinaryIO:
    """The first thing that a child does. Returns the pipe to its parent."""
    if sys.platform == "linux":  # Die with the daemon, even if stuck in native code.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    # A service manager, or pkill, signals every process. The daemon hears it too, and deals with this one.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    pipe = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a library prints goes to the log, and not into the pipe.
    return pipe


def fate(status: int) -> str:
    """In words."""
    return f"died: {signal.strsignal(-status)}" if status < 0 else f"failed with status {status}"
