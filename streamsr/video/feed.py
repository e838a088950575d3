"""Plays a source in real time, in a thread, into a bounded queue."""

import threading
import time
from collections import deque

from streamsr.video.decode import Video
from streamsr.video.frame import Frame
from streamsr.video.source import Source
from streamsr.video.timeline import Timeline

MAX_LAG_S = 2.0
MAX_FRAMES = 128
MAX_BYTES = 48 << 20


class Feed:
    """One opening of a source. When the queue is full, a live source loses its oldest frame and a file waits."""

    def __init__(self, source: Source, timeline: Timeline) -> None:
        self.dropped = 0
        self._source = source
        self._queue: deque[Frame] = deque()
        self._changed = threading.Condition()
        self._closed = False
        self._end: Exception | None = None
        self._thread = threading.Thread(target=self._run, args=(timeline,), name="decode", daemon=True)
        self._thread.start()

    def get(self, timeout_s: float) -> Frame | None:
        """The next frame, or None if none came in time. After the last, raises `EOFError` or a `SourceError`."""
        with self._changed:
            self._changed.wait_for(lambda: self._queue or self._end, timeout_s)
            if self._queue:
                self._changed.notify_all()
                return self._queue.popleft()
            if self._end:
                raise self._end
            return None

    def close(self, timeout_s: float = 0.5) -> None:
        """Stops the thread. One that is inside FFmpeg cannot be interrupted, and ends when that call does."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        self._thread.join(timeout_s)

    def _run(self, timeline: Timeline) -> None:
        end: Exception = EOFError()
        try:
            with Video(self._source, timeline) as video:
                self._play(video)
        except Exception as error:  # `get` raises it in the reader's thread.
            end = error
        with self._changed:
            self._end = end
            self._changed.notify_all()

    def _play(self, video: Video) -> None:
        paced = not video.paces_itself
        zero_s: float | None = None
        for frame in video:
            if zero_s is None:
                zero_s = time.monotonic() - frame.pts_s
            with self._changed:
                if paced:
                    self._changed.wait_for(lambda: self._closed, zero_s + frame.pts_s - time.monotonic())
                while not self._closed and self._full_before(frame):
                    if self._source.live:
                        self._queue.popleft()
                        self.dropped += 1
                    else:
                        self._changed.wait()
                if self._closed:
                    return
                self._queue.append(frame)
                self._changed.notify_all()

    def _full_before(self, frame: Frame) -> bool:
        if not self._queue:
            return False
        room = min(MAX_FRAMES, max(2, MAX_BYTES // frame.luma.size))
        return len(self._queue) >= room or frame.pts_s - self._queue[0].pts_s > MAX_LAG_S
