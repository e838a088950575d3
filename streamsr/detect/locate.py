"""Finds a line again in its own fused image, where it is far clearer than in any frame."""

import cv2
import numpy as np

from streamsr.core.geometry import Box, Image, Matrix, resizing, similarity
from streamsr.detect.net import Detection, DetectorNet

ROWS, PAD = 22, 5
"""The image, three capitals high, is shrunk to this height and given a border."""


def locator_input(image: Image) -> tuple[Image, Matrix]:
    """What the detector is shown, in training as in use, and the transform from that back to the image."""
    columns = round(image.shape[1] * ROWS / image.shape[0])
    small = cv2.resize(image, (columns, ROWS), interpolation=cv2.INTER_AREA)
    middle = small[ROWS // 3 : -ROWS // 3]
    small = np.clip(128 + (small - middle.mean()) * 30 / (middle.std() + 2), 0, 255)
    padded = np.asarray(cv2.copyMakeBorder(small, PAD, PAD, PAD, PAD, cv2.BORDER_REPLICATE))
    return padded, resizing(image.shape[1] / columns, image.shape[0] / ROWS) @ similarity(-PAD, -PAD)


def locate(detector: DetectorNet, image: Image, expected: Box) -> Detection | None:
    shown, to_image = locator_input(image)
    pieces = [found.mapped(to_image) for found in detector.find(shown)]
    pieces = [piece for piece in pieces if expected.cover(piece.box) > 0.3]
    if not pieces:
        return None
    main = max(pieces, key=lambda piece: piece.box.length * piece.score)
    box = main.box
    for piece in pieces:
        if abs(box.offset_of(piece.box)[1]) < 0.4 * box.height:
            box = box.joined(piece.box)
    return Detection(box, main.score, main.dark, main.sag if box.length < 1.2 * main.box.length else 0.0)
