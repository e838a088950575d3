"""Settings that affect the whole process. The commands and workers apply them, and the library only when asked."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager

MAX_BUFFER_BYTES = 300_000_000
"""This holds an 8K picture at 8 bytes a pixel. Without a limit, FFmpeg gathers gigabytes of a bad file in a packet."""

_THREAD_VARIABLES = "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"


def limit_process(*, video: bool = True) -> None:
    """Gives OpenCV, BLAS and numba one thread each, and limits each of FFmpeg's buffers to 300 MB.

    Each source has a process, so more threads would only compete. BLAS and numba read their settings when they are
    first imported, so call this early. With `video=False`, PyAV and OpenCV are neither imported nor limited.
    """
    os.environ.update(dict.fromkeys(_THREAD_VARIABLES, "1"))
    if video:
        import av.error
        import cv2

        cv2.setNumThreads(1)
        ctypes.CDLL(av.error.__file__).av_max_alloc(ctypes.c_size_t(MAX_BUFFER_BYTES))  # PyAV does not wrap it.


@contextmanager
def telemetry_off() -> Iterator[None]:
    """Import onnxruntime inside this. It reads the variable once, during its import, so the old value is put back."""
    name = "ORT_DISABLE_TELEMETRY"
    before, os.environ[name] = os.environ.get(name), "1"
    try:
        yield
    finally:
        if before is None:
            del os.environ[name]
        else:
            os.environ[name] = before
