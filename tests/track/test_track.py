"""Registration and the window."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from streamsr.core.geometry import inverse, resizing, similarity
from streamsr.simulate.camera import Camera
from streamsr.simulate.clips import sign_scene
from streamsr.simulate.scene import Scene
from streamsr.track.track import Track
from streamsr.track.window import CAPACITY
from tests.filming import as_frames, filmed, tracked

CLEAN = Camera(noise=0)


def error_px(scene, steps):
    """The root mean square error of the shifts. A constant offset only moves the grid, and blurs nothing."""
    errors = []
    for index, track in steps:
        assert track.seen_index == index
        true = scene.lines(index)[0].box
        errors.append((track.box.x - true.x, track.box.y - true.y))
    assert np.abs(np.mean(errors, axis=0)).max() < 0.3
    return np.sqrt(np.var(errors, axis=0).sum())


@pytest.mark.parametrize("height_px", [3, 4.5, 7])
@pytest.mark.parametrize("seed", range(3))
def test_clean_text_is_registered_within_a_twentieth_of_a_pixel(height_px, seed):
    scene = sign_scene(["Harbour Lane 27"], height_px, seed)
    assert error_px(scene, tracked(scene, 40, CLEAN)) < 0.05


def test_a_fast_line_that_grows_is_followed():
    scene = sign_scene(["KX61 PRT"], 4)
    scene.signs[0] = replace(scene.signs[0], x=30, velocity=(7.3, -1.4), growth=0.02)
    assert error_px(scene, tracked(scene, 30)) < 0.4


def test_a_long_line_that_turns_in_perspective_stays_aligned_to_its_ends():
    text, zoom = "Please keep this gate closed at all times, day and night", 3
    scene = sign_scene([text], 5 * zoom)
    scene = Scene(np.full((120, 900), 128, np.float32), [replace(scene.signs[0], x=450, y=60, angle=0)], scene.motion)
    to_centre, shrink = similarity(-450, -60), resizing(1 / zoom, 1 / zoom)

    def turned(index, picture):
        view = inverse(to_centre) @ np.array([[1, 0, 0], [0, 1, 0], [6e-6 * index, 0, 1]]) @ to_centre
        large = cv2.warpPerspective(picture, view, (900, 120), borderMode=cv2.BORDER_REPLICATE)
        return cv2.resize(large, (300, 40), interpolation=cv2.INTER_AREA)

    first, *rest = as_frames(turned(*item) for item in enumerate(filmed(scene, 30, Camera(blur_px=1, noise=0))))
    track = Track(scene.lines(0)[0].box.mapped(shrink), first)
    assert all(track.update(frame) for frame in rest)
    assert track.window.observations[-1].fit.residual < 0.05


def test_a_blurred_frame_weighs_less_than_a_sharp_one():
    def every_fourth_blurred(pictures):
        return as_frames(cv2.GaussianBlur(p, (0, 0), 0.7) if k % 4 == 3 else p for k, p in enumerate(pictures))

    *_, (_, track) = tracked(sign_scene(["Harbour Lane 27"], 5), 24, make_frames=every_fourth_blurred)
    weights = np.array([seen.weight for seen in track.window.observations])
    assert len(weights) == 24
    assert weights[3::4].mean() < 0.7 * weights[2::4].mean()


def test_fields_are_registered_where_their_rows_lie():
    def fields(pictures):
        return [replace(frame, step=(1, 2), origin=(0, frame.index % 2)) for frame in as_frames(pictures)]

    scene = sign_scene(["Harbour Lane 27"], 6)
    assert error_px(scene, tracked(scene, 30, CLEAN, fields)) < 0.15


def test_a_frame_in_which_one_digit_has_changed_is_not_fused():
    before, after = (as_frames(filmed(sign_scene([text], 5), 24)) for text in ("40716", "40216"))
    track = Track(sign_scene(["40716"], 5).lines(0)[0].box, before[0])
    assert all(track.update(frame) for frame in before[1:20])
    assert not any(track.update(frame) for frame in after[20:])


def test_a_large_digit_that_fades_into_another_ends_a_young_track():
    before, after = (filmed(sign_scene([text], 14), 12) for text in ("40716 8", "40716 0"))
    shares = np.clip(np.arange(-2, 10) / 4, 0, 1)
    first, *rest = as_frames(map(lambda a, b, k: cv2.addWeighted(a, 1 - k, b, k, 0), before, after, shares))
    track = Track(sign_scene(["40716 8"], 14).lines(0)[0].box, first)
    found = [track.update(frame) for frame in rest]
    assert all(found[:2]) and not any(found[4:])


def test_repeated_pixels_count_once():
    scene = sign_scene(["STILL"], 6)
    *_, (_, track) = tracked(Scene(scene.background, scene.signs), 20, CLEAN)
    assert track.hits == 19
    assert len(track.window) <= 2


def test_the_window_is_bounded_and_its_sums_are_those_of_what_it_holds():
    *_, (_, track) = tracked(sign_scene(["WINDOW"], 4), 2 * CAPACITY)
    window = track.window
    total, weights = window.total.copy(), window.weights.copy()
    window.move(window.grid, similarity())
    assert len(window) == CAPACITY < window.added
    assert total == pytest.approx(window.total, abs=1e-6)
    assert weights == pytest.approx(window.weights, abs=1e-9)


def test_offsets_gathered_in_motion_outlast_a_long_stop():
    scene = sign_scene(["WINDOW"], 4)
    stopping = Scene(scene.background, scene.signs, lambda frame: scene.motion(min(frame, 30)))
    offsets = [track.window.offsets for _, track in tracked(stopping, 30 + 2 * CAPACITY)]
    assert offsets[-1] >= offsets[30] > 8
