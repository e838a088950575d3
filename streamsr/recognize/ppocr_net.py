"""Loads and runs PP-OCR's recognizer. It needs no compiled kernel, so a model can be checked quickly."""

import unicodedata
from pathlib import Path

import numpy as np

from streamsr.geometry import Image
from streamsr.nets import Net
from streamsr.recognize.alphabet import ALPHABET

ROWS, WIDTH_STEP = 48, 32
"""Widths are rounded up to the step, since each new shape of input costs memory."""


class PPOCRNet:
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

    def chances(self, image: np.ndarray) -> Image:
        """In our alphabet. Those that it gives to other characters count against every text."""
        chances = self._run(np.pad(image, ((0, 0), (0, -image.shape[1] % WIDTH_STEP))))
        return np.asarray(chances[:, self._columns] @ self._to_alphabet)

    def _run(self, image: np.ndarray) -> np.ndarray:
        return self._net.run(np.repeat(image[None], 3, axis=0))[0]
