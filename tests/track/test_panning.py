"""The picture's own motion, which carries the texts that are out of sight."""

import cv2
import numpy as np
import pytest

from streamsr.core.frame import Frame
from streamsr.track.motion import Motion
from streamsr.track.panning import Panning


@pytest.mark.parametrize("seen_s, moved_px", [(0.0, -120), (0.2, -90), (0.7, -15)])
def test_the_pan_is_counted_from_when_a_line_was_last_seen(seen_s, moved_px):
    scene, panning = cv2.resize(np.random.default_rng(0).integers(0, 256, (80, 80), np.uint8), (640, 640)), Panning()
    for index in range(9):  # Each step is three whole pixels of the thumbnail.
        panning.step(Frame(scene[15 * index : 15 * index + 360], index, index / 10))
    assert panning.since(seen_s, Motion()) == pytest.approx((0, moved_px), abs=6)
