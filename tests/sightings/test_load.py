"""Work follows new text, keeps to a budget in each frame, and is shed in order. It is counted here, never timed."""

import json
import os
import signal
import sys
import time
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from streamsr.core.frame import Frame
from streamsr.core.geometry import Box
from streamsr.core.stats import Shed
from streamsr.core.text import normalized_text
from streamsr.core.zones import CELL, EVERYWHERE, Area
from streamsr.detect import scheduler
from streamsr.detect.change import NEW, Changes
from streamsr.detect.net import Detection
from streamsr.inference.ppocr import PPOCR
from streamsr.pipeline import Pipeline
from streamsr.recognize import builtin
from streamsr.sightings import lines
from streamsr.sightings.admission import Admission
from streamsr.sightings.line import Line
from streamsr.sightings.rejected import RejectedRegions
from streamsr.simulate.clips import sign_pictures, sign_scene
from streamsr.simulate.scene import Placed, Scene, landscape, sway
from streamsr.simulate.sign import Style, draw_sign
from streamsr.track.track import Track
from tests.filming import as_frames, filmed, final_texts, read_frames
from tools.rig.commands import daemon
from tools.rig.rtsp import RtspCamera

TEXTS = ["HARBOUR LANE", "NO PARKING", "Platform 7"]
BOLD = Style(weight=0.02, spacing=0.04)


def to_and_fro(pictures, count):
    cycle = [*pictures, *pictures[-2:0:-1]]
    return (Frame(cycle[index % len(cycle)], index, index / 25) for index in range(count))


def textured(width=1280, height=720, sway_px=1.0):
    rng = np.random.default_rng(0)
    grain = cv2.GaussianBlur(rng.normal(0, 70, (height, width)).astype(np.float32), (0, 0), 2)
    return Scene(landscape(rng, width, height) + grain, motion=sway(rng, sway_px, 0))


def work(pipeline, frames, shed=Shed.NOTHING):
    """The events, and for each frame the pixels searched and the solves."""
    events, totals = [], [(pipeline.stats.searched_pixels, pipeline.stats.solves)]
    for frame in frames:
        events += pipeline.process(frame, shed)
        totals.append((pipeline.stats.searched_pixels, pipeline.stats.solves))
    return events, *np.diff(totals, axis=0).T


def test_a_sway_is_no_change_and_a_small_sign_is():
    scene = textured(640, 360)
    scene.signs.append(Placed(draw_sign(["KX64 PRT"], BOLD), 300, 200, 3.5, frames=range(40, 99)))
    first, *pictures = filmed(scene, 41)
    changes = Changes(Area(EVERYWHERE, first.shape), first, 0)
    *before, after = (changes.since_last(picture, k / 25) == NEW for k, picture in enumerate(pictures))
    assert not np.any(before)
    assert after[200 // CELL, 300 // CELL]
    assert after.sum() <= 4


def test_a_busy_road_does_not_blind_the_change_map():
    road = np.full((64, 64), 100, np.uint8)
    changes = Changes(Area(EVERYWHERE, road.shape), road, 0)
    for number, grey in enumerate([250, 100, 0, 100] * 10 + [130]):
        assert (changes.since_last(np.full_like(road, grey), number / 25) == NEW).all()


def test_the_ghost_of_a_sign_that_has_passed_does_not_hide_the_next():
    ground = np.full((96, 320), 45, np.uint8)
    changes, noticed = Changes(Area(EVERYWHERE, ground.shape), ground, 0), np.zeros(6, int)
    for passing, poll in np.ndindex(6, 36):
        picture = ground.copy()
        if poll < 12:
            cv2.putText(picture, "OPENED ONE", (60 + 8 * poll, 50), cv2.FONT_HERSHEY_SIMPLEX, 0.35, 170, 1, cv2.LINE_AA)
        noticed[passing] += (changes.since_last(picture, 6 * passing + poll / 6) == NEW).any() and poll < 12
    assert noticed.min() >= 10


def test_a_road_is_not_searched_again_once_a_thing_has_left_it():
    road = filmed(textured(640, 360, sway_px=0), 1)[0]
    covered = road.copy()
    covered[64:288, 96:544] = 250
    pipeline = Pipeline()
    _, searched, _ = work(pipeline, as_frames([road] * 50 + [covered] * 4 + [road] * 21), Shed.SWEEP)
    assert searched[50:54].sum() > 200 * 400
    assert not searched[54:].any()


@pytest.mark.parametrize("has_sign", [False, True])
def test_a_place_that_keeps_changing_is_searched_less_often_unless_text_is_near(has_sign):
    rng, (picture,) = np.random.default_rng(0), filmed(sign_scene(["HARBOUR LANE"] * has_sign, 9), 1)
    pictures = [picture.copy() for _ in range(250)]
    for one in pictures:
        one[140:156, 140:180] = rng.integers(256)
    _, searched, _ = work(Pipeline(), as_frames(pictures), Shed.SWEEP)
    assert (np.count_nonzero(searched[125:]) > 12) == has_sign
    assert np.count_nonzero(searched[125:]) >= 4


def test_junk_raises_the_score_that_starts_a_line_and_text_lowers_it():
    (frame,), started = as_frames(sign_pictures(["WM 4820"], frames=1)), []

    def start(found, frame):
        started.append(line := Line(Track(found.box, frame), SimpleNamespace(reads=9)))
        return line

    def is_tried(score):
        box, count = Box(20 + len(started) % 14 * 20, 20 + len(started) // 14 * 12, 16, 4), len(started)
        admission.admit([Detection(box, score, True)], [], frame, 1)
        return len(started) > count

    admission = Admission(start, lambda _: True)
    while is_tried(0.8):
        admission.note_outcome(started[-1], 0.0, ended=True)
    assert 30 < len(started) < 60 and is_tried(0.9)
    for _ in range(8):
        admission.note_text()
    assert is_tried(0.7)


def test_signs_that_stay_cost_no_solves_and_only_the_slow_sweep():
    scene = textured()
    scene.signs += [Placed(draw_sign([text], BOLD), 300 * (k + 1), 360, 8) for k, text in enumerate(TEXTS)]
    events, searched, solves = work(Pipeline(), to_and_fro(filmed(scene, 40), 750))
    assert sorted(event.text for event in events) == TEXTS
    assert searched[250:].sum() < 20 * 150_000
    assert solves[250:].sum() <= 6


@pytest.mark.parametrize("text", ["KX64 PRT", "Please keep this gate closed at all times of the day"])
def test_a_sign_that_appears_in_a_quiet_picture_is_read_at_once_and_whole(text):
    scene = textured()
    quiet = filmed(scene, 20)
    scene.signs.append(Placed(draw_sign([text], BOLD), 700, 383, 7))
    pipeline = Pipeline()
    work(pipeline, to_and_fro(quiet, 229))
    later = [Frame(picture, 229 + k, (229 + k) / 25) for k, picture in enumerate(filmed(scene, 15))]
    assert [normalized_text(event.text) for event in work(pipeline, later)[0]] == [normalized_text(text)]


def test_a_change_to_a_sign_that_has_long_been_idle_is_read_within_a_second():
    before, after = (filmed(sign_scene([text], 8), 25) for text in ("SPACES 274", "SPACES 271"))
    pipeline = Pipeline()
    work(pipeline, to_and_fro(before, 720))
    events, _, _ = work(pipeline, [Frame(picture, 720 + k, (720 + k) / 25) for k, picture in enumerate(after)])
    assert [(event.type, event.text) for event in events] == [("text.end", "SPACES 274"), ("text.new", "SPACES 271")]


@pytest.mark.parametrize("hidden_at", range(375, 395, 5))
def test_a_sign_that_has_long_been_idle_may_be_hidden_for_four_seconds(hidden_at):
    shown, (bare,) = filmed(sign_scene(TEXTS[:1], 10), 25), filmed(sign_scene([]), 1)
    frames = (replace(f, luma=bare) if 0 <= f.index - hidden_at < 100 else f for f in to_and_fro(shown, 530))
    assert [event.type for event in read_frames(frames)] == ["text.new", "text.end"]


def test_a_sign_that_comes_into_focus_in_a_large_picture_is_read():
    scene = textured(sway_px=0)
    scene.signs.append(Placed(draw_sign(["KX64 PRT"], BOLD), 700, 383, 7))
    (sharp,) = filmed(scene, 1)

    def focused(blur_px):
        picture = sharp.copy()
        picture[360:410, 640:760] = cv2.GaussianBlur(sharp[360:410, 640:760], (0, 0), blur_px)
        return picture

    pictures = 200 * [focused(2.2)] + [focused(blur_px) for blur_px in np.linspace(2.2, 0.2, 25)] + 75 * [sharp]
    assert final_texts(read_frames(as_frames(pictures))) == ["KX64 PRT"]


def page(count):
    scene, texts = Scene(np.full((900, 1100), 215, np.float32)), [f"ROOM {2000 + number}" for number in range(count)]
    for number, text in enumerate(texts):
        line = draw_sign([text], replace(BOLD, opacity=0))
        scene.signs.append(Placed(line, 55 + 110 * (number % 10), 16 + 17.7 * (number // 10), 8))
    return scene, texts


def test_lines_that_wait_their_turn_are_read_when_the_source_ends():
    scene, texts = page(lines.MAX_FUSING + 60)
    assert (
        len(set(final_texts(read_frames(as_frames(filmed(scene, 1)), min_confidence=0))) & set(texts))
        >= len(texts) - 15
    )


def test_a_page_of_500_lines_is_read_within_the_budget_of_each_frame():
    (scene, texts), pipeline, fusing = page(500), Pipeline(), []

    def frames():
        for frame in to_and_fro(filmed(scene, 3), 150):
            yield frame
            fusing.append(sum(line.is_fusing for line in pipeline.lines))

    events, searched, solves = work(pipeline, frames())
    assert len({normalized_text(event.text) for event in events} & set(map(normalized_text, texts))) >= 485
    assert solves.max() <= builtin.MAX_READS
    assert max(fusing) <= lines.MAX_FUSING + builtin.MAX_READS
    assert searched[1:].max() <= 1.5 * scheduler.PIXELS_AT_ONCE


def test_a_picture_that_is_new_in_every_frame_keeps_to_the_budget():
    background = np.clip(textured(1920, 1080).background, 0, 255).astype(np.uint8)
    _, searched, _ = work(Pipeline(), as_frames(np.roll(background, 97 * k, axis=0) for k in range(100)))
    assert scheduler.PIXELS_AT_ONCE / 2 < searched[1:].max() <= scheduler.PIXELS_AT_ONCE + 1920 * 7 * CELL + 1e5
    assert searched[50:].sum() <= 2 * 2e6


def test_a_rejected_region_waits_longer_after_each_failure_unless_its_picture_changes():
    fence, sign = (as_frames(sign_pictures([text], frames=1))[0] for text in ("IIIIIIIIIIII", "WM 4820"))
    found, rejected, tried_s = (
        Detection(replace(sign_scene(["I"]).lines(0)[0].box, length=40), 0.7, True),
        RejectedRegions(),
        [],
    )
    for second in range(100):
        if attempt := rejected.attempt(found, replace(fence, pts_s=second)):
            rejected.add(attempt, second)
            tried_s.append(second)
    assert tried_s == [0, 1, 6, 31]
    assert rejected.attempt(found, replace(sign, pts_s=99))
    assert rejected.attempt(replace(found, score=0.9), replace(fence, pts_s=99))


def test_the_second_reader_is_asked_only_where_ours_is_unsure(ppocr_model):
    class Counted(PPOCR):
        asked = 0

        def probabilities(self, image):
            self.asked += 1
            return super().probabilities(image)

    clear, small = Counted(ppocr_model), Counted(ppocr_model)
    clear.asked = small.asked = 0  # Loading tries the net once.
    assert final_texts(read_frames(as_frames(sign_pictures(TEXTS[:2], 9)), second_reader=clear)) == TEXTS[:2]
    read_frames(as_frames(sign_pictures(["KX64 PRT", "7EKP254", "R36 YNU"], 3.2)), second_reader=small)
    assert clear.asked == 0 < small.asked


def test_each_step_of_shedding_leaves_out_more_and_still_reads_clear_signs():
    scene = sign_scene([*TEXTS, "7EKP254", "R36 YNU", "LM27 VZA"], 8)
    scene.signs[3:] = [replace(sign, height_px=2.7) for sign in scene.signs[3:]]
    frames, stats = as_frames(filmed(scene, 60)), []
    for shed in Shed:
        pipeline = Pipeline()
        assert {event.text for event in work(pipeline, frames, shed)[0]} >= set(TEXTS)
        stats.append(pipeline.stats)
    nothing, sweeps, solves = stats
    assert (nothing.shed_sweeps, nothing.shed_solves, sweeps.shed_solves) == (0, 0, 0)
    assert sweeps.shed_sweeps > 0 < solves.shed_solves
    assert sweeps.searched_pixels < nothing.searched_pixels / 2
    assert solves.solves < sweeps.solves


@pytest.mark.skipif(sys.platform != "linux", reason="finds processes through /proc")
def test_a_camera_that_falls_behind_sheds_and_says_so_once(tmp_path):
    camera = RtspCamera(tmp_path)
    with camera.running(sign_pictures(TEXTS[:1], frames=50)), daemon(tmp_path, camera.url()) as run:
        run.until(run.texts)
        (child,) = run.workers()
        labels = {"camera": "camera1"}

        def starved():
            for number, seconds in ((signal.SIGCONT, 0.001), (signal.SIGSTOP, 0.3)):
                os.kill(child, number)
                time.sleep(seconds)
            return run.metric("streamsr_shed_sweeps_total", **labels) > 0

        run.until(starved)
        os.kill(child, signal.SIGCONT)
        run.until(lambda: "shedding" in run.log())
        for stage in ("wait", "decode", "detect", "track", "reconstruct", "recognize", "publish"):
            count = run.metric("streamsr_stage_seconds_count", stage=stage, **labels)
            assert run.metric("streamsr_stage_seconds_bucket", stage=stage, le="+Inf", **labels) == count > 0
        run.stop()
    (line,) = (json.loads(line) for line in run.log().splitlines() if "shedding" in line)
    assert line["shed_sweeps"] > 0
    assert len(run.of_type("text.new")) == 1
