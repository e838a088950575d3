"""A recording that shows the view of the one before is searched less, and gives only its own text."""

import cv2
import numpy as np
import pytest

from streamsr.inference.ppocr import load_ppocr
from streamsr.pipeline import Pipeline
from streamsr.sightings.view_memory import ViewMemory
from streamsr.simulate.clips import sign_pictures
from streamsr.simulate.scene import Placed, Scene, landscape
from streamsr.simulate.sign import Style, draw_sign
from tests.filming import as_frames, filmed, final_texts, read_frames

TOP, MIDDLE, BOTTOM = (300, 100), (900, 350), (500, 600)


def yard(signs):
    scene = Scene(landscape(np.random.default_rng(0), 1280, 720))
    for place, text in signs.items():
        scene.signs.append(Placed(draw_sign([text], Style(weight=0.02, spacing=0.04)), *place, 10))
    return as_frames(filmed(scene, 20))


def summary(events):
    return [(event.type, event.frame, event.text, event.confidence) for event in events]


@pytest.mark.parametrize("with_ppocr", [False, True])
def test_each_recording_gives_its_own_signs_for_a_part_of_the_search(ppocr_model, with_ppocr):
    memory, second_reader, searched = ViewMemory(), load_ppocr(ppocr_model) if with_ppocr else None, []
    for signs in (
        {TOP: "NORTH GATE", MIDDLE: "BAY 12"},
        {TOP: "NORTH GATE", MIDDLE: "BAY 12"},
        {TOP: "NORTH GATE", MIDDLE: "BAY 17"},
        {TOP: "NORTH GATE", BOTTOM: "KEEP CLEAR"},
    ):
        pipeline = Pipeline(second_reader=second_reader, memory=memory)
        assert final_texts(pipeline.run(yard(signs))) == sorted(signs.values())
        searched.append(pipeline.stats.searched_pixels)
    assert max(searched[1:]) < searched[0] / 3


@pytest.mark.parametrize("size", [(320, 240), (400, 300)])
def test_another_view_is_read_as_if_it_came_alone(size):
    memory = ViewMemory()
    read_frames(as_frames(sign_pictures(["DOCK 7"], frames=15)), memory=memory)
    other = as_frames([cv2.resize(picture, size) for picture in sign_pictures(["GATE 42"], frames=15, seed=1)])
    alone, after = Pipeline(), Pipeline(memory=memory)
    events = list(after.run(other))
    assert final_texts(events) == ["GATE 42"]
    assert summary(events) == summary(alone.run(other))
    assert after.stats.searched_pixels == alone.stats.searched_pixels
