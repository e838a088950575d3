"""The live view gives each line's reading, or the true reason why there is none."""

from collections import deque
from dataclasses import replace
from itertools import islice

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from streamsr.core.geometry import similarity
from streamsr.core.view import Trial, ViewRequest
from streamsr.pipeline import Pipeline
from streamsr.render.live_view import LiveView
from streamsr.simulate.camera import Camera
from streamsr.simulate.clips import sign_scene
from streamsr.video.decode import Video
from streamsr.video.source import locate
from tests.filming import as_frames, filmed
from tools.rig import require

CODE = ["KX84 8RB"]


def last_view(frames, trial_box=None):
    requests, pipeline = deque(maxlen=1), Pipeline()
    live = LiveView(requests, lambda frame, box: f"{frame.index} {box[0]}")
    for frame in frames:
        pipeline.process(frame)
        if frame.index == 0:
            assert live.view(pipeline, frame) is None
        requests.append(ViewRequest(trial_box))
        view = live.view(pipeline, frame)
    return view


def states(pictures):
    return {line.state for line in last_view(as_frames(pictures)).lines} - {"reading"}


def lettered(text, x=40, y=110, blur_px=0.6):
    try:
        font = ImageFont.truetype("NotoSans-Bold.ttf", 22)
    except OSError:
        require(False, "fonts-noto-core")
    picture = Image.new("L", (320, 240), 220)
    ImageDraw.Draw(picture).text((x, y), text, 30, font)
    return cv2.GaussianBlur(np.array(picture), (0, 0), blur_px)


def test_a_fault_of_the_picture_is_named():
    still, brief = sign_scene(CODE, 3), sign_scene(CODE, 3)
    still.motion = lambda _: similarity()
    brief.signs[0] = replace(brief.signs[0], frames=range(5))
    assert states(filmed(sign_scene(CODE, 9), 30)) == {"read"}
    assert states(filmed(sign_scene(CODE, 2.3), 40)) == {"too small"}
    assert states(filmed(sign_scene(CODE, 6), 40, Camera(blur_px=1.7))) == {"too blurred"}
    assert states(filmed(still, 40)) == {"no motion to fuse"}
    assert states(filmed(brief, 40)) == {"too brief"}


def test_a_sign_too_blurred_for_any_reading_is_marked():
    assert states(filmed(sign_scene(CODE, 24), 30, Camera(blur_px=8))) == {"too blurred"}


@pytest.mark.parametrize(
    ("text", "place", "reason"),
    [
        ("ПРОЕЗД ЗАКРЫТ", {}, "unknown characters"),
        ("2031-05-06 10:20:30", {"y": 2}, "camera clock"),
    ],
)
def test_sharp_text_is_never_called_blurred(text, place, reason):
    assert states([lettered(text, **place)] * 40) == {reason}


def test_a_sign_that_is_only_coming_in_is_cut_by_the_edge():
    assert states([lettered("DELIVERIES ONLY", x) for x in range(200, 150, -1)]) == {"cut by the edge"}


def test_what_is_left_of_a_covered_sign_is_partly_hidden():
    whole = lettered("NORTH GATE CLOSED")
    covered = whole.copy()
    covered[60:200, 172:] = 70
    assert states([whole] * 25 + [covered] * 35) == {"partly hidden"}


def test_the_benchmarks_unread_signs(bench):
    with Video(locate(str(bench / "jobs" / "unread.mp4"))) as video:
        lines = last_view(islice(video, 45)).lines
    by_place = {(round(line.polygon[0][1] / 80), line.polygon[0][0] > 200): line.state for line in lines}
    assert (by_place[0, False], by_place[1, True]) == ("camera clock", "read")
    assert (by_place[2, False], by_place[2, True]) == ("cut by the edge", "unknown characters")
    assert [line.state in ("read", "too blurred") for line in lines if line.polygon[0][1] > 200] == [True] * 3


def test_a_trial_box_is_read_in_the_frame_that_is_shown():
    view = last_view(as_frames([np.zeros((64, 64), np.uint8)] * 3), [1, 2, 30, 10])
    assert view.trial == Trial([1, 2, 30, 10], "2 1")
