"""Finds the window in which a row of text scrolls, from two frames."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streamsr.core.frame import Frame
from streamsr.core.geometry import Box, Image, inverse
from streamsr.track.cut import cut

CAP_PX = 8
"""The frames are compared with capitals of this height."""
ALONG_CAPS, AROUND_CAPS = 40, 4
"""The row is searched so far beyond each end of the line. Its surroundings reach so far above and below."""
CAPS_PER_S = 1.0, 24.0
"""Text scrolls no slower and no faster than this."""
LEAST_CAPS = 2.5
"""A shorter run of moving ink may match by chance."""
UNEXPLAINED = 0.5
"""A column scrolls if a shift leaves less than this share of its change."""
CHANGED = 0.2
"""A column has changed if it has this share of the largest change."""
CARRIED = 0.1
"""If the shift explains this share as much around the row as in it, the text is on a thing that moves."""


class Scroll(NamedTuple):
    """A scroll is the part of a row in which text moves towards its own start, while its surroundings do not."""

    window: Box
    caps_per_s: float


def band(frame: Frame, box: Box, cap_px: int, size: tuple[int, int]) -> Image:
    """The greys of a crop of (width, height), which has the box level and `cap_px` high in its middle."""
    to_frame = box.crop_to_picture(cap_px, size)
    if not (found := cut(frame, to_frame, size[::-1])):
        return np.zeros(size[::-1], np.float32)
    to_pixels, flags = inverse(found[1])[:2], cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(found[0], to_pixels, size, None, flags, cv2.BORDER_REPLICATE).astype(np.float32)


def _row_in_picture(line: Box, shape: tuple[int, ...]) -> Box:
    caps = np.arange(0, ALONG_CAPS, 0.25)
    ends = []
    for side in (-1, 1):
        reach = side * (line.length / 2 + caps * line.height)
        x, y = line.x + reach * np.cos(line.angle), line.y + reach * np.sin(line.angle)
        ends.append(caps[(x >= 0) & (x < shape[1]) & (y >= 0) & (y < shape[0])].max(initial=0))
    return line.lengthened(*map(float, ends))


def find_scroll(line: Box, earlier: Frame, frame: Frame) -> Scroll | None:
    """Tries each shift along the line's row, and takes the run of columns whose change one of them explains best."""
    row, elapsed_s = _row_in_picture(line, frame.luma.shape), frame.pts_s - earlier.pts_s
    columns, top = round(CAP_PX * row.length / row.height), AROUND_CAPS * CAP_PX
    least, most = (min(max(round(speed * elapsed_s * CAP_PX), 1), columns // 2) for speed in CAPS_PER_S)
    before, now = (
        cv2.GaussianBlur(band(one, row, CAP_PX, (columns, 2 * top + CAP_PX)), (5, 3), 0) for one in (earlier, frame)
    )
    before, text = np.pad(before, ((0, 0), (0, most)), "edge"), slice(top, top + CAP_PX)
    shifted = sliding_window_view(before[text], columns, axis=1)
    errors = np.abs(shifted - now[text, None]).sum(axis=0)
    sums = np.cumsum(UNEXPLAINED * errors[0] - errors[least:], axis=1)
    gains = sums - np.minimum.accumulate(sums, axis=1)
    best, last = divmod(int(gains.argmax()), columns)
    first, shift = int(sums[best, : last + 1].argmin()), least + best
    # What has just come in lies beyond the run, as far as anything has changed.
    change = errors[0, first : last + shift]
    end = first + int(np.flatnonzero(change >= CHANGED * change.max())[-1]) + 1
    caps = (first / CAP_PX, (columns - end) / CAP_PX)
    window = row.lengthened(-caps[0], -caps[1])
    if window.length < LEAST_CAPS * row.height or last - first < CAP_PX or window.overlap(line) < 0.5:
        return None
    seen = now[:, first:last]
    explained = (np.abs(seen - before[:, first:last]) - np.abs(seen - before[:, first + shift : last + shift])).sum(1)
    around = np.maximum(np.r_[explained[: top - CAP_PX // 2], explained[top + 3 * CAP_PX // 2 :]], 0).sum()
    # The change must be that of text which has moved, and not that of noise.
    is_clear = explained[text].sum() > 0.25 * np.abs(seen[text] - np.median(seen[text])).sum()
    return Scroll(window, shift / CAP_PX / elapsed_s) if is_clear and around < CARRIED * explained[text].sum() else None
