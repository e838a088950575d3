"""One camera's loop: frames through the pipeline, and a new connection after each outage."""

import threading
import time
from collections.abc import Callable, Sequence

from streamsr.config import CameraConfig
from streamsr.daemon.backoff import Backoff
from streamsr.daemon.protocol import END_OF_FILE, STOPPED, CameraEvent, Report
from streamsr.errors import SourceError
from streamsr.events import CameraOffline, CameraOnline
from streamsr.load import Shed
from streamsr.pipeline import Pipeline
from streamsr.video.feed import Feed
from streamsr.video.frame import Frame
from streamsr.video.source import Source, locate
from streamsr.video.timeline import Timeline

POLL_S = 0.1
REPORT_INTERVAL_S = 1.0
SHED_FROM_S = {Shed.SWEEP: 0.3, Shed.SOLVES: 0.8}
"""What is shed once frames have waited this long. After these, the feed drops frames."""
STUCK_S = 60.0
"""Longer than any of FFmpeg's time-outs. A live source that is this quiet has a thread stuck inside it."""


class Watch:
    def __init__(self, pipeline: Pipeline, send: Callable[[Report], None], stop: threading.Event) -> None:
        self._pipeline = pipeline
        self._send = send
        self._stop = stop
        self._timeline = Timeline()
        self._reported_s = self._last_frame_s = time.monotonic()
        self._stuck = False
        self._shape: tuple[int, ...] = ()

    def run(self, camera: CameraConfig) -> None:
        """Returns when told to stop, when a file has played, or when only a new process can free the source."""
        self._report()
        try:
            source = locate(camera)
        except SourceError as error:
            self._report([CameraOffline(str(error))])
            return
        backoff = Backoff(first_s=0.25, longest_s=3.0)
        while True:
            online_s = self._connection(source)
            if not source.live or self._stuck or self._stop.wait(backoff.after(online_s)):
                return
            now_s = time.monotonic()
            self._timeline.skip(now_s - self._last_frame_s)
            self._last_frame_s = now_s

    def _connection(self, source: Source) -> float:
        """Reads until the source fails or ends, and returns how long it gave pictures."""
        feed = Feed(source, self._timeline, self._pipeline.stats)
        first_frame_s: float | None = None
        reason = STOPPED
        try:
            while not self._stop.is_set():
                frame = feed.get(POLL_S)
                now_s = time.monotonic()
                if frame is not None:
                    if first_frame_s is None:
                        first_frame_s = now_s
                        self._report([CameraOnline(width=frame.luma.shape[1], height=frame.luma.shape[0])])
                    self._process(frame, feed.lag_s)
                elif source.live and now_s - self._last_frame_s > STUCK_S:
                    self._stuck = True
                    raise SourceError(f"{source.label}: no picture for {STUCK_S:.0f} s")
                if now_s - self._reported_s >= REPORT_INTERVAL_S:
                    self._report()
        except SourceError as error:
            reason = str(error)
        except EOFError:
            reason = f"{source.label}: the stream ended" if source.live else END_OF_FILE
        feed.close()
        self._report([*self._pipeline.finish(), CameraOffline(reason)])
        return 0.0 if first_frame_s is None else self._last_frame_s - first_frame_s

    def _process(self, frame: Frame, lag_s: float) -> None:
        stats, started_s = self._pipeline.stats, time.monotonic()
        shed = max((shed for shed, from_s in SHED_FROM_S.items() if lag_s > from_s), default=Shed.NOTHING)
        events = self._pipeline.process(frame, shed)
        self._last_frame_s = time.monotonic()
        stats.frames, stats.processing_seconds = (
            stats.frames + 1,
            stats.processing_seconds + self._last_frame_s - started_s,
        )
        warnings = self._pipeline.area.faults if frame.luma.shape != self._shape else []
        self._shape = frame.luma.shape
        if events or warnings:
            self._report(events, warnings)

    def _report(self, events: Sequence[CameraEvent] = (), warnings: Sequence[str] = ()) -> None:
        self._send(Report(list(events), self._pipeline.stats, list(warnings)))
        self._reported_s = time.monotonic()
