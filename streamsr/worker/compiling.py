"""Shortens the first start after an install, by compiling the kernels on every core."""

import gc
import importlib
import multiprocessing
import signal
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba.core import event

from streamsr.worker.children import attach_to_parent, cores

MAX_COMPILERS = 4
"""Each takes 300 MB, and more would only wait for the longest module."""
_ANALYZER = "streamsr.worker.analyzer"


class _NotCached(BaseException):
    """This breaks off an import at the first kernel that must be compiled."""


class _CacheWatcher(event.Listener):
    def on_start(self, compilation: Any) -> None:
        if compilation.data["dispatcher"].stats.cache_path:  # With no cache, another process's work would be lost.
            raise _NotCached

    def on_end(self, compilation: Any) -> None:
        pass


def load_kernels() -> None:
    """Imports the analyzer. If the kernels are not in the cache, other processes first put them there."""
    if _ANALYZER in sys.modules:
        return
    gc.disable()  # Loading makes a great many objects that last, and each collection would walk them all again.
    try:
        if sys.platform == "linux" and cores() > 1:
            try:
                with event.install_listener("numba:compile", _CacheWatcher()):
                    importlib.import_module(_ANALYZER)
            except _NotCached:
                _fill_cache()
        importlib.import_module(_ANALYZER)
    finally:
        gc.enable()


def _fill_cache() -> None:
    """Whatever fails here is compiled, or fails again, in the import that follows."""
    package = Path(__file__).parents[1]
    counts = {path: path.read_bytes().count(b"\n@kernel(") for path in package.rglob("*.py")}
    longest_first = sorted(filter(counts.get, counts), key=counts.__getitem__, reverse=True)
    count, fork = min(cores(), MAX_COMPILERS), multiprocessing.get_context("fork")
    with suppress(OSError, RuntimeError), ProcessPoolExecutor(count, fork, _prepare) as pool:
        for path in longest_first:
            pool.submit(_compile, ".".join(path.relative_to(package.parent).with_suffix("").parts))


def _prepare() -> None:
    attach_to_parent()
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends it with no traceback.


def _compile(module: str) -> None:
    importlib.import_module(module)


if __name__ == "__main__":
    load_kernels()
