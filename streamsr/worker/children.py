"""How child processes start and end. Secrets reach them through a pipe, and never as arguments."""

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
    """Each attempt to connect has a thread, for which glibc would otherwise make and keep a separate heap."""
    return {"MALLOC_ARENA_MAX": "1", **os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}


def attach_to_parent() -> None:
    """Makes this process end with its parent, even if it is stuck in native code, and leaves signals to the parent."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    for number in (signal.SIGTERM, signal.SIGHUP):  # A service manager sends these to every process.
        signal.signal(number, signal.SIG_IGN)


def take_stdout() -> BinaryIO:
    """Returns the pipe to the parent. From now on, what a library prints goes to stderr."""
    pipe = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    return pipe


def describe_exit(status: int) -> str:
    return f"died: {signal.strsignal(-status)}" if status < 0 else f"failed with status {status}"
