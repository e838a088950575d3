"""Loads and runs PP-OCR's recognizer and detector. It needs no compiled kernel, so a model can be checked quickly."""

from pathlib import Path

import numpy as np

from streamsr.core.geometry import Image, Pixels
from streamsr.errors import InputError
from streamsr.inference.download import MODEL_FILE, SETTINGS_FILE, detector_beside, read_characters
from streamsr.inference.net import Net

ROWS, WIDTH_STEP = 48, 16
"""Widths are rounded up to the step, since each new shape of input costs memory."""
DETECTOR_STRIDE = 32
BGR_MEAN, BGR_DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32) * 255


class PPOCRDetector:
    """This is PP-OCR's detector, which streamsr uses as its second detector."""

    def __init__(self, model: Path) -> None:
        try:
            self._net = Net(model)
            self.text_map(np.zeros((1, 1, 3), np.uint8))
        except Exception as error:  # onnxruntime's errors have no common base
            raise InputError(f"second detector: {model} is not a PP-OCR detector in ONNX form") from error

    def text_map(self, bgr: Pixels) -> Image:
        """Returns each pixel's probability of lying on the core of a line."""
        rows, columns, _ = bgr.shape
        padding = (0, -rows % DETECTOR_STRIDE), (0, -columns % DETECTOR_STRIDE), (0, 0)
        image = np.pad((bgr - BGR_MEAN) / BGR_DEVIATION, padding)
        return self._net.run(image.transpose(2, 0, 1))[0][0, :rows, :columns]


class PPOCR:
    """This is PP-OCR's recognizer, which streamsr uses as its second reader, and the detector that came with it."""

    def __init__(self, model: Path, characters: list[str] | None = None, detector: Path | None = None) -> None:
        """`characters` leaves out the blank and the final space. By default it comes from the model's metadata."""
        self.detector = PPOCRDetector(detector) if detector else None
        try:
            self._net = Net(model)
            classes = self.probabilities(np.zeros((ROWS, WIDTH_STEP, 3), np.float32)).shape[1]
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
        """Returns [step, class] for a BGR image that is ROWS high, with values from -1 to 1."""
        padded = np.pad(image, ((0, 0), (0, -image.shape[1] % WIDTH_STEP), (0, 0)))
        return self._net.run(padded.transpose(2, 0, 1))[0]


def load_ppocr(path: Path) -> PPOCR:
    """Loads a folder that `pull` filled, or an `.onnx` file that has its characters in its metadata."""
    model, characters = (path / MODEL_FILE, read_characters(path / SETTINGS_FILE)) if path.is_dir() else (path, None)
    if not model.is_file():
        raise InputError(f"second reader: {model}: no such file")
    return PPOCR(model, characters, detector_beside(path))
