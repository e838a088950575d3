"""Tells whether a line shows a text that was seen before: all of it, a part of it, or what has replaced it."""

import cv2
import numpy as np
from rapidfuzz import fuzz
from rapidfuzz.distance import Postfix, Prefix

from streamsr.core.frame import Frame
from streamsr.core.geometry import Box, inverse, similarity
from streamsr.core.text import normalized_text
from streamsr.recognize.reading import Reading
from streamsr.sightings.line import GROWN_CAPS, Line
from streamsr.track.grid import CAP_CELLS
from streamsr.track.margins import BARE_SHARE, ink_and_ground

TRUSTED_FROM = 0.6
"""Two readings with this confidence that differ are two texts, and not two tries at one."""
SIMILAR, ROUGHLY_SIMILAR = 75, 40
"""The percentage that two tries at one text share. A poor reading in the very same place need share less."""
RIM_CAPS = 0.35
"""A line has its own ground for about this far around it."""


def are_equal(a: Reading, b: Reading) -> bool:
    return normalized_text(a.text) == normalized_text(b.text)


def are_similar(a: Reading, b: Reading, least: float = SIMILAR) -> bool:
    return fuzz.ratio(normalized_text(a.text), normalized_text(b.text)) >= least


def may_be_one_text(old: Reading, new: Reading, same_place: bool) -> bool:
    """The less two readings are trusted, the more they may differ."""
    if min(old.confidence, new.confidence) >= TRUSTED_FROM:
        return are_equal(old, new)
    return are_similar(old, new, ROUGHLY_SIMILAR if same_place and old.confidence < TRUSTED_FROM else SIMILAR)


def is_part(part: Reading, whole: Reading) -> bool:
    """Whether one text is the other with its ends or its middle hidden. A character at a cut may be misread."""
    a, b = normalized_text(part.text), normalized_text(whole.text)
    if not 0 < len(a) < len(b):
        return False
    if min(part.confidence, whole.confidence) < TRUSTED_FROM and len(a) > 3 and fuzz.partial_ratio(a, b) >= SIMILAR:
        return True
    misread = len(a) > 1
    outer = Prefix.similarity(a, b) + Postfix.similarity(a, b)
    return (
        a in b
        or outer >= len(a) - misread
        or (len(a) > 3 and (a[1:] in b or a[:-1] in b))
        or (len(a) > 5 and a[1:-1] in b)
    )


def lies_as_part(part: Reading, part_box: Box, whole: Reading, whole_box: Box) -> bool:
    """Whether the part is also where that part of the whole would be. Text that is set afresh seldom is."""
    a, b = normalized_text(part.text), normalized_text(whole.text)
    start_caps, end_caps = whole_box.overhang(part_box)
    if not is_part(part, whole) or max(start_caps, end_caps) > 2 * GROWN_CAPS:
        return False
    caps = whole_box.length / whole_box.height
    expected = (start / len(b) * caps for start in range(len(b)) if b.startswith(a, start))
    return a not in b or any(abs(place + start_caps) < 0.15 * caps + GROWN_CAPS for place in expected)


def has_bare_ground(old: Line, old_box: Box, new_box: Box, frame: Frame) -> bool:
    """Whether the old line's ground shows all around the new line. If not, something stands before it."""
    track = old.track
    mean, line = track.window.mean(), track.line
    to_frame = similarity(old_box.x - track.box.x, old_box.y - track.box.y) @ track.pose
    now = cv2.cvtColor(frame.plane(track.plane).warped(to_frame, mean.shape[::-1]), cv2.COLOR_BGR2GRAY).astype(
        np.float32
    )
    ink, ground = ink_and_ground(mean, line, old.reader.framing.dark)

    def inside(box: Box, margin: float) -> np.ndarray:
        corners = box.corners(margin).round().astype(np.int32)
        return np.asarray(cv2.fillConvexPoly(np.zeros(mean.shape, np.float32), corners, (1,)))

    # Where the old line had ink there must now be ground. Its rim may also be as it was.
    off_ground = np.abs(now - ground)
    off = np.where(inside(line, RIM_CAPS / 3), off_ground, np.minimum(off_ground, np.abs(now - mean)))
    around = inside(line, RIM_CAPS) * (
        1 - inside(new_box.mapped(inverse(to_frame)).lengthened(RIM_CAPS, RIM_CAPS), RIM_CAPS / 2)
    )
    by_column = (off * around).sum(axis=0) / (around.sum(axis=0) + 1)
    return float(cv2.blur(by_column[None], (CAP_CELLS // 2, 1)).max()) < BARE_SHARE * abs(ground - ink)
