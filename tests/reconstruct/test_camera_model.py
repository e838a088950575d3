"""The product's camera against the paper's sparse matrices."""

import numpy as np
import pytest

from streamsr.core.geometry import to_pixels
from streamsr.reconstruct.camera import data_term, gaussian, pillbox, pillbox_of
from streamsr.track.grid import STRAIGHT, Grid
from streamsr.track.register import Fit
from streamsr.track.window import Observation, Window
from tools.methods.sparse import SparseCamera

GRID = Grid(70, 60)
INSIDE = np.s_[18:-22, 18:-18]


def strokes(rng):
    """Two greys, in squares as fine as a letter's strokes."""
    squares = np.where(rng.random((GRID.rows // 2, GRID.columns // 2)) < 0.4, 30, 220)
    return squares.repeat(2, axis=0).repeat(2, axis=1).astype(np.float32)


def photographs(camera, image, rng):
    """Each frame's matrix and observation, at offsets that cover a pixel evenly."""
    across, down = camera.pixel_cells
    shape, lattice = ((GRID.rows - 12) // down, (GRID.columns - 12) // across), (2 * across + 1, 2 * down + 1)
    for x, y in (np.array(list(np.ndindex(lattice))) + rng.random(2)) / lattice * (across, down) + 6:
        matrix = camera.matrix(GRID.shape, shape, (x, y))
        fit = Fit(np.array([[across, 0, x], [0, down, y], [0, 0, 1]]), STRAIGHT, 1.0, 0.0, 0.0, 0.0, 0.0, np.zeros(0))
        yield matrix, Observation(to_pixels(matrix @ image.ravel()).reshape(shape), fit, 1.0, (0, 0))


def blurred(image, blur):
    out = np.empty_like(image)
    blur(image, out)
    return out


@pytest.mark.parametrize("field", [False, True])
@pytest.mark.parametrize("zoom, diameter_px", [(2, 1.0), (3, 0.5), (4, 1.25), (5, 0.75)])
def test_the_fast_operator_agrees_with_the_sparse_matrices(zoom, diameter_px, field):
    rng, camera = np.random.default_rng(zoom), SparseCamera(zoom, diameter_px, field)
    truth = strokes(rng)
    matrices, observations = zip(*photographs(camera, truth, rng), strict=True)
    window = Window.of(GRID, observations)
    weights = window.weights.astype(np.float32)
    mean = (window.total / np.maximum(window.weights, 1e-9)).astype(np.float32)
    # The camera as the estimators make it: from the window, and the deviation of the whole blur.
    blur = pillbox_of(zoom * np.hypot(diameter_px / 4, 0.6 / 12**0.5), window.pitch_cells)

    def error(blur):
        return np.std((blurred(truth, blur) - mean)[INSIDE]) / np.std(mean[INSIDE])

    assert error(blur) < 0.02
    assert error(pillbox(diameter_px * zoom, (zoom, zoom))) > 0.05, "a wrong fill factor must show"

    guess, fast = blurred(truth, gaussian(3)), np.empty_like(truth)
    data_term(guess, mean, weights, blur, fast)
    exact = sum(a.T @ (a @ guess.ravel() - seen.pixels.ravel()) for a, seen in zip(matrices, observations, strict=True))
    assert np.corrcoef(fast[INSIDE].ravel(), exact.reshape(GRID.shape)[INSIDE].ravel())[0, 1] > 0.98


def test_each_row_of_a_sparse_matrix_is_a_weighted_mean_about_its_pixel():
    matrix = SparseCamera(4, 1.0, field=True).matrix(GRID.shape, (3, 5), (20.3, 17.6))
    ys, xs = np.indices(GRID.shape).reshape(2, -1)
    assert matrix.sum(axis=1) == pytest.approx(1)
    assert matrix @ xs == pytest.approx(np.tile(20.3 + 4 * np.arange(5), 3), abs=0.01)
    assert matrix @ ys == pytest.approx(np.repeat(17.6 + 8 * np.arange(3), 5), abs=0.01)
