import numpy as np
import pytest

from streamsr.simulate.camera import Camera, film
from streamsr.simulate.scene import Placed, Scene
from streamsr.simulate.sign import Style, draw_sign


@pytest.mark.parametrize(("stretch", "shear"), [(1, 0), (0.6, 0), (1, 0.7), (0.8, -0.5)])
def test_the_true_box_lies_on_the_ink_of_a_sign_seen_from_one_side(stretch, shear):
    sign = draw_sign(["HEHEH"], Style(ink=255, paper=0))
    scene = Scene(np.zeros((80, 200), np.float32), [Placed(sign, 90, 35, 20, shear=shear, stretch=stretch)])
    (picture,) = film(scene, Camera(noise=0), 1, np.random.default_rng(0))
    (line,) = scene.lines(0)
    rows, columns = np.nonzero(picture > 128)
    upright = columns - shear * (rows - line.box.y)
    assert np.ptp(rows) + 1 == pytest.approx(line.box.height, abs=1.5)
    assert (upright.min(), upright.max()) == pytest.approx(line.box.corners()[:2, 0], abs=1.5)
