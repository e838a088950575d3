"""Plays a source in real time. A thread receives its packets, and whoever takes the frames decodes them.

What waits is not yet decoded, so a burst of work costs some delay, but little memory and no frame.
"""

import threading
import time
from collections import deque
from contextlib import ExitStack
from dataclasses import replace
from typing import NamedTuple

from streamsr.core.frame import Frame
from streamsr.core.stats import Stats
from streamsr.video.decode import Video
from streamsr.video.demux import Packet
from streamsr.video.source import Source
from streamsr.video.timeline import Timeline

DROP_FROM_S, KEEP_EVERY_S = 2.0, 0.5
"""When a live source's packets have waited this long, only one frame in so much of its time is given."""
MAX_LAG_S, MAX_PACKETS, MAX_BYTES = 4.0, 1024, 32 << 20
"""Past these, the oldest are not even decoded, nor are those that follow, up to the next key frame."""
MAX_SKIPPED = 500
"""Some streams mark no key frame."""


class _Arrival(NamedTuple):
    packet: Packet
    at_s: float


class Feed:
    """A feed plays one opening of a source. If it is read too slowly, a live one drops frames, and a file waits."""

    def __init__(self, source: Source, timeline: Timeline, stats: Stats) -> None:
        self.lag_s = 0.0
        """How long the last frame of a live source waited."""
        self.started_s = time.monotonic()
        self._source, self._timeline, self._stats = source, timeline, stats
        self._video: Video | None = None
        self._queue: deque[_Arrival] = deque()
        self._bytes = self._lost = self._skipped = 0
        self._decoded: deque[Frame] = deque()
        self._given_s, self._skipped_s = -KEEP_EVERY_S, 0.0
        self._changed = threading.Condition()
        self._closed = False
        self._end: Exception | None = None
        self._thread = threading.Thread(target=self._run, name="receive", daemon=True)
        self._thread.start()

    @property
    def is_continuous(self) -> bool:
        """Whether the source pushes each picture as it is taken, so that a short silence is a stall."""
        return bool(self._video and self._video.paces_itself and not self._video.is_polled)

    @property
    def is_skipping(self) -> bool:
        """Whether it is passing over packets that have just come, to reach a key frame."""
        return self._skipped > 0 and time.monotonic() - self._skipped_s < 1

    @property
    def has_ended(self) -> bool:
        return not self._thread.is_alive()

    def get(self, timeout_s: float) -> Frame | None:
        """The next frame, or None if none came in time. After the last, raises `EOFError` or a `SourceError`."""
        deadline_s = time.monotonic() + timeout_s
        while not self._decoded:
            if not (arrival := self._take(deadline_s)):
                return None
            self._decode(arrival)
        return self._decoded.popleft()

    def close(self, timeout_s: float = 0.5) -> None:
        """Stops the thread. One that is inside FFmpeg cannot be interrupted, and ends when that call does."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        self._thread.join(timeout_s)

    def _take(self, deadline_s: float) -> _Arrival | None:
        with self._changed:
            left_s = deadline_s - time.monotonic()
            if left_s < 0 or not self._changed.wait_for(lambda: self._queue or self._end, left_s):
                return None
            if not self._queue:
                assert self._end
                if isinstance(self._end, EOFError) and self._video:
                    self._video.require_pictures()
                raise self._end
            self._shed()
            if self._lost:
                self._timeline.drop(self._lost)
                self._stats.dropped_frames, self._lost, self._skipped = self._stats.dropped_frames + self._lost, 0, 1
            if not self._source.live:
                self._changed.notify_all()
            return self._pop()

    def _decode(self, arrival: _Arrival) -> None:
        stats, (packet, at_s) = self._stats, arrival
        assert self._video
        if 0 < self._skipped < MAX_SKIPPED and packet.size and not packet.is_keyframe:
            self._timeline.drop(1)
            self._skipped_s = time.monotonic()
            self._skipped, stats.dropped_frames = self._skipped + 1, stats.dropped_frames + 1
            return
        waited_s, self._skipped = time.monotonic() - at_s, 0
        stats.stages["wait"].add(waited_s)
        # Raw pictures fill the queue long before they are late.
        self.lag_s = max(waited_s, DROP_FROM_S * min(self._bytes / MAX_BYTES, 1)) if self._source.live else 0.0
        stats.start()
        for frame in self._video.frames(packet, at_s):
            if self._source.live:
                frame = replace(frame, pts_s=self._timeline.clock.correct(frame.pts_s, at_s))
            if self.lag_s > DROP_FROM_S and frame.pts_s - self._given_s < KEEP_EVERY_S:
                stats.dropped_frames += 1
            else:
                self._decoded.append(frame)
                self._given_s = frame.pts_s
        stats.lap("decode")

    def _pop(self) -> _Arrival:
        self._bytes -= self._queue[0].packet.size
        return self._queue.popleft()

    def _is_overfull(self) -> bool:
        queue = self._queue
        late = len(queue) > 1 and queue[-1].at_s - queue[0].at_s > MAX_LAG_S
        return late or len(queue) > MAX_PACKETS or (len(queue) > 1 and self._bytes > MAX_BYTES)

    def _shed(self) -> None:
        while self._source.live and self._is_overfull():
            self._pop()
            self._lost += 1

    def _run(self) -> None:
        with ExitStack() as stack:
            try:
                self._video = stack.enter_context(Video(self._source, self._timeline, poll=True))
                self._receive(self._video)
            except Exception as error:  # `get` raises it in the reader's thread.
                self._finish(error)
            else:
                self._finish(EOFError())
            with self._changed:  # The packets that are left still need their decoder.
                self._changed.wait_for(lambda: self._closed)
                self._end = None  # Its traceback leads back here, and that cycle would keep the decoder's pictures.

    def _finish(self, end: Exception) -> None:
        with self._changed:
            self._end = end
            self._changed.notify_all()

    def _receive(self, video: Video) -> None:
        pace, zero_s, paced = Timeline(), None, not video.paces_itself
        video.begin(pace)
        for packet in video.packets():
            stamp = packet.pts if packet.dts is None else packet.dts
            due_s = pace.advance(None if stamp is None or not packet.time_base else float(stamp * packet.time_base))
            zero_s = zero_s or time.monotonic()
            with self._changed:
                if paced:
                    self._changed.wait_for(lambda: self._closed, zero_s + due_s - time.monotonic())
                self._changed.wait_for(lambda: self._closed or self._source.live or not self._is_overfull())
                if self._closed:
                    return
                self._queue.append(_Arrival(packet, time.monotonic()))
                self._bytes += packet.size
                self._shed()
                self._changed.notify_all()
