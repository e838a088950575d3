import numpy as np
import pytest

from streamsr.config.camera import CameraConfig
from streamsr.core.frame import Frame
from streamsr.core.geometry import similarity
from streamsr.recognize.number import value_of
from streamsr.simulate.camera import Camera, film
from streamsr.simulate.scene import Placed, Scene, landscape, sway
from streamsr.simulate.sign import SEGMENTS, Style, draw_sign
from streamsr.worker.analyzer import Analyzer
from streamsr.worker.job import Job
from tools.accuracy.jobs import analyzed, frames_of

FPS, BOX = 20, [100, 100, 120, 40]
LED = Style(font=SEGMENTS, ink=235, paper=25, margin=(4, 1))


def display(*stages, style=LED, motion=None):
    """Each stage is a text, which is blank if it is empty, and its seconds."""
    rng, start = np.random.default_rng(0), 0
    scene = Scene(landscape(rng, 320, 240), motion=motion or (lambda _: similarity()))
    for text, seconds in stages:
        frames = range(start, start := start + round(FPS * seconds))
        sign = draw_sign([text or "8"], style if text else Style(ink=25, paper=25, margin=(4, 1)))
        scene.signs.append(Placed(sign, 160, 120, 22, frames=frames))
    return list(film(scene, Camera(), start, rng))


def series(pictures, fps=FPS, **keys):
    frames = (Frame(picture, index, index / fps) for index, picture in enumerate(pictures))
    return analyzed(frames, CameraConfig(url="-", values={"oven": {"box": BOX, **keys}}))


def values(pictures, **keys):
    return [event.value for event in series(pictures, **keys)]


def test_each_change_is_one_event_and_a_blank_display_is_null_after_five_seconds():
    events = series(display(("86.1", 1), ("86.4", 1), ("-  18.5", 1), ("", 6), ("7", 1)), unit="°C")
    assert [(one.value, one.unit) for one in events] == [(value, "°C") for value in (86.1, 86.4, -18.5, None, 7)]
    assert events[1].pts < 1.5 and 7.9 < events[3].pts < 8.5


def test_the_thawing_freezer_of_the_benchmark(bench):
    camera = CameraConfig(url="-", values={"freezer": {"box": [175, 103, 130, 44]}})
    events = analyzed(frames_of(bench / "jobs" / "thaw.mp4"), camera)
    assert [event.value for event in events] == [-21.0, -7.4, -17.7, -3.4, -8.2, -3.6, -19.1, None]


@pytest.mark.parametrize("kind", ["digits", "bands", "whole"])
def test_a_flickering_display_gives_no_null_and_no_half_digits(kind):
    pictures, rng = display(("2468", 7), ("2478", 4)), np.random.default_rng(1)
    for picture in pictures:
        first = rng.integers(4)
        if kind == "digits":
            picture[105:135, 124 + 18 * first : 142 + 18 * first] = 25
        elif kind == "bands":
            picture[106 + 7 * first : 114 + 7 * first, 110:210] = 25
        elif first < 2:
            picture[105:135, 110:210] = 25
    assert values(pictures) == [2468, 2478]


def test_a_display_that_changes_ten_times_a_second_gives_few_events_and_only_what_it_showed():
    shown = [str(number) for number in range(2300, 2380)]
    read = values(display(*((text, 0.1) for text in shown), (shown[-1], 2)))
    assert 4 <= len(read) <= 14 and read[-1] == 2379
    assert read == sorted(read) and set(read) <= set(map(float, shown))


def test_a_camera_that_gives_one_frame_a_second_misses_no_value():
    assert values(display(("71", 1), ("95", 1), ("72", 1), ("96", 1))[FPS // 2 :: FPS], fps=1)[-3:] == [95, 72, 96]


def test_the_box_follows_a_camera_that_sways_and_is_nudged():
    swaying = sway(np.random.default_rng(0), 3)
    pictures = display(
        ("53.2", 2), ("57.9", 2), motion=lambda frame: similarity(*(35, -22) * np.array(frame > 30)) @ swaying(frame)
    )
    assert values(pictures) == [53.2, 57.9]


@pytest.mark.parametrize(("text", "font"), [("-7.5", SEGMENTS), ("-2", None), ("7.2", None), ("0", SEGMENTS)])
def test_a_point_beside_a_stem_and_the_diagonal_of_a_digit_mislead_no_reading(text, font):
    assert values(display((text, 0.5), style=Style(font=font, margin=(4, 1)))) == [float(text)]


def test_decimals_limits_and_a_counter():
    assert values(display(("1234", 1)), decimals=2) == [12.34]
    assert values(display(("45", 1), ("945", 1), ("46", 1)), max=100) == [45, 46]
    assert values(display(("4056", 1), ("4036", 1), ("4057", 1)), counter=True) == [4056, 4057]


def test_a_counters_last_drum_may_stand_between_two_digits():
    before, after = (display((text, 0.05), style=Style(margin=(4, 1), spacing=0.2))[0] for text in ("4055", "4056"))
    drum, pictures = np.vstack([before[106:134, 181:210], after[106:134, 181:210]]), []
    for turned in (0, 4, 8, 11, 14, 14, 14, 14, 14, 14, 17, 20, 24, 28, 28):
        pictures += [before.copy()] * FPS
        pictures[-1][106:134, 181:210] = drum[turned : turned + 28]
    assert values(pictures, counter=True) == [4055, 4056]


@pytest.mark.parametrize("word", ["OFF", "Err", "E 05", "LO", "12:45"])
def test_a_word_or_a_time_is_no_value(word):
    assert values(display((word, 1), style=Style(margin=(4, 1)))) == []


def test_a_still_display_is_read_once_and_nothing_else_is_searched():
    analyzer = Analyzer(Job(CameraConfig(url="-", values={"oven": {"box": BOX}, "far": {"box": [900, 0, 9, 9]}})))
    warnings = [
        warning
        for index, picture in enumerate(display(("86.1", 4)))
        for warning in analyzer.process(Frame(picture, index, index / FPS)).warnings
    ]
    assert (analyzer.stats.readings, analyzer.stats.searched_pixels) == (1, 0)
    assert warnings == ["the box of far lies outside the 320x240 picture"]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("-0.0", 0),
        ("1,5", 1.5),
        ("0,953", 0.953),
        ("1.234", 1.234),
        ("1,234", None),
        ("1,234.5", 1234.5),
        ("5.9.00", None),
    ],
)
def test_a_number_that_could_be_read_two_ways_has_no_value(text, value):
    assert value_of(text, None) == value
