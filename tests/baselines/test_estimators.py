"""The papers' estimators, and the steps around them."""

import subprocess
import sys
from dataclasses import replace
from typing import get_args

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamsr.baselines.bandlimit import low_pass, papoulis_gerchberg
from streamsr.baselines.estimators import ESTIMATORS, ChosenEstimator
from streamsr.baselines.greys import binarized, illumination
from streamsr.baselines.pairs import by_all_pairs
from streamsr.baselines.shifts import all_pairs
from streamsr.config.methods import EstimatorName, Methods
from streamsr.errors import InputError
from streamsr.simulate.clips import sign_scene
from streamsr.track.track import Track
from streamsr.track.window import Window
from tests.filming import as_frames, final_texts, read_scene, tracked
from tools.methods.registration import errors_px

seeded = settings(derandomize=True, deadline=None, max_examples=20)


@pytest.fixture(scope="module")
def small_line():
    """The window of a line 3.75 px high, and the sign's own greys on its grid."""
    scene = sign_scene(["Harbour Lane 27"], 3.75)
    *_, (index, track) = tracked(scene, 32)
    ((placed, pose),) = scene.poses(index)
    sign = cv2.GaussianBlur(placed.sign.texels[..., 0], (0, 0), 0.8)
    return track.window, cv2.warpAffine(sign, (np.linalg.inv(track.pose) @ pose)[:2], track.window.grid.shape[::-1])


def image_by(estimator, window):
    return ChosenEstimator(Methods(estimator=estimator)).reconstruct(window).sharp


def test_frames_beat_one_frame_and_undoing_the_blur_beats_leaving_it(small_line):
    window, truth = small_line
    core = window.grid.core
    match = {name: np.corrcoef(image_by(name, window)[core].ravel(), truth[core].ravel())[0, 1] for name in ESTIMATORS}
    assert set(match) == set(get_args(EstimatorName))
    one, unsharpened = match.pop("bicubic"), [match.pop("mean"), match.pop("papoulis-gerchberg")]
    assert one + 0.02 < min(unsharpened)
    assert max(unsharpened) + 0.02 < min(match.values())


def test_each_prior_does_what_it_is_for(small_line):
    window, _ = small_line
    ml, smooth, bimodal, both = (
        image_by(name, window)[window.grid.core] for name in ("ml", "map-s", "map-b", "map-bs")
    )

    def roughness(image):
        return np.abs(cv2.Laplacian(image, -1)).mean()

    def greyness(image):
        low, high = np.percentile(image, (10, 90))
        return np.mean(np.abs(image - (low + high) / 2) < (high - low) / 4)

    assert roughness(smooth) < roughness(ml)
    assert roughness(both) < roughness(bimodal)
    assert greyness(bimodal) < 0.85 * greyness(ml)


def test_a_chosen_estimator_shows_readers_only_its_own_image_and_bicubic_uses_one_frame(small_line):
    window, _ = small_line
    for name in set(ESTIMATORS) - {"default"}:
        result = ChosenEstimator(Methods(estimator=name)).reconstruct(window)
        assert np.array_equal(result.sharp, result.mean)
    assert np.array_equal(image_by("bicubic", window), image_by("bicubic", Window.of(window.grid, [window.best])))


@pytest.mark.parametrize("name", ESTIMATORS)
def test_one_blank_frame_gives_a_blank_image(name):
    (frame,) = as_frames([np.full((60, 80), 77, np.uint8)])
    window = Track(replace(sign_scene(["A"]).lines(0)[0].box, x=40, y=30), frame).window
    image = ChosenEstimator(Methods(estimator=name, registration="all-pairs")).reconstruct(window).sharp
    assert image == pytest.approx(77, abs=2)


@pytest.mark.parametrize(
    "methods",
    [*(Methods(estimator=name) for name in ESTIMATORS), Methods(registration="all-pairs"), Methods(binarize=True)],
    ids=str,
)
def test_each_method_reads_end_to_end(methods):
    events = read_scene(sign_scene(["HARBOUR LANE", "KX42 PRT"], 6.75), 16, methods=methods)
    assert final_texts(events) == ["HARBOUR LANE", "KX42 PRT"]


@pytest.mark.parametrize("ink, paper", [(40, 180), (180, 60)])
def test_a_gradient_of_light_is_found_and_lopsided_ink_is_not_taken_for_one(ink, paper):
    text, (ys, xs) = np.s_[10:26, 18:122], np.indices((36, 140), np.float32)
    page = np.where((ys > 15) & (ys < 24) & (xs < 70) & (xs % 5 < 2), ink, paper).astype(np.float32)
    assert illumination(page, text) == pytest.approx(0, abs=0.01)
    light = 0.9 * (xs - 69.5)
    assert illumination(page + light, text)[text] == pytest.approx(light[text], abs=1.5)
    assert np.array_equal(binarized(page + light - illumination(page + light, text), text)[text] > 0, page[text] > 110)


def test_the_papers_estimators_even_out_the_light():
    def lit_from_one_side(pictures):
        return as_frames((0.5 * p + np.clip(np.arange(320) - 100, 0, 120)).astype(np.uint8) for p in pictures)

    *_, (_, track) = tracked(sign_scene(["HARBOUR LANE"], 6), 16, make_frames=lit_from_one_side)

    def tilt(name):
        left, right = np.array_split(image_by(name, track.window)[track.window.grid.core], 2, axis=1)
        return abs(np.percentile(left, 80) - np.percentile(right, 80))

    assert tilt("map-b") < 0.25 * tilt("mean")


@seeded
@given(st.integers(0, 2**32))
def test_papoulis_gerchberg_recovers_a_smooth_image_from_half_its_cells(seed):
    rng = np.random.default_rng(seed)
    truth, known = low_pass(rng.normal(0, 200, (40, 50)).astype(np.float32), 0.25), rng.random((40, 50)) < 0.5
    assert np.std(papoulis_gerchberg(np.where(known, truth, 0), known, 0.4) - truth) < 0.08 * truth.std()


@seeded
@given(st.integers(0, 2**32), st.integers(1, 8))
def test_all_pairs_finds_subpixel_shifts(seed, count):
    rng = np.random.default_rng(seed)
    scene, places = cv2.GaussianBlur(rng.random((400, 400), np.float32), (0, 0), 7), rng.integers(0, 20, (count, 2))
    images = [scene[20 - y : 380 - y : 8, 20 - x : 380 - x : 8] for x, y in places]
    assert all_pairs(images, 4) == pytest.approx((places - places.mean(axis=0)) / 8, abs=0.1)


def test_all_pairs_is_within_the_papers_error_and_only_the_tracker_follows_perspective():
    assert max(errors_px("Goods entrance only", 4.5, roll=0, tilt=0, seed=0)) < 0.1
    incremental, pairs = errors_px("Please keep this gate closed", 6.75, roll=0.012, tilt=4e-4, seed=0)
    assert incremental < 0.07 < 0.2 < pairs


def test_all_pairs_owes_nothing_to_the_trackers_subpixel_fits(small_line):
    window, _ = small_line
    slips = np.random.default_rng(0).normal(0, 0.3 * window.pixel_cells, (len(window), 2))
    slipped = [np.array([[1, 0, x], [0, 1, y], [0, 0, 1]]) for x, y in slips - slips.mean(axis=0)]
    spoilt = Window.of(window.grid, (seen.moved(slip) for seen, slip in zip(window.observations, slipped, strict=True)))
    spoilt_error, mended_error = (
        np.std((other.mean() - window.mean())[window.grid.core]) for other in (spoilt, by_all_pairs(spoilt))
    )
    assert mended_error < 0.3 * spoilt_error


@pytest.mark.parametrize(
    "fields, message",
    [
        ({"estimator": "map"}, "unknown estimator 'map'; known: default, bicubic"),
        ({"detector": None}, "unknown detector"),
        ({"language": "ja"}, "three-letter codes"),
        ({"language": "jpn -c x=1"}, "three-letter codes"),
        ({"language": "jpn", "reader": "builtin"}, "use the tesseract reader"),
    ],
)
def test_methods_that_make_no_sense_are_refused(fields, message):
    with pytest.raises(InputError, match=message):
        Methods(**fields)


def test_the_default_loads_no_other_methods_libraries_and_the_command_loads_none():
    script = (
        "import sys, streamsr.cli.main; assert not {'numpy', 'pydantic'} & set(sys.modules);"
        "from streamsr.pipeline import Pipeline; Pipeline(); print(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "streamsr.detect.scheduler" in loaded
    assert not {"pytesseract", "PIL", "sklearn", "streamsr.baselines.mser"} & set(loaded)
