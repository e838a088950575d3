"""A camera's process. `protocol` says how the daemon speaks to it."""

import faulthandler
import gc
import os
import sys
import threading
from pathlib import Path

from streamsr.config.camera import CameraConfig
from streamsr.inference.ppocr import load_ppocr
from streamsr.worker.children import settle_in
from streamsr.worker.protocol import Report, read_job, to_line


def main() -> None:
    reports = settle_in()
    faulthandler.enable()  # A crash in native code leaves its place in the log.
    job = read_job(sys.stdin.buffer.readline())
    stop, view_asked = threading.Event(), threading.Event()

    def await_stop() -> None:
        while os.read(0, 4096):
            view_asked.set()
        stop.set()

    def send(report: Report) -> None:
        reports.write(to_line(report))
        reports.flush()

    threading.Thread(target=await_stop, name="await-stop", daemon=True).start()

    # These compile kernels on first use, which must be over before a camera starts to send.
    from streamsr.core.zones import Zones
    from streamsr.pipeline import Pipeline
    from streamsr.render.live_view import Viewfinder
    from streamsr.render.witness import Witness
    from streamsr.worker.loop import Watch

    second_reader = load_ppocr(Path(job.second_reader)) if job.second_reader else None
    zones, witness = Zones(list(job.zones.values()), job.masks), Witness(list(job.zones))
    pipeline = Pipeline(
        job.min_confidence, second_reader, job.camera_clock, job.patterns, job.methods, witness.on_reading, zones
    )
    ca_file = Path(job.ca_file) if job.ca_file else None
    camera = CameraConfig.model_construct(url=job.url, ca_file=ca_file, hwaccel=job.hwaccel)
    gc.freeze()  # A collection that walked all of this would delay a frame by a tenth of a second.
    Watch(pipeline, witness, Viewfinder(view_asked), send, stop).run(camera)
    os._exit(0)  # An ordinary exit can hang on a thread that is inside FFmpeg.


if __name__ == "__main__":
    main()
