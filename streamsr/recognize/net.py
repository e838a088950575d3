"""Our own readers: small CTC nets, trained on what this pipeline produces."""

from pathlib import Path

import numpy as np

from streamsr.inference.net import MODELS, own_net
from streamsr.recognize.crop import END_CAPS, Framing, level
from streamsr.recognize.lattice import Lattice
from streamsr.reconstruct.result import Reconstruction

LEGIBLE_MODEL = MODELS / "reader-legible.onnx"
"""This one has learnt from plates, displays and photographs, which one frame shows clearly."""
ROWS, CAP_ROWS = 20, 10
"""The height of a reader's input, and of the capitals in it."""


class ReaderNet:
    """This runs one of our own recognizers on a line's reconstruction."""

    def __init__(self, model: Path = MODELS / "reader.onnx") -> None:
        self._net = own_net(model)

    def read(self, line: Reconstruction, framing: Framing, stretch: float = 1.0) -> Lattice:
        """It sees the plain mean beside the sharp image, so that it can overrule a prior's mistake."""
        images = np.dstack([line.sharp, line.mean])
        crop = level(images, framing.box, ROWS, CAP_ROWS, END_CAPS, framing.distortion(stretch))
        (probabilities,) = self._net.run((-crop if framing.dark else crop).transpose(2, 0, 1))
        return Lattice(np.exp(probabilities))
