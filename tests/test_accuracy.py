"""Holds reading to the committed baseline, and checks the tools that measure it."""

import json
from dataclasses import replace

import pytest

from streamsr.inference.ppocr import load_ppocr
from streamsr.simulate.clips import sign_scene
from tests.filming import filmed
from tools.accuracy.baseline import BASELINE, measure, score
from tools.accuracy.misses import attempts, draw
from tools.accuracy.truth import simulated

SCENE_SLACK, TOTAL_SLACK, WRONG_SLACK = 3, 4, 1
"""In lines. Another CPU rounds otherwise, and tips a few of them."""


@pytest.fixture(scope="module")
def measured(ppocr_model):
    return measure(load_ppocr(ppocr_model))


def total(scenes, kind):
    return sum(counts[kind] for counts in scenes.values())


@pytest.mark.parametrize("way, baseline", json.loads(BASELINE.read_text()).items())
def test_reading_is_no_worse_than_the_baseline(measured, way, baseline):
    now = measured[way]
    assert now.keys() == baseline.keys()
    assert [name for name in now if now[name]["right"] < baseline[name]["right"] - SCENE_SLACK] == []
    assert total(now, "right") >= total(baseline, "right") - TOTAL_SLACK
    slack = TOTAL_SLACK if "best guess" in way else WRONG_SLACK
    assert total(now, "wrong") <= total(baseline, "wrong") + slack
    assert total(now, "switches") <= total(baseline, "switches") + slack


def test_the_baseline_shows_what_the_second_reader_and_fusion_add():
    """Otherwise a useless second reader, or no fusion at all, would pass the test above."""
    right = {way: total(scenes, "right") for way, scenes in json.loads(BASELINE.read_text()).items()}
    assert right["default"] - TOTAL_SLACK > right["alone"] + TOTAL_SLACK
    assert right["best guess, alone"] - TOTAL_SLACK > right["best guess, alone, one frame"] + TOTAL_SLACK


def mislabelled_clip():
    """Of its three true lines one is right, one has another text, and one is where there is nothing."""
    scene = sign_scene(["HARBOUR LANE", "Visitors", "NO PARKING"], 8)
    clip = simulated(scene, filmed(scene, 20))
    right, other, stray = clip.lines
    nowhere = replace(stray, box=lambda frame: replace(stray.box(frame), y=10))
    return replace(clip, lines=[right, replace(other, text="Victors"), nowhere])


def test_misreadings_and_strays_count_as_wrong():
    assert score(mislabelled_clip(), None, 0.9) == {"right": 1, "wrong": 2, "switches": 0}


def test_the_table_of_misses_names_the_stage_that_lost_each_line():
    right, other, nowhere = attempts(mislabelled_clip(), None, 0.9)
    assert (right.read, other.read, nowhere.read) == (True, False, False)
    assert (other.stage, nowhere.stage) == ("misread", "not found")
    assert draw([other, nowhere]).getextrema() == (0, 255)
    assert attempts(mislabelled_clip(), None, 1.0)[0].stage == "held back"
