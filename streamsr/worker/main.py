"""A worker process, which reads one camera, or one file after another. `protocol` describes its pipes."""

import faulthandler
import gc
import os
import pickle
import queue
import sys
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import BinaryIO, NoReturn

from streamsr.core.process import limit_process
from streamsr.core.view import ViewRequest
from streamsr.worker.children import attach_to_parent, take_stdout
from streamsr.worker.job import Job
from streamsr.worker.protocol import Report, to_line


class _Commands:
    """A thread receives the parent's commands, so that they arrive while a job runs."""

    def __init__(self, pipe: BinaryIO) -> None:
        self.jobs: queue.Queue[Job | None] = queue.Queue()
        """The parent sends a job only when the last has ended. None follows the last of all."""
        self.stop, self.view_requests = threading.Event(), deque[ViewRequest](maxlen=1)
        threading.Thread(target=self._receive, args=(pipe, os.getppid()), name="commands", daemon=True).start()

    def _receive(self, pipe: BinaryIO, parent: int) -> None:
        with suppress(EOFError, pickle.UnpicklingError):
            while True:
                command = pickle.load(pipe)
                self.view_requests.append(command) if isinstance(command, ViewRequest) else self.jobs.put(command)
        self.stop.set()
        self.jobs.put(None)
        while os.getppid() == parent:  # Only Linux can be told to end a process with its parent.
            time.sleep(0.5)
        os._exit(1)


def serve(command_pipe: BinaryIO, report_pipe: BinaryIO) -> NoReturn:
    """Runs jobs until the parent closes its pipe, or until a job in real time ends."""
    attach_to_parent()
    limit_process()
    commands = _Commands(command_pipe)

    def send(report: Report) -> None:
        report_pipe.write(to_line(report))
        report_pipe.flush()

    status = 0
    try:
        while job := commands.jobs.get():
            if job.realtime:
                _read_camera(job, send, commands)
                break
            from streamsr.worker.files import read_file

            read_file(job, send, commands.stop)
    except (BrokenPipeError, ConnectionResetError):  # The parent has gone.
        pass
    except Exception:
        traceback.print_exc()
        status = 1
    os._exit(status)  # An ordinary exit can hang on a thread that is inside FFmpeg.


def _read_camera(job: Job, send: Callable[[Report], None], commands: _Commands) -> None:
    # These imports compile kernels, which must be over before the camera starts to send.
    from streamsr.worker.analyzer import Analyzer
    from streamsr.worker.loop import CameraLoop

    analyzer = Analyzer(job, commands.view_requests)
    gc.freeze()  # A collection that walked all of this would delay a frame by a tenth of a second.
    CameraLoop(analyzer, send, commands.stop).run(job.camera)


if __name__ == "__main__":
    faulthandler.enable()  # A crash in native code then leaves its place in the log.
    serve(sys.stdin.buffer, take_stdout())
