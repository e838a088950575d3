"""One camera's loop: frames through the pipeline, and reports to the daemon."""

import gc
import threading
import time
from collections.abc import Callable, Sequence

from streamsr.config.camera import CameraConfig
from streamsr.core.evidence import Evidence, View
from streamsr.core.frame import Frame
from streamsr.core.stats import Shed, release_free_memory
from streamsr.errors import SourceError
from streamsr.events import CameraOffline, CameraOnline
from streamsr.pipeline import Pipeline
from streamsr.render.live_view import Viewfinder
from streamsr.render.witness import Witness
from streamsr.video.blind import Blindness, is_in_scene
from streamsr.video.link import Link, StuckError
from streamsr.video.source import locate
from streamsr.worker.protocol import END_OF_FILE, STOPPED, CameraEvent, Report

POLL_S = 0.1
REPORT_INTERVAL_S, RELEASE_INTERVAL_S = 0.5, 20.0
SHED_FROM_S = {Shed.SWEEP: 0.3, Shed.SOLVES: 0.8}
"""What is shed once frames have waited this long. After these, the feed drops frames."""


class Watch:
    def __init__(
        self,
        pipeline: Pipeline,
        witness: Witness,
        viewfinder: Viewfinder,
        send: Callable[[Report], None],
        stop: threading.Event,
    ) -> None:
        self._pipeline, self._witness, self._viewfinder = pipeline, witness, viewfinder
        self._send = send
        self._stop = stop
        self._reported_s = self._released_s = time.monotonic()
        self._frame: Frame | None = None
        """The latest, while the camera is online."""
        self._blindness = Blindness()
        self._shape: tuple[int, ...] = ()

    def run(self, camera: CameraConfig) -> None:
        """Returns when told to stop, when a file has played, or when only a new process can free the source."""
        self._report()
        try:
            source = locate(camera)
        except SourceError as error:
            self._go_offline(str(error))
            return
        link = Link(source, self._pipeline.stats)
        while not self._stop.is_set():
            try:
                frame = link.get(POLL_S)
            except (SourceError, EOFError) as error:
                ended = f"{source.label}: the stream ended" if source.live else END_OF_FILE
                self._go_offline(str(error) if isinstance(error, SourceError) else ended)
                if not source.live or isinstance(error, StuckError):
                    return
                continue
            if frame:
                self._process(frame, link.lag_s)
            if time.monotonic() - self._reported_s >= REPORT_INTERVAL_S:
                self._report()
            if time.monotonic() - self._released_s >= RELEASE_INTERVAL_S:
                gc.collect()  # Libraries leave cycles at each outage: few objects, but megabytes behind them.
                release_free_memory()
                self._released_s = time.monotonic()
        link.close()
        self._go_offline(STOPPED)

    def _go_offline(self, reason: str) -> None:
        ends = self._pipeline.finish() if self._frame else []
        evidence = self._witness.evidence(self._pipeline, self._frame, ends) if self._frame else None
        self._frame, self._blindness = None, Blindness()
        self._report([*ends, CameraOffline(reason)], evidence=evidence)

    def _process(self, frame: Frame, lag_s: float) -> None:
        if not self._frame:
            self._report([CameraOnline(width=frame.luma.shape[1], height=frame.luma.shape[0])])
        stats, started_s = self._pipeline.stats, time.monotonic()
        shed = max((shed for shed, from_s in SHED_FROM_S.items() if lag_s > from_s), default=Shed.NOTHING)
        events = self._pipeline.process(frame, shed)
        evidence, view = (
            self._witness.evidence(self._pipeline, frame, events),
            self._viewfinder.view(self._pipeline, frame),
        )
        self._frame = frame
        self._blindness.see(frame)
        stats.frames += 1
        stats.processing_seconds += time.monotonic() - started_s
        warnings = self._pipeline.area.faults if frame.luma.shape != self._shape else []
        self._shape = frame.luma.shape
        if events or warnings or evidence or view:
            self._report(events, warnings, evidence, view)

    def _report(
        self,
        events: Sequence[CameraEvent] = (),
        warnings: Sequence[str] = (),
        evidence: Evidence | None = None,
        view: View | None = None,
    ) -> None:
        read = (line.track.box.y for line in self._pipeline.lines if line.confirmed and not line.is_junk)
        blind = self._blindness.blind and not any(is_in_scene(y, self._shape[0]) for y in read)
        self._send(Report(list(events), self._pipeline.stats, list(warnings), blind, evidence, view))
        self._reported_s = time.monotonic()
