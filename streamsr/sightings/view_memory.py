"""Carries the search of one view from a recording into the next, so that a folder costs what one long file would.

It carries where to search, and what was not text. Each recording's lines are detected and read from its own frames.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from streamsr.core.frame import Frame
from streamsr.core.geometry import Box, Pixels
from streamsr.core.stats import Shed
from streamsr.core.zones import CELL
from streamsr.detect.change import CHANGE_GREYS, SIDE
from streamsr.detect.net import Detection
from streamsr.detect.scheduler import SearchScheduler
from streamsr.detect.second import SecondDetector
from streamsr.sightings.lines import Lines
from streamsr.sightings.rejected import RejectedRegions

MAX_CHANGED_SHARE = 0.5
"""If more of the cells differ between two recordings, they show different views."""
GAP_S = 2.0
"""The scheduler is told that this long has passed between two recordings, which refills its budget for what is new."""
RECALL_S = 0.5
"""For this long, what had text or has changed is searched again and again, since faint lines come and go."""


def _changes_in_view(before: Pixels, now: Pixels) -> list[Box] | None:
    """Returns a box around each region that differs, or None if the pictures show different views."""
    if before.shape != now.shape:
        return None
    rows, columns = (-(-side // CELL) for side in now.shape)
    padding = 0, CELL * rows - now.shape[0], 0, CELL * columns - now.shape[1], cv2.BORDER_REPLICATE
    old, new = (
        cv2.resize(cv2.copyMakeBorder(luma, *padding), (SIDE * columns, SIDE * rows), interpolation=cv2.INTER_AREA)
        for luma in (before, now)
    )
    changed = np.asarray(cv2.absdiff(old, new)).reshape(rows, SIDE, columns, SIDE).max(axis=(1, 3)) > CHANGE_GREYS
    if changed.mean() > MAX_CHANGED_SHARE:
        return None
    regions = CELL * np.asarray(cv2.connectedComponentsWithStats(changed.view(np.uint8))[2])[1:, :4]
    return [
        Box(left + width / 2, top + height / 2, width, height, 0.0) for left, top, width, height in regions.tolist()
    ]


class _Ending(NamedTuple):
    """This is how a recording ended."""

    frame: Frame
    places: list[tuple[Box, bool]]
    """Each line that may be text has its box, and whether the second detector had found it."""
    rejected: RejectedRegions


class ViewMemory:
    """This is the detector for one recording after another. It keeps its scheduler while they show the same view."""

    def __init__(self) -> None:
        self._scheduler: SearchScheduler | None = None
        self._ending: _Ending | None = None
        self._recalled: list[Box] = []
        self._found: list[Detection] = []
        self._offset_s = self._recall_until_s = 0.0
        """The scheduler's clock is ahead of the recording's by the offset."""

    def begin(self, first: Frame, lines: Lines, fresh: SearchScheduler, second: SecondDetector | None) -> None:
        """Starts on a recording. `fresh` takes over if it shows another view."""
        ending, self._ending = self._ending, None
        self._recalled, self._found = [], []
        if not ending or (changed := _changes_in_view(ending.frame.luma, first.luma)) is None:
            self._scheduler, self._offset_s = fresh, 0.0
            return
        self._offset_s += ending.frame.pts_s - first.pts_s + GAP_S
        self._recalled, self._recall_until_s = [box for box, _ in ending.places] + changed, first.pts_s + RECALL_S
        for box, seconded in ending.places:
            self._found += second.along(first, box) if second and seconded else []
        lines.rejected.inherit(ending.rejected, first.pts_s - ending.frame.pts_s)

    def detect(self, frame: Frame, again: Iterable[Box], shed: Shed) -> list[Detection]:
        assert self._scheduler
        found, self._found = self._found, []
        if frame.pts_s < self._recall_until_s:
            again = [*again, *self._recalled]
        return found + self._scheduler.detect(replace(frame, pts_s=frame.pts_s + self._offset_s), again, shed)

    def note_text(self, box: Box) -> None:
        assert self._scheduler
        self._scheduler.note_text(box)

    def end(self, last: Frame, lines: Lines) -> None:
        places = [(line.track.box, bool(line.reader.seconded)) for line in lines if line.visible and not line.is_junk]
        self._ending = _Ending(last, places, lines.rejected)
