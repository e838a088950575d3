"""Whole simulated clips in, events out. The font is one that the nets never saw."""

from collections import Counter
from dataclasses import replace

import cv2
import numpy as np
import pytest

from streamsr.core.geometry import similarity
from streamsr.core.text import normalized_text
from streamsr.inference.ppocr import PPOCR
from streamsr.simulate.camera import Camera
from streamsr.simulate.clips import sign_scene
from streamsr.simulate.scene import Placed, Scene
from streamsr.simulate.sign import SEGMENTS, Sign, Style, draw_sign
from tests.filming import as_frames, filmed, read_frames, read_scene

TEXTS = ["HARBOUR LANE", "KX64 PRT", "Goods entrance", "572 3948", "NO PARKING", "Platform 7"]


def said(events, kind="text.new"):
    return sorted(normalized_text(event.text) for event in events if event.type == kind)


def normalized_texts(*texts):
    return sorted(map(normalized_text, texts))


def test_each_line_is_one_sighting_with_its_place_and_size():
    scene = sign_scene(TEXTS, 7)
    events = read_scene(scene, 50)
    assert said(events) == said(events, "text.end") == normalized_texts(*TEXTS)
    assert set(Counter(event.id for event in events).values()) == {2}
    assert len({event.block for event in events}) == len(TEXTS)
    for event in events:
        (true,) = (
            line.box for line in scene.lines(event.frame) if normalized_text(line.text) == normalized_text(event.text)
        )
        assert np.abs(np.array(event.polygon) - true.corners()).max() < 3
        assert event.height_px == pytest.approx(7, rel=0.2)
        assert event.confidence >= 0.9
    assert max(event.pts for event in events if event.type == "text.new") < 1


def test_many_frames_read_what_one_frame_cannot():
    codes = ["KX64 PRT", "572 3948", "LM27 VZA", "HT-493-XC", "7EKP254", "R36 YNU"]  # no word list helps with these

    def right(frames):
        return set(said(read_frames(frames, min_confidence=0), "text.end")) & set(normalized_texts(*codes))

    frames = as_frames(filmed(sign_scene(codes, 2.8), 48))
    alone, fused = [right([frame]) for frame in frames[::6]], right(frames)
    assert max(len(read) for read in alone) <= 1
    assert len(fused) >= 5
    assert len(fused.difference(*alone)) >= 2


def test_the_second_reader_takes_part(ppocr_model):
    frames, second = as_frames(filmed(sign_scene(TEXTS, 4.5), 25)), PPOCR(ppocr_model)
    alone, together = read_frames(frames), read_frames(frames, second_reader=second)
    assert said(together) == normalized_texts(*TEXTS)
    assert sum(event.confidence for event in together) > sum(event.confidence for event in alone)


def test_a_scene_without_text_is_silent():
    assert read_scene(sign_scene([]), 40) == []


def test_still_text_before_a_fixed_camera_is_read_once():
    scene = sign_scene(TEXTS[:3], 8)
    events = read_scene(Scene(scene.background, scene.signs), 50, Camera(noise=0))
    assert said(events) == normalized_texts(*TEXTS[:3])
    assert max(event.pts for event in events if event.type == "text.new") < 1


def test_a_sign_that_something_passes_before_stays_one_sighting():
    scene = sign_scene(TEXTS[:3], 7)
    post = Sign(np.full((300, 130, 2), (60, 1), np.float32), ())
    scene.signs.append(Placed(post, -70, 120, 24, velocity=(5, 0), frames=range(10, 200)))
    assert said(read_scene(scene, 120)) == normalized_texts(*TEXTS[:3])


def test_a_sign_that_goes_away_ends_and_is_new_when_it_comes_back():
    scene = sign_scene(TEXTS[:1], 8)
    scene.signs = [replace(scene.signs[0], frames=frames) for frames in (range(20), range(160, 190))]
    assert [event.type for event in read_scene(scene, 190)] == ["text.new", "text.end"] * 2


@pytest.mark.parametrize("height_px, count", [(8, 25), (5, 50)])
def test_each_value_of_a_counter_is_its_own_sighting(height_px, count):
    values = ["4097", "4098", "4099", "4100"]
    scene = sign_scene([], seed=2)
    for k, value in enumerate(values):
        scene.signs.append(replace(sign_scene([value], height_px).signs[0], frames=range(count * k, count * (k + 1))))
    events = read_scene(scene, 4 * count)
    assert [(e.type, e.text) for e in events] == [(kind, v) for v in values for kind in ("text.new", "text.end")]


def test_the_lines_of_one_sign_share_a_block():
    events = read_scene(sign_scene(["KEEP GATE\nCLOSED", "Visitors"], 8), 25)
    blocks = {normalized_text(event.text): event.block for event in events}
    assert [text for text in blocks if text != normalized_text("Visitors")] == [
        normalized_text("KEEP GATE"),
        normalized_text("CLOSED"),
    ]
    assert (
        blocks[normalized_text("KEEP GATE")] == blocks[normalized_text("CLOSED")] != blocks[normalized_text("Visitors")]
    )


def test_text_that_slides_in_is_not_published_until_it_is_whole():
    scene = sign_scene(["572 3948"], 8)
    scene.signs[0] = replace(scene.signs[0], x=345, velocity=(-0.9, 0))
    assert {normalized_text(event.text) for event in read_scene(scene, 100)} == {normalized_text("572 3948")}


@pytest.mark.parametrize("height_px, degrees", [(9, 25), (9, 90), (9, -90), (9, 180), (30, 0)])
def test_text_need_not_be_small_or_level(height_px, degrees):
    scene = sign_scene(["Harbour Lane"], height_px)
    scene.signs[0] = replace(scene.signs[0], x=160, angle=np.radians(degrees))
    assert said(read_scene(scene, 25)) == normalized_texts("Harbour Lane")


@pytest.mark.parametrize("height_px", [10, 16])
def test_a_column_of_upright_characters_is_one_line(height_px):
    scene = sign_scene([])
    scene.signs.append(Placed(draw_sign(list("MSKU472938"), Style(weight=0.02, pitch=1.35)), 160, 120, height_px))
    assert said(read_scene(scene, 25)) == normalized_texts("MSKU472938")


def test_digits_that_also_read_upside_down_are_not_turned_over():
    assert said(read_scene(sign_scene(["696 889", "1081 66"], 8), 25)) == normalized_texts("696 889", "1081 66")


def test_a_point_and_a_sign_survive():
    assert {event.text for event in read_scene(sign_scene(["-12.5", "47.38"], 9), 25)} == {"-12.5", "47.38"}


READOUTS = ["14.26", "-3.8", "5907"]


def meters(height_px):
    scene = sign_scene([])
    for k, text in enumerate(READOUTS):
        scene.signs.append(Placed(draw_sign([text], Style(font=SEGMENTS)), 160, 60 * (k + 1), height_px))
    return scene


@pytest.mark.parametrize("height_px", [12, 20])
def test_the_point_and_sign_of_a_seven_segment_display_survive(height_px):
    assert said(read_scene(meters(height_px), 30)) == normalized_texts(*READOUTS)


def test_a_small_display_is_held_back_rather_than_published_without_its_point_or_sign():
    assert {"5907"} <= {normalized_text(event.text) for event in read_scene(meters(10), 30)} <= set(READOUTS)


@pytest.mark.parametrize("height_px", [9, 20])
def test_a_lone_character_is_read(height_px):
    assert said(read_scene(sign_scene(["4", "B", "2"], height_px), 30)) == normalized_texts("4", "B", "2")


def test_a_wide_space_does_not_split_a_line():
    assert said(read_scene(sign_scene(["MEAV   028964", "AB12   CDE"], 7), 30)) == normalized_texts(
        "MEAV 028964", "AB12 CDE"
    )


def test_dim_noisy_light_text_is_read():
    texts, scene = ["KX64 PRT", "NO PARKING"], sign_scene([])
    scene.background *= 0.1
    for k, text in enumerate(texts):
        scene.signs.append(Placed(draw_sign([text], Style(ink=60, paper=15, weight=0.03)), 160, 80 * (k + 1), 6))
    assert said(read_scene(scene, 50, Camera(noise=7))) == normalized_texts(*texts)


@pytest.mark.parametrize("rows", [120, 240, 360])
def test_text_half_as_high_as_the_picture_is_read(rows):
    sign = Placed(draw_sign(["B52"], Style(weight=0.02)), rows * 8 // 9, rows / 2, rows / 2)
    scene = Scene(np.full((rows, 2 * (rows * 8 // 9)), 120, np.float32), [sign])
    assert said(read_scene(scene, 20)) == normalized_texts("B52")


def test_a_long_line_that_the_lens_bends_is_read_to_its_ends():
    text = "Please keep this gate closed at all times of the day"
    scene = sign_scene([text], 7)
    scene.signs[0] = replace(scene.signs[0], x=160)
    ys, xs = np.indices(scene.background.shape, np.float32)
    bent = (cv2.remap(p, xs, ys + 5 * (xs / 120 - 4 / 3) ** 2, cv2.INTER_CUBIC) for p in filmed(scene, 25))
    assert said(read_frames(as_frames(bent))) == normalized_texts(text)


def test_frames_may_be_dropped_or_change_size():
    frames = as_frames(filmed(sign_scene(TEXTS[:2], 8), 75))
    later = [replace(frame, luma=cv2.resize(frame.luma, None, fx=2, fy=2)) for frame in frames[45:]]
    assert said(read_frames(frames[:45:3] + later)) == normalized_texts(*TEXTS[:2])


@pytest.mark.parametrize("shape", [(1, 1), (2, 300), (300, 3), (17, 33)])
def test_pictures_of_any_shape_are_accepted(shape):
    rng = np.random.default_rng(0)
    assert read_frames(as_frames(rng.integers(0, 256, (8, *shape), np.uint8))) == []


def test_a_panning_camera_reads_each_sign_once():
    scene = sign_scene(TEXTS[:3], 6)
    panning = Scene(scene.background, scene.signs, lambda frame: similarity(4.3 * frame - 230, 0.2 * frame))
    assert said(read_scene(panning, 110)) == normalized_texts(*TEXTS[:3])


@pytest.mark.parametrize(
    "stamp, x, y",
    [
        ("2031-04-17 09:26:5{}", 90, 14),
        ("17/04/2031 Thu 9:26:5{} AM", 205, 14),
        ("Apr 17, 2031 09:26:5{}", 100, 226),
        ("17.04.2031 09.26.5{}", 230, 226),
    ],
)
def test_the_cameras_own_clock_is_published_only_when_asked_for(stamp, x, y):
    scene = sign_scene(["14:35"], 9)
    scene = Scene(scene.background, scene.signs)
    for second in range(2):
        clock = draw_sign([stamp.format(second)], Style(ink=250, paper=0, opacity=0, trim="outline", weight=0.03))
        scene.signs.append(Placed(clock, x, y, 10, frames=range(25 * second, 25 * second + 25)))
    assert said(read_scene(scene, 50)) == normalized_texts("14:35")
    assert any("2031" in event.text for event in read_scene(scene, 50, camera_clock=True, min_confidence=0.3))


def test_a_sign_that_blinks_is_not_told_again_by_the_line_that_lost_it():
    scene = sign_scene(TEXTS[:1], 8)
    scene.signs = [replace(scene.signs[0], frames=range(start, start + 20)) for start in (0, 26, 55)]
    assert said(read_scene(scene, 75)) == normalized_texts(TEXTS[0])


def board(texts, frames_each):
    """A display of one size, on which the text changes."""
    scene = sign_scene([])
    blank = Sign(np.full((110, 420, 2), (220, 1), np.float32), ())
    scene.signs.append(Placed(blank, 160, 120, 9))
    for k, text in enumerate(texts):
        sign = draw_sign(text.split("\n"), Style(weight=0.02, spacing=0.04))
        left = 100 + sign.texels.shape[1] * 9 / 48
        scene.signs.append(Placed(sign, left, 120, 9, frames=range(k * frames_each, (k + 1) * frames_each)))
    return scene


@pytest.mark.parametrize(
    "texts", [("LANE CLOSED", "LANE OPEN", "LANE CLOSED"), ("SPACES 10", "SPACES 9", "SPACES 10"), ("274", "2743")]
)
def test_a_change_to_a_similar_text_is_a_new_sighting(texts):
    events = read_scene(board(texts, 50), 50 * len(texts))
    expected = [(kind, normalized_text(text)) for text in texts for kind in ("text.new", "text.end")]
    assert [(event.type, normalized_text(event.text)) for event in events] == expected


def test_every_sighting_ends_when_a_board_of_two_rows_changes():
    events = read_scene(board(["LONDON\nBRISTOL PARKWAY", "BRISTOL\n."], 40), 80)
    assert len(said(events)) >= 2
    assert Counter(e.id for e in events if e.type == "text.new") == Counter(
        e.id for e in events if e.type == "text.end"
    )


def test_a_slow_change_is_noticed():
    before, after = (filmed(board([text], 300), 300) for text in ("PRICE 4097", "PRICE 4037"))
    shares = np.clip((np.arange(300) - 40) / 200, 0, 1)
    fading = [cv2.addWeighted(a, 1 - share, b, share, 0) for a, b, share in zip(before, after, shares, strict=True)]
    assert said(read_frames(as_frames(fading))) == normalized_texts("PRICE 4097", "PRICE 4037")


def test_a_short_blackout_at_one_frame_a_second_makes_no_repeat():
    pictures = filmed(sign_scene(TEXTS[:1], 9), 24)
    pictures[10:13] = [np.zeros_like(pictures[0])] * 3
    assert said(read_frames(replace(frame, pts_s=frame.index) for frame in as_frames(pictures))) == normalized_texts(
        TEXTS[0]
    )
