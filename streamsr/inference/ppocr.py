"""Loads and runs PP-OCR's recognizer. It needs no compiled kernel, so a model can be checked quickly."""

from pathlib import Path

import numpy as np

from streamsr.core.geometry import Image
from streamsr.errors import InputError
from streamsr.inference.download import MODEL_FILE, SETTINGS_FILE, read_characters
from streamsr.inference.net import Net

ROWS, WIDTH_STEP = 48, 32
"""Widths are rounded up to the step, since each new shape of input costs memory."""


class PPOCR:
    """This is PP-OCR's recognizer, which streamsr uses as its second reader."""

    def __init__(self, model: Path, characters: list[str] | None = None) -> None:
        """`characters` leaves out the blank and the final space. By default it comes from the model's metadata."""
        try:
            self._net = Net(model)
            classes = self.probabilities(np.zeros((ROWS, WIDTH_STEP), np.float32)).shape[1]
        except Exception as error:  # onnxruntime's errors have no common base
            raise InputError(f"second reader: {model} is not a PP-OCR recognizer in ONNX form") from error
        if characters is None:
            characters = self._net.metadata.get("character", "").splitlines()
        if classes != len(characters) + 2:
            counts = f"{classes - 2} characters, but its list has {len(characters)}"
            raise InputError(f"second reader: {model} reads {counts}")
        self.characters = [*characters, " "]
        """The character of each class after the blank."""

    def probabilities(self, image: np.ndarray) -> Image:
        """Returns [step, class] for a grey image that is ROWS high, with values from -1 to 1."""
        padded = np.pad(image, ((0, 0), (0, -image.shape[1] % WIDTH_STEP)))
        return self._net.run(np.repeat(padded[None], 3, axis=0))[0]


def load_ppocr(path: Path) -> PPOCR:
    """Loads a folder that `pull` filled, or an `.onnx` file that has its characters in its metadata."""
    model, characters = (path / MODEL_FILE, read_characters(path / SETTINGS_FILE)) if path.is_dir() else (path, None)
    if not model.is_file():
        raise InputError(f"second reader: {model}: no such file")
    return PPOCR(model, characters)
