"""Runs a job in real time: keeps its camera connected, passes the frames to the analyzer, and reports."""

import gc
import threading
import time
from collections.abc import Callable, Sequence

from streamsr.config.camera import CameraConfig
from streamsr.core.frame import Frame
from streamsr.core.redact import printable
from streamsr.core.stats import Shed, release_free_memory
from streamsr.errors import SourceError
from streamsr.events import CameraOffline, CameraOnline
from streamsr.video.blind import Blindness
from streamsr.video.reconnect import Reconnector, StuckError
from streamsr.video.source import locate
from streamsr.worker.analyzer import Analysis, Analyzer
from streamsr.worker.protocol import END_OF_FILE, STOPPED, CameraEvent, Report

POLL_S = 0.1
REPORT_INTERVAL_S, RELEASE_INTERVAL_S, COLLECT_INTERVAL_S = 0.5, 1.0, 4.0
SHED_FROM_S = {Shed.SWEEP: 0.3, Shed.SOLVES: 0.8}
"""This work is shed once frames have waited so long. Beyond that, the feed drops frames."""

_NOTHING_NEW = Analysis([], [])


class CameraLoop:
    """This is the main loop of a camera's worker."""

    def __init__(self, analyzer: Analyzer, send: Callable[[Report], None], stop: threading.Event) -> None:
        self._analyzer, self._send, self._stop = analyzer, send, stop
        self._reported_s = self._released_s = self._collected_s = time.monotonic()
        self._online = False
        self._blindness = Blindness()

    def run(self, camera: CameraConfig) -> None:
        """Returns when told to stop, when a file has played, or when only a new process can free the source."""
        self._report()
        try:
            source = locate(camera)
        except SourceError as error:
            self._go_offline(str(error))
            return
        connection = Reconnector(source, self._analyzer.stats)
        while not self._stop.is_set():
            try:
                frame = connection.get(POLL_S)
            except (SourceError, EOFError) as error:
                ended = f"{source.label}: the stream ended" if source.live else END_OF_FILE
                self._go_offline(str(error) if isinstance(error, SourceError) else ended)
                if not source.live or isinstance(error, StuckError):
                    return
                continue
            if frame:
                self._process(frame, connection.lag_s)
            if time.monotonic() - self._reported_s >= REPORT_INTERVAL_S:
                self._report()
            self._free_memory()
        connection.close()
        self._go_offline(STOPPED)

    def _free_memory(self) -> None:
        now_s = time.monotonic()
        if now_s - self._collected_s >= COLLECT_INTERVAL_S:
            gc.collect()  # At each outage, libraries leave a few reference cycles that hold megabytes.
            self._collected_s = now_s
        if now_s - self._released_s >= RELEASE_INTERVAL_S:
            release_free_memory()  # A search leaves tens of MB free. Taking them back more often would cost CPU.
            self._released_s = now_s

    def _go_offline(self, reason: str) -> None:
        self._online, self._blindness = False, Blindness()
        self._report(self._analyzer.finish(), [CameraOffline(printable(reason))])

    def _process(self, frame: Frame, lag_s: float) -> None:
        if not self._online:
            self._online = True
            self._report(more=[CameraOnline(width=frame.luma.shape[1], height=frame.luma.shape[0])])
        stats, started_s = self._analyzer.stats, time.monotonic()
        shed = max((shed for shed, from_s in SHED_FROM_S.items() if lag_s > from_s), default=Shed.NOTHING)
        analysis = self._analyzer.process(frame, shed)
        self._blindness.see(frame)
        stats.frames += 1
        stats.processing_seconds += time.monotonic() - started_s
        if any(analysis):
            self._report(analysis)

    def _report(self, analysis: Analysis = _NOTHING_NEW, more: Sequence[CameraEvent] = ()) -> None:
        blind = self._blindness.cause(self._analyzer.text_heights())
        events = [*analysis.events, *more]
        self._send(Report(events, self._analyzer.stats, analysis.warnings, blind, analysis.evidence, analysis.view))
        self._reported_s = time.monotonic()
