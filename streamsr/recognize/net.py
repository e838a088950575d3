"""Our own reader: a small CTC net, trained on what this pipeline produces."""

from pathlib import Path

import numpy as np

from streamsr.inference.net import MODELS, own_net
from streamsr.recognize.crop import Framing, reader_input
from streamsr.recognize.lattice import Lattice
from streamsr.reconstruct.result import Reconstruction

LEGIBLE_MODEL = MODELS / "reader-legible.onnx"
"""A copy that has been trained further on plates, displays and photographs, which one frame shows clearly."""


class ReaderNet:
    """This runs our own recognizer on a line's reconstruction."""

    def __init__(self, model: Path = MODELS / "reader.onnx") -> None:
        self._net = own_net(model)

    def read(self, line: Reconstruction, framing: Framing, stretch: float = 1.0) -> Lattice:
        """It sees the plain mean beside the sharp image, so that it can overrule a prior's mistake."""
        crop = reader_input(np.dstack([line.sharp, line.mean]), framing.box, framing.dark, framing.distortion(stretch))
        (probabilities,) = self._net.run(crop.transpose(2, 0, 1))
        return Lattice(np.exp(probabilities))
