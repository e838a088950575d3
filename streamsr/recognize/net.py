"""Our own reader: a small CTC net, trained on what this pipeline produces."""

from pathlib import Path

import numpy as np

from streamsr.core.geometry import Box
from streamsr.inference.net import MODELS, Net
from streamsr.recognize.crop import reader_input
from streamsr.recognize.reading import Reading
from streamsr.reconstruct.result import Reconstruction


class ReaderNet:
    def __init__(self, model: Path = MODELS / "reader.onnx") -> None:
        self._net = Net(model)

    def read(self, line: Reconstruction, box: Box, dark: bool, stretch: float = 1.0) -> Reading:
        """It sees the plain mean beside the sharp image, so that it can overrule a prior's mistake."""
        crop = reader_input(np.dstack([line.sharp, line.mean]), box, dark, np.diag([stretch, 1.0, 1.0]))
        (probabilities,) = self._net.run(crop.transpose(2, 0, 1))
        return Reading(np.exp(probabilities))
