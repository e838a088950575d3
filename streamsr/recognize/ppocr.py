"""The optional second reader: PP-OCR's recognizer, which has seen far more real text than ours."""

import unicodedata

import numpy as np

from streamsr.core.geometry import Box
from streamsr.inference.ppocr import PPOCR, ROWS
from streamsr.recognize.alphabet import ALPHABET
from streamsr.recognize.crop import level
from streamsr.recognize.reading import Reading
from streamsr.reconstruct.result import Reconstruction

CAP_ROWS, END_CAPS = 25, 0.5
MEAN_SHARE = 0.35
"""It was trained on photographs, and takes the ringing of a reconstruction for strokes."""


class SecondReader:
    """This reads a line with PP-OCR. The probability of characters outside our alphabet counts against every text."""

    def __init__(self, net: PPOCR) -> None:
        self._net = net
        plain = [unicodedata.normalize("NFKC", character) for character in net.characters]
        known = {0: 0} | {k: ALPHABET.index(c) + 1 for k, c in enumerate(plain, 1) if len(c) == 1 and c in ALPHABET}
        self._columns = np.array(list(known))
        self._to_alphabet = np.eye(len(ALPHABET) + 1, dtype=np.float32)[list(known.values())]

    def read(self, line: Reconstruction, box: Box) -> Reading:
        crop = level(line.sharp + MEAN_SHARE * (line.mean - line.sharp), box, ROWS, CAP_ROWS, END_CAPS)
        low, high = np.percentile(crop[ROWS // 5 : -ROWS // 5 : 2, ::2], (2, 98)).tolist()
        scaled = np.clip((crop - low) / (high - low + 1) * 1.6 - 0.8, -1, 1)
        return Reading(self._net.probabilities(scaled)[:, self._columns] @ self._to_alphabet)
