"""Notices a camera that shows nothing: a lens cap, a dead lamp, or a recorder's blank screen."""

from collections.abc import Iterable

import cv2

from streamsr.core.frame import EDGE_SHARE, Frame

BLIND_S, LOOK_EVERY_S = 60.0, 1.0
MIN_CONTRAST = 16
"""In greys, between the darkest and the lightest patch."""
PATCH_PX = 8
"""Large enough to average away the noise of a sensor in the dark."""


class Blindness:
    def __init__(self) -> None:
        self.blind = False
        self._looked_s = -LOOK_EVERY_S
        self._blank_from_s: float | None = None

    def cause(self, text_heights: Iterable[float]) -> str | None:
        """Returns why the camera is blind. It is not if it reads text in the scene, at these shares of its height."""
        if self.blind and not any(EDGE_SHARE < y < 1 - EDGE_SHARE for y in text_heights):
            return "its picture has been black or blank for a minute"
        return None

    def see(self, frame: Frame) -> None:
        if frame.pts_s - self._looked_s < LOOK_EVERY_S:
            return
        self._looked_s = frame.pts_s
        if not is_blank(frame):
            self._blank_from_s = None
        elif self._blank_from_s is None:
            self._blank_from_s = frame.pts_s
        self.blind = self._blank_from_s is not None and frame.pts_s - self._blank_from_s >= BLIND_S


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
