"""Stitches text that scrolls through a fixed window, such as a news ticker, into one long image."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from streamsr.core.frame import Frame
from streamsr.core.geometry import Box, Image, Matrix, Pixels, to_pixels
from streamsr.track.grid import MAX_LENGTH_CAPS
from streamsr.track.scroll import Scroll, band

CAP_PX, ROWS = 16, 48
"""The height of the capitals in the strip, and of the strip."""
TEXT = slice((ROWS - CAP_PX) // 2, (ROWS + CAP_PX) // 2)
SLIT_CAPS, MATCHED_CAPS = 0.5, 8
"""The slit lies this far inside the end where text comes in. Motion is measured over at most so much beside it."""
DRIFT_ROWS = 2
"""The row is sought this far above and below where it last was."""
MATCHES = 0.6
"""The window must correlate this well with the strip."""
GAP = round(0.9 * CAP_PX)
"""Items lie so many columns apart, which is twice a space."""
INK_FROM, BLANK_SHARE = 0.4, 0.15
"""In the strip, the ground is 0 and full ink is 1. A stretch with this share of the first contrast is blank."""
GROUND_PERCENTILE = 15
LOST_S, IDLE_S = 0.6, 2.0
"""A crawl is over when no frame has matched for `LOST_S`, or no text has moved for `IDLE_S`."""


class Item(NamedTuple):
    """An item is a run of text that has passed the slit whole."""

    picture: Pixels
    box: Box
    """Its place in `picture`, where its ink is light."""
    to_frame: Matrix
    first_seen_s: float


def _smooth(image: Image) -> Image:
    """This joins the dots of a matrix, and hides the grid of those that are dark."""
    return np.asarray(cv2.GaussianBlur(image[TEXT.start : -TEXT.start], (5, 3), 0), np.float32)


def _correlations(image: Image, known: Image) -> Image:
    return np.asarray(cv2.matchTemplate(_smooth(image), _smooth(known), cv2.TM_CCOEFF_NORMED), np.float32)


def _inked_columns(strip: Image) -> np.ndarray:
    """A bullet parts two items as a gap does. It is a solid spot at mid height, with a space on each side."""
    inked = np.flatnonzero(_smooth(strip).max(axis=0) > INK_FROM)
    for word in np.split(inked, np.flatnonzero(np.diff(inked) > GAP // 4) + 1) if inked.size else ():
        if len(word) < GAP:
            spot = strip[TEXT, word[0] : word[-1] + 1] > INK_FROM
            _, top, width, height = cv2.boundingRect(spot.astype(np.uint8))
            is_solid = spot.sum() > 0.55 * max(width, height) ** 2 and height < 0.6 * CAP_PX
            if is_solid and abs(top + height / 2 - CAP_PX / 2) < CAP_PX / 4:
                inked = np.setdiff1d(inked, word)
    return inked


class Crawl:
    """A crawl is a slit-scan: each frame adds to a strip the columns that have passed one place in the picture.

    The strip's last columns are the mean of the frames that have shown them, so a flash or a dead dot leaves no mark.
    """

    def __init__(self, scroll: Scroll, shown: Frame, first: Frame, rested: bool) -> None:
        """`shown` has text in the window. The strip starts from `first`, which may be earlier.

        If the text `rested` there, the window starts where the text does.
        """
        self._window, self._speed = scroll.window.lengthened(0, -SLIT_CAPS), scroll.caps_per_s * CAP_PX
        self._columns = round(CAP_PX * self._window.length / self._window.height)
        greys = self._before_slit(shown, self._columns)
        row = greys[TEXT.start - 2 : TEXT.stop + 2]
        self._sign = 1 if np.mean((row - row.mean()) ** 3) > 0 else -1  # Ink is the rarer grey.
        self._contrast = self._first_contrast = self._levels(greys)[1]
        self._strip = self._normalized(self._before_slit(first, self._columns + GAP))
        self._strip[:, :GAP] *= not rested
        self._weights = np.ones(self._strip.shape[1], np.float32)
        self._is_whole = rested
        """Whether the start of the next item is known to have been in sight."""
        self._steps = self._travel = self._travel_judged = self._taken = 0
        """The strip's columns before `_taken` are done with."""
        self._seen_s = self._matched_s = self._moved_s = self._began_s = first.pts_s

    @property
    def matches(self) -> bool:
        """Whether the last frame went on from the strip."""
        return self._matched_s == self._seen_s

    @property
    def is_moving(self) -> bool:
        """A text that is set afresh may seem to have taken one step."""
        return self._steps > 1

    @property
    def is_over(self) -> bool:
        return self._seen_s - self._matched_s > LOST_S or self._seen_s - self._moved_s > IDLE_S

    def update(self, frame: Frame) -> list[Item]:
        """Returns the items whose ends have just passed."""
        elapsed_s, self._seen_s = frame.pts_s - self._matched_s, frame.pts_s
        step = min(round(self._speed * elapsed_s), self._columns // 2)
        reach = min(2 * step + CAP_PX, self._columns // 2)  # A display may skip a step, or take two.
        known = self._strip[:, -min(MATCHED_CAPS * CAP_PX, self._columns - reach) :]
        greys, drift = self._before_slit(frame, known.shape[1] + reach, DRIFT_ROWS), 0
        if _smooth(known).max() > 2 * INK_FROM:
            scores = _correlations(self._sign * greys, known)[:, ::-1]
            if scores.max() < MATCHES:
                return []
            row, step = divmod(int(scores.argmax()), scores.shape[1])
            drift = row - DRIFT_ROWS
            if step:
                self._speed += 0.2 * (step / max(frame.pts_s - self._moved_s, 1e-3) - self._speed)
                self._moved_s, self._steps = frame.pts_s, self._steps + 1
        self._matched_s = frame.pts_s
        down = drift * self._window.height / CAP_PX
        self._window = self._window.shifted(-down * math.sin(self._window.angle), down * math.cos(self._window.angle))
        if not step:
            return []
        self._extend(self._normalized(greys[DRIFT_ROWS + drift :][:ROWS, -step - 2 * GAP :]), step)
        return self._take_items(frame)

    def _extend(self, near: Image, step: int) -> None:
        """Blends in the columns before the slit, of which `step` are new. A frame weighs as its contrast squared."""
        self._strip, self._weights = np.pad(self._strip, ((0, 0), (0, step))), np.pad(self._weights, (0, step))
        count, weight = min(near.shape[1], len(self._weights)), (self._contrast / self._first_contrast) ** 2
        self._weights[-count:] += weight
        self._strip[:, -count:] += (near[:, -count:] - self._strip[:, -count:]) * (weight / self._weights[-count:])
        self._travel += step

    def _take_items(self, frame: Frame) -> list[Item]:
        columns, items = self._strip.shape[1], []
        inked = _inked_columns(self._strip)
        inked = inked[inked >= self._taken]
        if not self._is_whole and self._travel > GAP >= self._travel_judged:
            self._is_whole = not inked.size or self._has_clear_start(int(inked[0]), frame)
        self._travel_judged = self._travel
        for run in np.split(inked, np.flatnonzero(np.diff(inked) > GAP) + 1) if inked.size else ():
            first, last = int(run[0]), int(run[-1])
            if last >= columns - GAP or self._travel <= GAP:
                self._is_whole &= last - first < MAX_LENGTH_CAPS * CAP_PX
                self._taken = first if self._is_whole or self._travel <= GAP else last
                break
            if self._is_whole and last - first > CAP_PX:
                items.append(self._item(first, last))
            self._is_whole, self._taken, self._began_s = True, last + 1, frame.pts_s
        else:
            self._taken, self._began_s = columns - 1, frame.pts_s
        spare = max(0, min(self._taken - GAP, columns - MATCHED_CAPS * CAP_PX))
        self._strip, self._weights, self._taken = self._strip[:, spare:], self._weights[spare:], self._taken - spare
        return items

    def _has_clear_start(self, first: int, frame: Frame) -> bool:
        """Whether the first ink had a gap before it, and is still in sight now that it has crossed that gap."""
        start = self._strip[:, first : first + CAP_PX]
        now = self._before_slit(frame, self._strip.shape[1] - first + 2)[:, : start.shape[1] + 4]
        return first > GAP // 2 and _correlations(self._sign * now, start).max() > MATCHES

    def _item(self, first: int, last: int) -> Item:
        """Its picture has bare ground for its neighbours, and for the window's frame, which does not scroll."""
        part = self._strip[:, max(first - GAP // 3, 0) : last + GAP // 3]
        ink = cv2.GaussianBlur(part - np.percentile(part, GROUND_PERCENTILE, axis=1, keepdims=True), (3, 3), 0)
        before = 2 * CAP_PX + min(first, GAP // 3)
        picture = np.pad(ink, ((0, 0), (2 * CAP_PX, 2 * CAP_PX)), "edge")
        box = Box(before + (last - first) / 2, (ROWS - 1) / 2, last - first, CAP_PX)
        to_frame = self._ending_at_slit(self._strip.shape[1] - first + before)
        size = round(CAP_PX * to_frame.length / to_frame.height), ROWS
        return Item(to_pixels(48 + 160 * picture), box, to_frame.crop_to_picture(CAP_PX, size), self._began_s)

    def _levels(self, greys: Image) -> tuple[float, float]:
        """The ground, and how far the ink is from it, both times the sign of the ink."""
        signed = self._sign * _smooth(greys)
        ground = float(np.percentile(signed, GROUND_PERCENTILE))
        return ground, max(float(signed.max()) - ground, 1.0)

    def _normalized(self, greys: Image) -> Image:
        """The light may differ along the row, and change. A blank stretch says nothing of the ink."""
        ground, contrast = self._levels(greys)
        self._contrast = contrast if contrast > BLANK_SHARE * self._first_contrast else self._contrast
        return (self._sign * greys - ground) / self._contrast

    def _before_slit(self, frame: Frame, columns: int, more_rows: int = 0) -> Image:
        return band(frame, self._ending_at_slit(columns), CAP_PX, (columns, ROWS + 2 * more_rows))

    def _ending_at_slit(self, columns: int) -> Box:
        return self._window.lengthened(columns / CAP_PX - self._window.length / self._window.height, 0)
