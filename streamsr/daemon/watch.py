"""One camera's loop: frames through the pipeline, and a new connection after each outage."""

import threading
import time
from collections.abc import Callable, Sequence

from streamsr.config import CameraConfig
from streamsr.daemon.backoff import Backoff
from streamsr.daemon.protocol import END_OF_FILE, STOPPED, CameraEvent, Report, Total
from streamsr.errors import SourceError
from streamsr.events import CameraOffline, CameraOnline
from streamsr.pipeline import Pipeline
from streamsr.video.feed import Feed
from streamsr.video.source import Source, locate
from streamsr.video.timeline import Timeline

POLL_S = 0.1
REPORT_INTERVAL_S = 1.0
STUCK_S = 60.0
"""Longer than any of FFmpeg's time-outs. A live source that is this quiet has a thread stuck inside it."""


class Watch:
    def __init__(self, pipeline: Pipeline, send: Callable[[Report], None], stop: threading.Event) -> None:
        self._pipeline = pipeline
        self._send = send
        self._stop = stop
        self._timeline = Timeline()
        self._frames = self._dropped = 0
        self._processing_s = 0.0
        self._reported_s = self._last_frame_s = time.monotonic()
        self._stuck = False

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
        feed = Feed(source, self._timeline)
        dropped_before = self._dropped
        first_frame_s: float | None = None
        reason = STOPPED
        try:
            while not self._stop.is_set():
                frame = feed.get(POLL_S)
                now_s = time.monotonic()
                self._dropped = dropped_before + feed.dropped
                if frame is not None:
                    if first_frame_s is None:
                        first_frame_s = now_s
                        self._report([CameraOnline(width=frame.luma.shape[1], height=frame.luma.shape[0])])
                    events = self._pipeline.process(frame)
                    self._last_frame_s = time.monotonic()
                    self._processing_s += self._last_frame_s - now_s
                    self._frames += 1
                    if events:
                        self._report(events)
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

    def _report(self, events: Sequence[CameraEvent] = ()) -> None:
        stats = self._pipeline.stats
        totals: dict[Total, float] = {
            "frames": self._frames,
            "dropped_frames": self._dropped,
            "processing_seconds": self._processing_s,
            "detections": stats.detections,
            "solves": stats.solves,
            "readings": stats.readings,
        }
        self._send(Report(list(events), totals, stats.tracks))
        self._reported_s = time.monotonic()
