"""Danish's detector: MSER on each key frame and on its double, filtered by a classifier, and grouped into lines."""

import math
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from streamsr.baselines.grouping import into_lines
from streamsr.baselines.keyframes import KeyFrames, doubled, shifts_from_first
from streamsr.baselines.regions import find_regions, patch
from streamsr.core.frame import Frame
from streamsr.core.geometry import Box, Matrix, Pixels, similarity
from streamsr.core.stats import Shed
from streamsr.core.zones import Area
from streamsr.detect.cores import MIN_SCORE
from streamsr.detect.net import Detection
from streamsr.inference.net import MODELS, own_net

PIXELS_PER_S, SOONEST_S, SOONEST_FRAMES = 2e6, 0.3, 6
"""About half of all frames are key frames. One is passed over if it comes sooner than these allow after the last."""
LATEST_S = 2.0
"""Text may come with no change in the histogram, so after this long any frame will do."""
BATCH = 64


class Classifier:
    """This is the net that tells which regions are text."""

    def __init__(self) -> None:
        self._net = own_net(MODELS / "classifier.onnx")

    def probabilities(self, patches: Sequence[np.ndarray]) -> Matrix:
        """Returns the probability that each patch is text."""
        batches = (np.array(patches[first : first + BATCH])[:, None] for first in range(0, len(patches), BATCH))
        return np.concatenate([np.zeros(0), *(self._net.run_batch(batch)[0][:, 1] for batch in batches)])


def find_lines(images: Sequence[Pixels], classifier: Classifier) -> list[Detection]:
    """Returns the lines in a key frame and, if it is given, its double."""
    regions = find_regions(images)
    probabilities = classifier.probabilities([patch(images, region) for region in regions])
    lines = into_lines(list(compress(regions, probabilities > 0.5)), probabilities[probabilities > 0.5])
    return [line for line in lines if line.score >= MIN_SCORE]


class MserDetector:
    """This finds lines by MSER in the key frames of a source whose frames have one size."""

    def __init__(self, classifier: Classifier, area: Area) -> None:
        self._classifier, self._pixels = classifier, area.pixels
        self._keys = KeyFrames()
        self._recent: deque[Frame] = deque(maxlen=3)
        self._was_key = False
        self._searched_s, self._frames_since = -math.inf, SOONEST_FRAMES

    def note_text(self, box: Box) -> None:
        """Key frames are searched whole, wherever text has been."""

    def detect(self, frame: Frame, again: Iterable[Box] = (), shed: Shed = Shed.NOTHING) -> list[Detection]:
        """It searches key frames whole, so it has no use for `again`, and nothing to shed."""
        rows, columns = self._pixels
        luma, to_frame = frame.luma[rows, columns], similarity(columns.start, rows.start)
        return [line.mapped(to_frame) for line in self._detect(replace(frame, luma=luma))] if luma.size else []

    def _detect(self, frame: Frame) -> list[Detection]:
        """A key frame is searched when the next has come, and its lines are moved on to that one."""
        if self._recent and frame.index == self._recent[-1].index:
            return []  # the second field of a picture that has been seen
        self._recent.append(frame)
        was_key, self._was_key = self._was_key, self._keys.is_key(frame.luma)
        if len(self._recent) == 1:  # it may be the only picture
            return find_lines([frame.luma], self._classifier)
        self._frames_since += 1
        waited_s = frame.pts_s - self._searched_s
        allowed = self._frames_since >= SOONEST_FRAMES and waited_s >= max(SOONEST_S, frame.luma.size / PIXELS_PER_S)
        if len(self._recent) < 3 or not (allowed and (was_key or waited_s >= LATEST_S)):
            return []
        self._searched_s, self._frames_since = frame.pts_s, 0
        before, key, after = (seen.luma for seen in self._recent)
        pictures = [key, before, after]
        shifts = shifts_from_first(pictures)
        lines = find_lines([key, doubled(pictures, shifts)], self._classifier)
        return [line.mapped(similarity(*shifts[2].tolist())) for line in lines]
