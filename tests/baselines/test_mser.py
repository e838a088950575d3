"""Danish's detector."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from streamsr.baselines.grouping import into_lines
from streamsr.baselines.keyframes import KeyFrames, doubled, enlarged, shifts_from_first
from streamsr.baselines.mser import Classifier, MserDetector, find_lines
from streamsr.baselines.regions import Region, find_regions, patch
from streamsr.config.methods import Methods
from streamsr.core.zones import EVERYWHERE, Area
from streamsr.simulate.clips import sign_scene
from streamsr.simulate.scene import Scene
from tests.filming import as_frames, filmed, final_texts, read_frames, read_scene

MSER = Methods(detector="mser")
TEXTS = ["HARBOUR LANE", "Goods entrance", "KX42 PRT"]


def test_key_frames_are_those_that_change_more_than_is_usual():
    keys = KeyFrames()
    lit_rows = np.cumsum([0, 4, 2, 2, 20, 2, 2, 0, 30, 2])
    pictures = [np.where(np.arange(100) < rows, 200, 50).astype(np.uint8)[:, None] for rows in lit_rows]
    assert [number for number, picture in enumerate(pictures) if keys.is_key(picture)] == [0, 4, 8]


def test_the_running_mean_forgets_a_busy_hour():
    keys, dark, light = KeyFrames(), np.zeros((10, 10), np.uint8), np.full((10, 10), 255, np.uint8)
    for picture in 2000 * [dark, light] + 1000 * [dark]:
        keys.is_key(picture)
    assert keys.is_key(np.vstack([light[:1], dark[1:]]))


def test_the_double_holds_detail_that_enlarging_one_frame_does_not():
    rng = np.random.default_rng(0)
    fine = cv2.GaussianBlur(rng.integers(0, 256, (140, 180), np.uint8), (0, 0), 0.9)
    pictures = [fine[y : y + 120 : 2, x : x + 160 : 2].copy() for x, y in ((8, 8), (11, 8), (6, 5))]
    shifts = shifts_from_first(pictures)
    assert shifts == pytest.approx(np.array([[0, 0], [-1.5, 0], [1, 1.5]]), abs=0.2)
    fused, one = (
        np.std((image - fine[8:128, 8:168].astype(float))[8:-8, 8:-8])
        for image in (doubled(pictures, shifts), enlarged(pictures[0]))
    )
    assert fused < 0.6 * one


def test_regions_group_by_row_size_shade_and_gap():
    def row(xs, y, height=10, dark=True):
        return [Region(x, y + 0.05 * x, 6, height, dark, 1, 99) for x in xs]

    regions = (
        row(range(0, 80, 8), 20) + row(range(110, 140, 8), 20) + row(range(0, 40, 8), 34) + row([12], 20, 4, False)
    )
    lines = sorted(into_lines(regions, np.ones(len(regions))), key=lambda line: -line.box.length)
    assert [round(line.box.length) for line in lines] == [78, 38, 30]
    assert lines[0].box.angle == pytest.approx(0.05, abs=0.01)
    assert lines[0].box.height == pytest.approx(9.2)


def test_the_classifier_tells_letters_from_the_rest_of_a_scene():
    scene = sign_scene(TEXTS, 10)
    images = filmed(scene, 1)
    regions = find_regions(images)
    on_text = np.array(
        [
            any(abs(r.x - line.box.x) < line.box.length / 2 and abs(r.y - line.box.y) < 5 for line in scene.lines(0))
            and r.height < 15
            for r in regions
        ]
    )
    taken = Classifier().probabilities([patch(images, region) for region in regions]) > 0.5
    assert taken[on_text].mean() > 0.9
    assert taken[~on_text].mean() < 0.2


def test_super_resolution_finds_lines_that_the_key_frame_alone_does_not():
    classifier, alone, fused = Classifier(), 0, 0
    for seed in range(3):
        scene = sign_scene(2 * TEXTS, 3, seed)
        before, key, after = filmed(scene, 3)
        double = doubled([key, before, after], shifts_from_first([key, before, after]))
        ways = find_lines([key], classifier), find_lines([key, double], classifier)
        counts = [sum(any(one.box.cover(true.box) > 0.8 for one in found) for true in scene.lines(1)) for found in ways]
        alone, fused = alone + counts[0], fused + counts[1]
    assert fused > alone


@pytest.mark.parametrize("height_px", [6.75, 20])
def test_text_is_read_end_to_end(height_px):
    assert final_texts(read_scene(sign_scene(TEXTS, height_px), 20, methods=MSER)) == sorted(TEXTS)


def test_text_that_comes_into_a_still_scene_is_found():
    scene = sign_scene(["KX42 PRT"], 8)
    still = Scene(scene.background, [replace(scene.signs[0], frames=range(6, 99))])
    pictures = filmed(still, 7)
    frames = as_frames(6 * pictures[:1] + 70 * pictures[6:])
    assert final_texts(read_frames(frames, methods=MSER)) == ["KX42 PRT"]


@pytest.mark.parametrize("shape", [(1, 1), (2, 40), (3, 3), (5, 4), (40, 2), (33, 47)])
def test_tiny_and_blank_pictures_give_nothing(shape):
    detector = MserDetector(Classifier(), Area(EVERYWHERE, shape))
    assert not any(detector.detect(frame) for frame in as_frames(60 * [np.full(shape, 90, np.uint8)]))
