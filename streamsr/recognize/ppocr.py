"""The optional second reader: PP-OCR's recognizer, which has seen far more real text than ours."""

import unicodedata
from pathlib import Path

import numpy as np

from streamsr.geometry import Box
from streamsr.nets import Net
from streamsr.recognize.alphabet import ALPHABET
from streamsr.recognize.crop import level
from streamsr.recognize.reading import Reading
from streamsr.reconstruct.result import Reconstruction

ROWS, CAP_ROWS, END_CAPS = 48, 25, 0.5
MEAN_SHARE = 0.35
"""It was trained on photographs, and takes the ringing of a reconstruction for strokes."""
WIDTH_STEP = 32
"""Widths are rounded up to this, since each new shape of input costs memory."""


class PPOCR:
    def __init__(self, model: Path, characters: list[str] | None = None) -> None:
        """`characters` leaves out the blank and the final space. By default it comes from the model's metadata."""
        try:
            self._net = Net(model)
            classes = self._run(np.zeros((ROWS, WIDTH_STEP), np.float32)).shape[1]
        except Exception as error:  # onnxruntime's errors have no common base
            raise ValueError(f"{model} is not a PP-OCR recognizer in ONNX form") from error
        if characters is None:
            characters = self._net.metadata.get("character", "").splitlines()
        if classes != len(characters) + 2:
            raise ValueError(f"{model} reads {classes - 2} characters, but its list has {len(characters)}")
        plain = [unicodedata.normalize("NFKC", character) for character in (*characters, " ")]
        known = {0: 0} | {k: ALPHABET.index(c) + 1 for k, c in enumerate(plain, 1) if len(c) == 1 and c in ALPHABET}
        self._columns = np.array(list(known))
        self._to_alphabet = np.eye(len(ALPHABET) + 1, dtype=np.float32)[list(known.values())]

    def read(self, line: Reconstruction, box: Box) -> Reading:
        """The chances that it gives to characters outside our alphabet count against every text."""
        crop = level(line.sharp + MEAN_SHARE * (line.mean - line.sharp), box, ROWS, CAP_ROWS, END_CAPS)
        low, high = np.percentile(crop[ROWS // 5 : -ROWS // 5 : 2, ::2], (2, 98)).tolist()
        scaled = np.clip((crop - low) / (high - low + 1) * 1.6 - 0.8, -1, 1)
        chances = self._run(np.pad(scaled, ((0, 0), (0, -scaled.shape[1] % WIDTH_STEP))))
        return Reading(chances[:, self._columns] @ self._to_alphabet)

    def _run(self, image: np.ndarray) -> np.ndarray:
        return self._net.run(np.repeat(image[None], 3, axis=0))[0]
