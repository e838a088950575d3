"""One whole sighting of each text, however it moves, changes or is hidden."""

import gc
from dataclasses import replace
from itertools import accumulate

import cv2
import numpy as np
import pytest

from streamsr.api import frames_of
from streamsr.core.geometry import similarity
from streamsr.core.text import normalized_text
from streamsr.inference.ppocr import load_ppocr
from streamsr.pipeline import Pipeline
from streamsr.sightings.line import Line
from streamsr.simulate.camera import Camera
from streamsr.simulate.codec import compressed
from streamsr.simulate.scene import Placed, Scene, landscape
from streamsr.simulate.sign import CAP, Sign, Style, draw_sign
from tests.filming import filmed, read_frames

BOLD = Style(weight=0.02, spacing=0.04)
BARE = replace(BOLD, opacity=0)


def stage(*signs):
    return Scene(landscape(np.random.default_rng(0), 400, 200), list(signs))


def panel(x, y, width, height, grey=220, **more):
    return Placed(Sign(np.full((height, width, 2), (grey, 1), np.float32), ()), x, y, CAP, **more)


def flush_left(text, left, y, height_px, frames, style=BARE):
    sign = draw_sign([text], style)
    return Placed(sign, left + sign.lines[0].box.length * height_px / CAP / 2, y, height_px, frames=frames)


def events_of(scene, count, fps=25, camera=None, **settings):
    return read_frames(frames_of(compressed(filmed(scene, count, camera or Camera())), 1 / fps), **settings)


def story(events):
    return [(event.type[5:], normalized_text(event.text)) for event in events]


def one_at_a_time(texts):
    return [(kind, normalized_text(text)) for text in texts for kind in ("new", "end")]


def board(texts, frames_each, height_px=10):
    shown = (
        flush_left(text, 120, 100, height_px, range(k * frames_each, (k + 1) * frames_each))
        for k, text in enumerate(texts)
    )
    return stage(panel(200, 100, 200, 36), *shown)


@pytest.mark.parametrize("fps, step_px", [(1, 150), (4, 80), (25, 50)])
def test_a_plate_that_leaps_from_frame_to_frame_is_one_sighting(fps, step_px):
    plate = Placed(draw_sign(["KX64 PRT"], BOLD), 50, 100, 10, velocity=(step_px, 3))
    assert story(events_of(stage(plate), 12, fps)) == one_at_a_time(["KX64 PRT"])


@pytest.mark.parametrize("text, smear_px", [("KX64 PRT", 6), ("BD58 SMR", 7)])
def test_a_plate_that_is_smeared_by_its_speed_is_read(text, smear_px):
    plate = Placed(draw_sign([text], BOLD), 50, 100, 10, velocity=(43.3, 0.4))
    assert story(events_of(stage(plate), 12, camera=Camera(smear_px=(smear_px, 0)))) == one_at_a_time([text])


def test_a_plate_that_nears_quickly_is_one_sighting():
    plate = Placed(draw_sign(["KX64 PRT"], BOLD), 200, 40, 7, velocity=(0, 25), growth=0.35, frames=range(5))
    assert story(events_of(stage(plate), 8, 4)) == one_at_a_time(["KX64 PRT"])


def test_each_value_is_read_at_one_frame_a_second():
    values = ["TEMP 74", "TEMP 95", "TEMP 72", "TEMP 96"]
    assert story(events_of(board(values, 1), 4, 1)) == one_at_a_time(values)


def test_repeated_frames_at_60_a_second_change_nothing():
    pictures = [picture for picture in filmed(board(["GATE 47"], 9), 8) for _ in range(6)]
    assert story(read_frames(frames_of(pictures, 1 / 60))) == one_at_a_time(["GATE 47"])


def test_each_value_that_lasts_a_quarter_of_a_second_is_a_sighting():
    values = ["TEMP 368", "TEMP 374", "TEMP 367", "TEMP 368", "TEMP 429"]
    assert story(events_of(board(values, 8, 14), 40, 30)) == one_at_a_time(values)


def test_each_value_of_a_display_that_fades_is_a_whole_sighting():
    values = [f"TEMP = {value} C" for value in (368, 368, 370, 367, 368, 369, 368)]
    pictures = filmed(board(values, 10, 16), 10 * len(values))
    fading = accumulate(pictures, lambda shown, new: cv2.addWeighted(shown, 0.72, new, 0.28, 0))
    assert story(read_frames(frames_of(compressed(list(fading)), 1 / 30))) == one_at_a_time(values[1:])


@pytest.mark.parametrize("texts", [["NO ALARM", "ALARM", "NO ALARM"], ["ALARM OFF", "ALARM"], ["UNLOCKED", "LOCKED"]])
def test_text_that_has_changed_to_a_part_of_itself_is_new_at_once(texts):
    events = events_of(board(texts, 50), 50 * len(texts))
    assert story(events) == one_at_a_time(texts)
    assert [event.pts % 2 < 0.7 for event in events if event.type == "text.new"] == [True] * len(texts)


@pytest.mark.parametrize("start_x, speed", [(20, 2.5), (150, 3), (380, -6)])
def test_someone_walking_past_changes_nothing(start_x, speed):
    texts = ["GROCERIES", "BEERS AND WINES"]
    sign = Placed(draw_sign(texts, replace(BOLD, ink=230, paper=30, pitch=2.2)), 200, 100, 9)
    events = events_of(stage(sign, panel(start_x, 100, 40, 150, 110, velocity=(speed, 0))), 130)
    assert sorted(story(events)) == sorted(one_at_a_time(texts))


def test_a_line_that_stays_half_hidden_stays_one_sighting():
    sign = Placed(draw_sign(["HARBOUR LANE"], BOLD), 200, 100, 9)
    events = events_of(stage(sign, panel(245, 100, 70, 100, 90, frames=range(10, 80))), 100, 10)
    assert story(events) == one_at_a_time(["HARBOUR LANE"])


def test_a_sign_that_is_hidden_while_the_camera_pans_stays_one_sighting():
    sign = Placed(draw_sign(["HARBOUR LANE"], BOLD), 300, 100, 9)
    scene = stage(sign, panel(300, 100, 130, 40, 90, frames=range(15, 60)))
    scene.motion = lambda frame: similarity(-6 * np.clip(frame - 20, 0, 35))
    assert story(events_of(scene, 80)) == one_at_a_time(["HARBOUR LANE"])


def test_text_that_is_being_typed_waits():
    text = "Harbour lane closed"
    typed = [flush_left(text[:k].strip(), 120, 100, 11, range(3 * k, 3 * k + 3)) for k in range(1, len(text))]
    whole = flush_left(text, 120, 100, 11, range(3 * len(text), 999))
    assert story(events_of(stage(panel(200, 100, 220, 36), *typed, whole), 90)) == one_at_a_time([text])


def test_a_new_plate_is_a_new_sighting_though_one_row_is_the_same():
    plates = [["TM", "HG 935"], ["TM", "KF 234"], ["XR", "HG 935"]]
    signs = (
        Placed(draw_sign(rows, BOLD), 180, 100, 11, velocity=(0.5, 0), frames=range(50 * k, 50 * k + 35))
        for k, rows in enumerate(plates)
    )
    blocks = {}
    for event in events_of(stage(*signs), 150):
        if event.type == "text.end":
            blocks.setdefault(event.block, set()).add(normalized_text(event.text))
    assert list(blocks.values()) == [set(map(normalized_text, rows)) for rows in plates]


def test_blocks_merge_when_their_middle_line_is_read_last():
    rows = [
        flush_left(text, 150, y, 9, range(start, 99))
        for text, y, start in [("NORTH", 82, 0), ("SOUTH", 118, 0), ("GATE 4", 100, 25)]
    ]
    events = events_of(stage(panel(180, 100, 100, 70), *rows), 50)
    assert len({event.block for event in events[:2]}) == 2
    assert len({event.block for event in events if event.type == "text.end"}) == 1


def test_lines_that_move_apart_are_not_one_block():
    still, passing = (Placed(draw_sign([text], BOLD), 200, y, 9) for text, y in [("NORTH GATE", 90), ("KX64 PRT", 111)])
    events = events_of(stage(still, replace(passing, velocity=(2, 0))), 25)
    assert len({event.block for event in events}) == len({event.id for event in events}) == 2


@pytest.mark.parametrize("text", ["TANK 1: 45", "09:26:50"])
def test_text_at_the_edge_that_does_not_keep_time_is_published(text):
    assert story(events_of(stage(Placed(draw_sign([text], BOLD), 200, 184, 12)), 50, 10)) == one_at_a_time([text])


def test_the_place_of_a_clock_that_has_gone_is_free_again():
    ticks = (Placed(draw_sign([f"09:26:5{k}"], BOLD), 200, 14, 10, frames=range(k, k + 1)) for k in range(4))
    later = Placed(draw_sign(["DOOR OPEN"], BOLD), 200, 14, 10, frames=range(6, 9))
    frames = frames_of(filmed(stage(*ticks, later), 9), 1)
    events = read_frames(replace(frame, pts_s=frame.pts_s + 3600 * (frame.index > 4)) for frame in frames)
    assert story(events) == one_at_a_time(["DOOR OPEN"])


def test_lines_that_have_ended_are_freed():
    def alive():
        gc.collect()
        return sum(type(one) is Line for one in gc.get_objects())

    pipeline, before = Pipeline(), alive()
    for frame in frames_of(filmed(board([f"TEMP {value}" for value in range(20, 40)], 10, 14), 200), 0.04):
        pipeline.process(frame)
    assert alive() - before <= len(pipeline.lines) + 2


def test_a_clock_with_no_separators_is_known_by_keeping_time():
    ticks = (
        Placed(draw_sign([f"20310417 09265{k}"], BOLD), 200, 14, 10, frames=range(10 * k, 10 * k + 10))
        for k in range(6)
    )
    assert events_of(stage(*ticks), 60, 10) == []


@pytest.mark.parametrize("first, last", [(13, 57), (31, 112)])
def test_a_sighting_says_when_its_text_came_and_went(first, last):
    sign = Placed(draw_sign(["HARBOUR LANE"], BOLD), 200, 100, 9, frames=range(first, last + 1))
    _, end = events_of(stage(sign), 130)
    assert (25 * end.first_seen, 25 * end.last_seen) == pytest.approx((first, last), abs=1.01)


def test_text_that_differs_from_its_ground_only_in_colour_is_read(ppocr_model):
    sign = Placed(draw_sign(["STATION"], Style(ink=255, paper=0, weight=0.03)), 200, 100, 20)
    ink = filmed(Scene(np.zeros((200, 400), np.float32), [sign]), 1)[0][..., None] / 255
    picture = (ink * (220, 60, 60) + (1 - ink) * (40, 148, 80)).astype(np.uint8)
    events = read_frames(frames_of([picture] * 10, 0.04), second_reader=load_ppocr(ppocr_model))
    assert story(events) == one_at_a_time(["STATION"])
