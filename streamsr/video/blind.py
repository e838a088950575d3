"""Notices a camera that no longer shows its scene, because its picture is blank or has frozen."""

import zlib
from collections.abc import Iterable

import cv2
import numpy as np

from streamsr.core.frame import EDGE_SHARE, Frame

BLIND_S, FROZEN_S, CHECK_EVERY_S = 60.0, 180.0, 1.0
MIN_CONTRAST = 16
"""A picture is blank if its darkest and lightest patches differ by fewer greys than this."""
MAX_DRIFT = 4
"""Compression alone moves a patch of a frozen picture by no more greys than this. A clock's digit moves it far more."""
PATCH_PX = 8
"""This is large enough to average away the noise of a sensor in the dark."""
MAX_CHECKSUMS = 1000


class Blindness:
    """This checks a camera's frames once a second for a picture that stays blank, or has frozen."""

    def __init__(self) -> None:
        self._checked_s = -CHECK_EVERY_S
        self._blank_from_s: float | None = None
        self._freeze = _Freeze()

    @property
    def blind(self) -> bool:
        return self.cause(()) is not None

    def cause(self, text_heights: Iterable[float]) -> str | None:
        """Returns why the camera is blind, if it is. `text_heights` are those of the lines read, from 0 to 1."""
        blank = self._blank_from_s is not None and self._checked_s - self._blank_from_s >= BLIND_S
        if blank and not any(EDGE_SHARE < y < 1 - EDGE_SHARE for y in text_heights):
            return "its picture has been black or blank for a minute"
        return "its picture has been frozen for three minutes" if self._freeze.frozen else None

    def see(self, frame: Frame) -> None:
        if frame.pts_s - self._checked_s < CHECK_EVERY_S:
            return
        self._checked_s = frame.pts_s
        self._freeze.see(frame)
        if not is_blank(frame):
            self._blank_from_s = None
        elif self._blank_from_s is None:
            self._blank_from_s = frame.pts_s


class _Freeze:
    """A picture has frozen when nothing in it has changed, and a frame is an exact copy of one from minutes ago.

    A live sensor's noise never repeats, however still the scene. Frames are compared with all earlier ones, because an
    encoder that is fed one picture makes several versions of it, from one key frame to the next.
    """

    def __init__(self) -> None:
        self.frozen = False
        self._patches: cv2.typing.MatLike = np.zeros((0, 0), np.uint8)
        self._first_seen_s: dict[int, float] = {}
        self._repeated_s = 0.0

    def see(self, frame: Frame) -> None:
        rows = np.ascontiguousarray(frame.luma[:: PATCH_PX // 2])  # Every fourth row shows any change, at less cost.
        size = max(1, rows.shape[1] // PATCH_PX), max(1, rows.shape[0] // 2)
        patches = cv2.resize(rows[: 2 * size[1], : PATCH_PX * size[0]], size, interpolation=cv2.INTER_AREA)
        if patches.shape != self._patches.shape or cv2.norm(patches, self._patches, cv2.NORM_INF) > MAX_DRIFT:
            self.frozen, self._patches, self._first_seen_s = False, patches, {}
        if frame.pts_s - self._first_seen_s.setdefault(zlib.crc32(rows.data), frame.pts_s) >= FROZEN_S:
            self.frozen, self._repeated_s = True, frame.pts_s
        elif frame.pts_s - self._repeated_s >= BLIND_S:
            self.frozen = False
        if len(self._first_seen_s) > MAX_CHECKSUMS:
            del self._first_seen_s[next(iter(self._first_seen_s))]


def is_blank(frame: Frame) -> bool:
    edge = int(EDGE_SHARE * frame.luma.shape[0])
    middle = frame.luma[edge : frame.luma.shape[0] - edge]
    rows, columns = (max(1, side // PATCH_PX) for side in middle.shape)
    if rows > 2 and columns > 2:  # Most pictures show their contrast in one row of patches, at little cost.
        stripe = middle[rows // 2 * PATCH_PX :][:PATCH_PX, : columns * PATCH_PX]
        if _contrast(stripe, columns, 1) >= MIN_CONTRAST:
            return False
    return _contrast(middle[: rows * PATCH_PX, : columns * PATCH_PX], columns, rows) < MIN_CONTRAST


def _contrast(picture: cv2.typing.MatLike, columns: int, rows: int) -> float:
    darkest, lightest, _, _ = cv2.minMaxLoc(cv2.resize(picture, (columns, rows), interpolation=cv2.INTER_AREA))
    return lightest - darkest
