"""Measures how the whole picture moves, which carries along the texts that are out of sight."""

from collections import deque

import cv2
import numpy as np

from streamsr.core.frame import Frame
from streamsr.core.geometry import Image
from streamsr.track.motion import Motion, Vector

SIZE = 128, 72
"""Frames are compared as thumbnails of this width and height."""
EVERY_S, LEAST_RESPONSE = 0.06, 0.1
"""They are compared at most this often. A weaker peak than this is a cut or a blur, and tells nothing."""
MAX_STEPS = 128
"""These last longer than a text can be out of sight."""
_TAPER = cv2.createHanningWindow(SIZE, cv2.CV_32F)


class Panning:
    """This estimates the picture's translation by phase correlation, between the frames that it is shown."""

    def __init__(self) -> None:
        self._last: Image | None = None
        self._path: deque[tuple[float, float, float]] = deque(maxlen=MAX_STEPS)
        """The time of each step, and how far the picture had moved by then."""

    def step(self, frame: Frame) -> None:
        if self._path and frame.pts_s - self._path[-1][0] < EVERY_S:
            return
        rows, columns = frame.luma.shape
        stride = max(1, min(rows // SIZE[1], columns // SIZE[0]) // 2)
        small = cv2.resize(frame.luma[::stride, ::stride], SIZE, interpolation=cv2.INTER_AREA).astype(np.float32)
        last, self._last = self._last, np.asarray((small - small.mean()) * _TAPER, np.float32)
        (dx, dy), response = ((0.0, 0.0), 0.0) if last is None else cv2.phaseCorrelate(last, self._last)
        _, x, y = self._path[-1] if self._path else (0.0, 0.0, 0.0)
        if response > LEAST_RESPONSE:
            x, y = x + dx * columns / SIZE[0], y + dy * rows / SIZE[1]
        self._path.append((frame.pts_s, x, y))

    def since(self, seen_s: float, motion: Motion) -> Vector:
        """How far the picture has moved since then. A line's own `motion` stands in for the time before any step."""
        times, xs, ys = zip(*self._path or [(seen_s, 0.0, 0.0)], strict=True)
        dx, dy = motion.shift(max(times[0] - seen_s, 0))
        return dx + xs[-1] - float(np.interp(seen_s, times, xs)), dy + ys[-1] - float(np.interp(seen_s, times, ys))

    def pause(self) -> None:
        """The next step starts afresh."""
        self._last = None
        self._path.clear()
