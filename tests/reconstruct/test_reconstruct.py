"""The maths of reconstruction, by its identities."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamsr.core.geometry import apply, inverse, similarity
from streamsr.reconstruct.camera import estimate_blur, gaussian, pillbox_of
from streamsr.reconstruct.estimator import Estimator
from streamsr.reconstruct.priors import bimodal, find_modes, smooth_neighbours, smooth_steps
from streamsr.reconstruct.solver import Problem, objective, solve
from streamsr.reconstruct.tuning import estimate_tuning
from streamsr.simulate.camera import Camera
from streamsr.simulate.clips import sign_scene
from streamsr.simulate.scene import Placed, Scene
from streamsr.simulate.sign import Style, draw_sign
from streamsr.track.grid import STRAIGHT, splat
from streamsr.track.register import PRECISIONS, _predict
from tests.filming import tracked

seeded = settings(derandomize=True, deadline=None, max_examples=25)
seeds = st.integers(0, 2**32)


def noise(rng, shape):
    return rng.standard_normal(shape, np.float32)


def blurred(image, blur):
    out = np.empty_like(image)
    blur(image, out)
    return out


@seeded
@given(seeds, st.integers(11, 40), st.integers(11, 70), st.floats(0.2, 6), st.booleans())
def test_blur_is_its_own_adjoint_and_keeps_the_mean(seed, rows, columns, blur_cells, pillbox):
    rng, blur = (
        np.random.default_rng(seed),
        pillbox_of(blur_cells / 2, 3) if pillbox else gaussian(blur_cells, seed % 7),
    )
    x, y = noise(rng, (rows, columns)), noise(rng, (rows, columns))
    assert np.vdot(blurred(x, blur), y) == pytest.approx(np.vdot(x, blurred(y, blur)), abs=1e-3)
    assert blurred(x, blur).mean() == pytest.approx(x.mean(), abs=1e-5)


@seeded
@given(seeds, st.floats(0.7, 5), st.floats(-3.2, 3.2), st.floats(5, 25))
def test_splat_is_the_adjoint_of_the_sampling_that_registration_uses(seed, scale, angle, shift):
    rng = np.random.default_rng(seed)
    image, pixels = noise(rng, (37, 53)), rng.integers(0, 256, (9, 13), np.uint8)
    to_grid = similarity(shift, 17.3, scale, angle)
    places = apply(to_grid, np.indices(pixels.shape)[::-1].reshape(2, -1).T.astype(float))
    inside = ((places >= 1) & (places <= (50.99, 34.99))).all(axis=1)  # Registration keeps off the grid's rim.
    pixels *= inside.reshape(pixels.shape)
    points, predicted = np.zeros((4, len(places)), np.float32), np.empty((3, len(places)), np.float32)
    points[:2] = (places - (26, 18)).T
    _predict(image, points, np.zeros(len(PRECISIONS), np.float32), predicted)
    total, weights = np.zeros(image.shape), np.zeros(image.shape)
    splat(pixels, to_grid, STRAIGHT, 1, 0, 1, total, weights)
    assert np.vdot(image, total) == pytest.approx(np.vdot(predicted[2], pixels), abs=0.02)
    assert weights.sum() == pytest.approx(((places >= 0) & (places < (52, 36))).all(axis=1).sum())


@pytest.mark.parametrize("data, steps, neighbours, bimodality", [*np.eye(4).tolist(), (1, 0.3, 0.4, 0.2)])
def test_gradient_agrees_with_finite_differences(data, steps, neighbours, bimodality):
    rng, shape = np.random.default_rng(1), (13, 17)
    weights = rng.random((2, *shape), np.float32)
    priors = [smooth_steps(steps), smooth_neighbours(neighbours), bimodal(bimodality * weights[1], lambda _: (-0.6, 1))]
    problem = Problem(noise(rng, shape), data * weights[0], gaussian(1.25), priors)
    x, gradient, unused, step = noise(rng, shape), *np.empty((2, *shape), np.float32), 0.01
    objective(problem, x, gradient)
    numeric = np.empty(shape)
    for cell in np.ndindex(shape):
        nudge = np.zeros(shape, np.float32)
        nudge[cell] = step
        numeric[cell] = (objective(problem, x + nudge, unused) - objective(problem, x - nudge, unused)) / (2 * step)
    assert np.linalg.norm(numeric - gradient) < 0.02 * np.linalg.norm(gradient)


def test_the_bimodal_prior_recovers_strokes_that_smoothness_alone_leaves_grey():
    truth = np.full((24, 48), -1, np.float32)
    truth[6:18, 6:42] = np.where(np.arange(36) // 3 % 2, -1, 1)
    blur, ones = gaussian(1.75), np.ones_like(truth)
    mean = blurred(truth, blur) + 0.02 * noise(np.random.default_rng(0), truth.shape)
    priors = [smooth_steps(0.01), bimodal(0.02 * ones, lambda _: (-1, 1))]
    smooth, both = (solve(Problem(mean, ones, blur, priors[:count]), mean)[0] for count in (1, 2))
    errors = [np.abs(image - truth).mean() for image in (mean, smooth, both)]
    assert errors[1] < 0.8 * errors[0]
    assert errors[2] < 0.8 * errors[1]


@pytest.mark.parametrize("height_px", [3.5, 4.5, 6])
def test_the_estimated_blur_follows_the_true_one(height_px):
    true_px, estimates = [0.35, 0.6, 0.9], []
    for blur_px in true_px:
        *_, (_, track) = tracked(sign_scene(["Harbour Lane 27"], height_px), 24, Camera(blur_px=blur_px))
        estimates.append(estimate_blur(track.window.mean(), track.window.pixel_cells, track.window.noise))
    assert np.diff(estimates).min() > 0.05
    assert estimates == pytest.approx(true_px, rel=0.4)


@pytest.mark.parametrize("smear_px", [0, 4.5, 6, 8])
def test_the_estimated_smear_is_the_true_one(smear_px):
    plate = Placed(draw_sign(["KX64 PRT"], Style(weight=0.02)), 70, 30, 12, velocity=(13.3, 0.2))
    *_, (_, track) = tracked(Scene(np.full((60, 200), 120, np.float32), [plate]), 4, Camera(smear_px=(smear_px, 0)))
    assert estimate_tuning(track.window).smear_cells == pytest.approx(smear_px, rel=0.15)


def test_modes_are_found_when_ink_is_scarce():
    rng = np.random.default_rng(0)
    image = np.where(rng.random((12, 90)) < 0.2, 40, 200).astype(np.float32) + 8 * noise(rng, (12, 90))
    assert find_modes(image) == pytest.approx((40, 200), abs=4)


@pytest.mark.parametrize("seed", range(3))
def test_a_warm_start_needs_fewer_iterations_than_a_cold_one(seed):
    steps = tracked(sign_scene(["HARBOUR 27"], 3.5, seed), 32)
    for index, track in steps:
        if index == 23:
            earlier = Estimator().reconstruct(track.window)
    cold, warm = Estimator().reconstruct(track.window), Estimator().reconstruct(track.window, earlier.sharp)
    assert warm.iterations < 0.75 * cold.iterations
    core = track.window.grid.core
    assert np.corrcoef(warm.sharp[core].ravel(), cold.sharp[core].ravel())[0, 1] > 0.97


@seeded
@given(st.floats(-99, 99), st.floats(0.1, 9), st.floats(-4, 4), st.floats(-1, 1))
def test_inverse_undoes_a_transform(shift, scale, angle, shear):
    transform = similarity(shift, 3, scale, angle) @ np.array([[1, shear, 0], [0, 1, 0], [0, 0, 1]])
    assert inverse(transform) @ transform == pytest.approx(np.eye(3), abs=1e-9)
