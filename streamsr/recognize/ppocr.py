"""The optional second reader: PP-OCR's recognizer, which has seen far more real text than ours."""

import unicodedata
from functools import lru_cache

import numpy as np

from streamsr.core.frame import Frame
from streamsr.core.geometry import Box, inverse, similarity
from streamsr.inference.ppocr import PPOCR, ROWS
from streamsr.recognize.alphabet import ALPHABET
from streamsr.recognize.crop import Framing, level
from streamsr.recognize.lattice import Alphabet, Lattice
from streamsr.reconstruct.result import Reconstruction

CAP_ROWS, END_CAPS = 25, 0.5
MEAN_SHARE = 0.35
"""It was trained on photographs, and takes the ringing of a reconstruction for strokes."""
LEAST_PROBABILITY = 0.003
"""Of its 18,000 characters, a lattice keeps our own and those that are this likely somewhere."""

_DEGREES = str.maketrans("℃℉", "CF")
"""A step holds one character. The degree sign is a mark, and usually has a step of its own as well."""
_alphabet = lru_cache(maxsize=32)(Alphabet)


class SecondReader:
    """This reads a line with PP-OCR, in any of its scripts."""

    def __init__(self, net: PPOCR) -> None:
        self._net = net
        plain = (unicodedata.normalize("NFKC", character.translate(_DEGREES)) for character in net.characters)
        self._characters = [
            "",
            *(new if len(new) == 1 else old for new, old in zip(plain, net.characters, strict=True)),
        ]
        self._is_own = np.array([character in ALPHABET for character in self._characters])

    def read_fused(self, line: Reconstruction, framing: Framing) -> Lattice:
        image = line.sharp + MEAN_SHARE * (line.mean - line.sharp)
        crop = level(image, framing.box, ROWS, CAP_ROWS, END_CAPS, framing.distortion())
        return self._read(np.dstack([crop] * 3))

    def read_frame(self, frame: Frame, box: Box, slant: float) -> Lattice:
        """A frame has the colour, and of large text the detail, that a reconstruction lacks."""
        columns = round(CAP_ROWS * (box.length / box.height + 2 * END_CAPS))
        middle, upright = similarity((columns - 1) / 2, (ROWS - 1) / 2), Framing(box, True, slant).distortion()
        to_frame = box.crop_to_picture(CAP_ROWS, (columns, ROWS)) @ middle @ inverse(upright) @ inverse(middle)
        return self._read(frame.warped(to_frame, (columns, ROWS)).astype(np.float32))

    def _read(self, crop: np.ndarray) -> Lattice:
        low, high = np.percentile(crop[ROWS // 5 : -ROWS // 5 : 2, ::2], (2, 98)).tolist()
        probabilities = self._net.probabilities(np.clip((crop - low) / (high - low + 1) * 1.6 - 0.8, -1, 1))
        kept = np.flatnonzero(self._is_own | (probabilities.max(axis=0) > LEAST_PROBABILITY))
        characters = [self._characters[number] for number in kept.tolist()]
        alphabet = _alphabet(ALPHABET + "".join(sorted(c for c in set(characters) - set(ALPHABET) if len(c) == 1)))
        merged = np.zeros((len(probabilities), len(alphabet.characters) + 1), np.float32)
        np.add.at(merged.T, [alphabet.classes.get(character, 0) for character in characters], probabilities.T[kept])
        return Lattice(merged, alphabet)
