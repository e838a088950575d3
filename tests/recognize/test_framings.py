"""The search mends a box that the detector has got wrong."""

import cv2
import numpy as np
import pytest

from streamsr.core.geometry import Box
from streamsr.core.text import normalized_text
from streamsr.recognize.crop import Framing
from streamsr.recognize.framings import FramingSearch, View
from streamsr.recognize.net import LEGIBLE_MODEL, ReaderNet
from streamsr.reconstruct.result import Reconstruction
from streamsr.simulate.sign import CAP, Style, lettering


@pytest.mark.parametrize("lacking_caps", [(0, 0), (1.4, 0), (0, 1.4), (1.4, 1.4)])
def test_characters_that_a_box_leaves_out_are_read(lacking_caps):
    ink = cv2.resize(lettering("HK 48362", Style(weight=0.02)), None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    image = Reconstruction.alone(220 - 180 * np.pad(ink, ((6, 6), (30, 30))))
    rows, columns = image.mean.shape
    box = Box((columns - 1) / 2, (rows - 1) / 2, ink.shape[1], CAP / 2).lengthened(*(-caps for caps in lacking_caps))
    net = ReaderNet(LEGIBLE_MODEL)
    search = FramingSearch(lambda framing: net.read(image, framing))
    best = search.best(Framing(box, True), View(image.sharp, 12, 0.0, 1, None, -np.inf))
    assert normalized_text(best.lattice.text) == "HK48362"
