"""Stitches text that scrolls through a fixed window, such as a news ticker, into one long image."""

import math

import cv2
import numpy as np

from streamsr.core.frame import Frame
from streamsr.core.geometry import Box, Matrix, Pixels, similarity
from streamsr.track.grid import MAX_LENGTH_CAPS

CAP_PX, ROWS = 16, 48
"""The height of the capitals in the strip, and of the strip."""
SLIT_CAPS, WINDOW_CAPS = 2.0, 6
"""The slit lies this far inside the end where text comes in. Its motion is measured over so much beside the slit."""
SEARCH_CAPS = 1.0
MATCHES, MAX_MISMATCHES = 0.6, 3
"""The window must correlate this well with the strip. After so many frames in a row that do not, the crawl is over."""
GAP_CAPS, INK_SHARE = 1.0, 0.5
"""Items lie this far apart, which is twice a space. Ink has this share of the line's contrast."""
BLANK_SHARE, MAX_BLANK_CAPS = 0.25, 8
"""A window with this share of the first one's contrast is blank. So long a blank also ends the crawl."""


class Crawl:
    """A crawl is a slit-scan: each frame adds to a strip the columns that have passed one place in the picture."""

    def __init__(self, line: Box, speed_px_s: float, frame: Frame) -> None:
        """Starts with a line that moves towards its own start."""
        self._slit = line.lengthened(1 - line.length / line.height, 0).lengthened(SLIT_CAPS, -SLIT_CAPS)
        self._speed, self._seen_s = speed_px_s * CAP_PX / line.height, frame.pts_s
        self.strip = self._before_slit(frame, round(CAP_PX * (line.length / line.height - SLIT_CAPS + 1)))
        self.trimmed = 0
        """How many columns have been dropped from the strip's start, to bound its length."""
        self.over = False
        self._contrast = float(self.strip[ROWS // 3 : -ROWS // 3].std())
        self._mismatches = self._blank = 0

    @property
    def to_frame(self) -> Matrix:
        """The transform from the strip to the last frame. The strip ends at the slit."""
        return self._to_frame(self.strip.shape[1])

    def update(self, frame: Frame) -> None:
        elapsed_s, self._seen_s = frame.pts_s - self._seen_s, frame.pts_s
        expected = min(round(self._speed * elapsed_s), MAX_LENGTH_CAPS * CAP_PX)
        known = self.strip[ROWS // 4 : -ROWS // 4, -WINDOW_CAPS * CAP_PX :]
        reach = expected + round(SEARCH_CAPS * CAP_PX)
        window = self._before_slit(frame, known.shape[1] + reach)
        scores = cv2.matchTemplate(window[ROWS // 4 : -ROWS // 4], known, cv2.TM_CCOEFF_NORMED)[0, ::-1]
        step, blank = int(scores.argmax()), known.std() < BLANK_SHARE * self._contrast
        if blank or scores[step] < MATCHES:
            step = expected
            self._mismatches += not blank
        else:
            self._mismatches = 0
            self._speed += 0.2 * (step / elapsed_s - self._speed) if elapsed_s else 0
        self._blank = (self._blank + max(step, 1)) * bool(blank)
        whole = np.hstack([self.strip, window[:, window.shape[1] - step :]])
        self.strip = whole[:, -MAX_LENGTH_CAPS * CAP_PX :]
        self.trimmed += whole.shape[1] - self.strip.shape[1]
        stopped = self._speed < CAP_PX / 2
        self.over = stopped or self._mismatches >= MAX_MISMATCHES or self._blank > MAX_BLANK_CAPS * CAP_PX

    def items(self) -> list[tuple[float, float]]:
        """Where each run of text starts and ends, in columns since the start. One still passing ends at infinity."""
        band = self.strip[(ROWS - CAP_PX) // 2 : (ROWS + CAP_PX) // 2].astype(np.float32)
        inked = np.flatnonzero(np.abs(band - np.median(band)).max(axis=0) > 2 * INK_SHARE * self._contrast)
        gap, columns = GAP_CAPS * CAP_PX, self.strip.shape[1]
        runs = np.split(inked, np.flatnonzero(np.diff(inked) > gap) + 1) if inked.size else []
        ends = (run[-1] + self.trimmed if run[-1] < columns - gap else math.inf for run in runs)
        return [(float(run[0] + self.trimmed), float(end)) for run, end in zip(runs, ends, strict=True)]

    def _to_frame(self, columns: int) -> Matrix:
        slit = self._slit
        return similarity(slit.x, slit.y, slit.height / CAP_PX, slit.angle) @ similarity(-columns, (1 - ROWS) / 2)

    def _before_slit(self, frame: Frame, columns: int) -> Pixels:
        return np.asarray(
            cv2.cvtColor(frame.warped(self._to_frame(columns), (columns, ROWS)), cv2.COLOR_BGR2GRAY), np.uint8
        )
