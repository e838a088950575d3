"""Searches one frame around a line, at the line's own scale, to learn how far the line really reaches."""

import cv2
import numpy as np

from streamsr.core.frame import Frame
from streamsr.core.geometry import Box
from streamsr.detect.net import Detection, DetectorNet
from streamsr.detect.pieces import joined
from streamsr.detect.search import brightened

CAP_PX, ROWS = 7, 32
"""Our detector is shown the line with capitals of this height, in a crop of this height."""
REACH_CAPS = 12


def find_along(net: DetectorNet, frame: Frame, line: Box) -> list[Detection]:
    """Returns what our detector finds on the line, in the frame's pixels."""
    size = round(CAP_PX * (line.length / line.height + 2 * REACH_CAPS)), ROWS
    to_frame = line.crop_to_picture(CAP_PX, size)
    crop = np.asarray(cv2.cvtColor(frame.warped(to_frame, size), cv2.COLOR_BGR2GRAY), np.uint8)
    found = (one.mapped(to_frame) for one in joined(net.find(brightened(crop))))
    return [one for one in found if line.overlap(one.box) > 0.5]
