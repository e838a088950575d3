"""The optional second reader: PP-OCR's recognizer, which has seen far more real text than ours."""

import numpy as np

from streamsr.geometry import Box
from streamsr.recognize.crop import level
from streamsr.recognize.ppocr_net import ROWS, PPOCRNet
from streamsr.recognize.reading import Reading
from streamsr.reconstruct.result import Reconstruction

CAP_ROWS, END_CAPS = 25, 0.5
MEAN_SHARE = 0.35
"""It was trained on photographs, and takes the ringing of a reconstruction for strokes."""


class PPOCR(PPOCRNet):
    def read(self, line: Reconstruction, box: Box) -> Reading:
        crop = level(line.sharp + MEAN_SHARE * (line.mean - line.sharp), box, ROWS, CAP_ROWS, END_CAPS)
        low, high = np.percentile(crop[ROWS // 5 : -ROWS // 5 : 2, ::2], (2, 98)).tolist()
        scaled = np.clip((crop - low) / (high - low + 1) * 1.6 - 0.8, -1, 1)
        return Reading(self.chances(scaled))
