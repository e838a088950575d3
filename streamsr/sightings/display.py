"""Watches the pixels of one value's box, and says when they are worth a read and what to read."""

import math
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from streamsr.core.frame import Frame
from streamsr.core.geometry import Image, Pixels, resizing, similarity, to_pixels
from streamsr.track.anchor import Anchor

READ_ROWS, MAX_COLUMNS, SMALL_ROWS = 64, 1024, 32
"""A box is read at the first height, and compared at the last."""
CHECK_S, STILL_S = 0.15, 0.22
"""A box that is idle is checked for change this often. One that has changed is read once it has been still so long."""
WINDOW_S, WINDOW_FRAMES = 1.0, 64
"""A box that will not keep still for a whole window is read all the same, twice in each."""
FLICKER_SHARE, FLICKER_HOLDS_S = 0.85, 3.0
"""It flickers if dimming its rows or its columns explains this share of what changes."""
CHANGE_SHARE, LEAST_CHANGE = 0.25, 6.0
"""A change is this share of the ink's contrast, and at least so many grey levels."""
REFRESH_S, RETRY_S = 60.0, 1.5
"""What has not changed is read again after this long, or sooner at first if that gave no number."""

Rectangle = tuple[float, float, float, float]


class _Sample(NamedTuple):
    at_s: float
    bgr: Pixels
    small: Image


def in_pixels(box: Sequence[float], shape: tuple[int, ...]) -> Rectangle | None:
    """Returns the part of a box that is in the picture, if there is enough of it to show a digit."""
    rows, columns = shape
    x, y, width, height = np.multiply(box, (columns, rows) * 2 if max(box) <= 1 else 1).tolist()
    width, height = min(width, columns - x), min(height, rows - y)
    return (x, y, width, height) if min(width, height) >= 3 else None


def picture_of(frame: Frame, box: Rectangle, rows: int = READ_ROWS) -> Pixels:
    x, y, width, height = box
    columns = min(max(round(READ_ROWS * width / height), 8), MAX_COLUMNS) * rows // READ_ROWS
    return frame.warped(similarity(x, y) @ resizing(width / columns, height / rows), (columns, rows))


def _flickers(smalls: np.ndarray) -> bool:
    """A multiplexed display dims whole digits, and a rolling shutter whole bands. Other digits fit neither."""
    changes = smalls - smalls.mean(axis=0)
    pattern = changes.std(axis=0)
    pattern *= pattern > 0.4 * pattern.max()
    total = np.square(changes * (pattern > 0)).sum()
    explained = (
        (np.square((changes * pattern).sum(axis=axis + 1)) / (np.square(pattern).sum(axis=axis) + 1e-6)).sum()
        for axis in (0, 1)
    )
    return bool(max(explained) > FLICKER_SHARE * total)


def _largest_step(a: Pixels, b: Pixels) -> float:
    return cv2.norm(a, b, cv2.NORM_INF) if a.shape == b.shape and a.size else math.inf


class Display:
    """A display is one box, in frames of one size."""

    def __init__(self, box: Rectangle, first: Frame) -> None:
        self._anchor, self._size = Anchor(first.luma, box, first.pts_s), box[2:]
        self.contrast: float | None = None
        """The contrast of the number that was last read, or None if none was."""
        self._samples: deque[_Sample] = deque(maxlen=WINDOW_FRAMES)
        """The frames since it began to change. There are none while it is idle."""
        self._read: Image | None = None
        self._checked_s = self._read_s = self._flickered_s = self._frame_s = -math.inf
        self._woke_s = self._still_from_s = first.pts_s
        self._retry_s = RETRY_S
        self._planes: list[Pixels] = []
        """The box's own pixels, when it was last compared."""

    def update(self, frame: Frame) -> Pixels | None:
        """Returns a picture of the box, if it is time to read one."""
        now_s, samples = frame.pts_s, self._samples
        interval_s, self._frame_s = min(now_s - self._frame_s, WINDOW_S) if self._frame_s > -math.inf else 0, now_s
        if not samples:
            if now_s - self._checked_s < CHECK_S:
                return None
            self._checked_s = self._woke_s = self._still_from_s = now_s
        is_stale = now_s - self._read_s > (REFRESH_S if self.contrast else min(REFRESH_S, self._retry_s))
        if self._is_as_it_was(frame) and not is_stale:
            if not samples:
                return None
            return self._picture(samples[-1]._replace(at_s=now_s), interval_s)
        small, reference = self._small(frame), samples[-1].small if samples else self._read
        if has_changed := is_stale or self._differ(small, reference):
            self._anchor.update(frame.luma, now_s)
            small = self._small(frame)
            has_changed = is_stale or self._differ(small, reference)
        if not (samples or has_changed):
            return None
        if any(self._differ(small, one.small) for one in samples if one.at_s >= self._still_from_s):
            self._still_from_s = now_s
        return self._picture(_Sample(now_s, picture_of(frame, self._box), small), interval_s)

    def _is_as_it_was(self, frame: Frame) -> bool:
        """Before a fixed camera, a codec all but repeats the pixels, and they need not be warped to be compared."""
        (x, y, width, height), planes = self._box, []
        for plane in (frame.luma, *(frame.chroma() if frame.chroma else ())):
            scale = len(plane) / len(frame.luma)
            left, top, right, bottom = (max(round(scale * side), 0) for side in (x, y, x + width, y + height))
            planes.append(plane[top:bottom, left:right])
        if len(planes) == len(self._planes) and max(map(_largest_step, planes, self._planes)) < self._least_change / 2:
            return True
        self._planes = [plane.copy() for plane in planes]
        return False

    def _picture(self, latest: _Sample, interval_s: float) -> Pixels | None:
        now_s = latest.at_s
        self._samples.append(latest)
        while self._samples[0].at_s < now_s - WINDOW_S:
            self._samples.popleft()
        samples, flickered = self._samples, now_s - self._flickered_s < FLICKER_HOLDS_S
        # A frame stands for the time until the next, so a slow camera's every frame is still.
        if now_s + interval_s - self._still_from_s >= (WINDOW_S if flickered else STILL_S):
            chosen = [one for one in samples if one.at_s >= self._still_from_s]
            samples.clear()
        elif now_s - self._woke_s < WINDOW_S or now_s - self._read_s < WINDOW_S / 2:
            return None
        elif _flickers(np.array([one.small for one in samples])):
            chosen, self._flickered_s = list(samples), now_s
        else:
            chosen = list(samples) if flickered else [samples[-1]]
        small = np.mean([one.small for one in chosen], axis=0)
        if samples and self.contrast and not self._differ(small, self._read) and now_s - self._read_s < REFRESH_S:
            return None
        self._retry_s = RETRY_S if self._differ(small, self._read) else 3 * min(self._retry_s, REFRESH_S)
        self._read, self._read_s = small, now_s
        return to_pixels(np.array([one.bgr for one in chosen], np.float32).mean(axis=0))

    @property
    def _box(self) -> Rectangle:
        return self._anchor.x, self._anchor.y, *self._size

    @property
    def _least_change(self) -> float:
        return max(CHANGE_SHARE * (self.contrast or 0), LEAST_CHANGE)

    def _small(self, frame: Frame) -> Image:
        greys = cv2.transform(picture_of(frame, self._box, SMALL_ROWS).astype(np.float32), np.full((1, 3), 1 / 3))
        return np.asarray(cv2.GaussianBlur(greys, (3, 3), 0), np.float32)

    def _differ(self, small: Image, other: Image | None) -> bool:
        if other is None:
            return True
        change = small - other
        return bool(np.abs(change - change.mean()).max() > self._least_change)
