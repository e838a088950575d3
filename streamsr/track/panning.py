"""Measures how the whole picture moves, which carries along the texts that are out of sight."""

import cv2
import numpy as np

from streamsr.core.frame import Frame
from streamsr.core.geometry import Image
from streamsr.track.motion import Vector

SIZE = 128, 72
"""Frames are compared as thumbnails of this width and height."""
EVERY_S, LEAST_RESPONSE = 0.06, 0.1
"""They are compared at most this often. A weaker peak than this is a cut or a blur, and tells nothing."""
_TAPER = cv2.createHanningWindow(SIZE, cv2.CV_32F)


class Panning:
    """This estimates the picture's translation by phase correlation, between the frames that it is shown."""

    def __init__(self) -> None:
        self._last: tuple[Image, float] | None = None

    def step(self, frame: Frame) -> Vector:
        """How far the picture has moved since the last step, in pixels."""
        if self._last and frame.pts_s - self._last[1] < EVERY_S:
            return 0.0, 0.0
        rows, columns = frame.luma.shape
        stride = max(1, min(rows // SIZE[1], columns // SIZE[0]) // 2)
        small = cv2.resize(frame.luma[::stride, ::stride], SIZE, interpolation=cv2.INTER_AREA).astype(np.float32)
        thumbnail = np.asarray((small - small.mean()) * _TAPER, np.float32)
        last, self._last = self._last, (thumbnail, frame.pts_s)
        (dx, dy), response = cv2.phaseCorrelate(last[0], thumbnail) if last else ((0.0, 0.0), 0.0)
        return (dx * columns / SIZE[0], dy * rows / SIZE[1]) if response > LEAST_RESPONSE else (0.0, 0.0)

    def pause(self) -> None:
        """The next step starts afresh."""
        self._last = None
