import cv2
import numpy as np
import pytest

from streamsr.core.frame import Frame
from streamsr.simulate.clips import sign_pictures
from streamsr.video.blind import BLIND_S, FROZEN_S, Blindness
from tools.rig.clips import cornered, encode, frames_of

SECONDS = round(FROZEN_S) + 40


def causes(tmp_path, pictures):
    """What a camera of two frames a second is reported as, after each frame, through H.264."""
    blindness = Blindness()
    frames = frames_of(encode(tmp_path / "clip.mp4", pictures, fps=2))
    return [blindness.see(frame) or blindness.cause([0.5]) for frame in frames]


def still_scene(count, noise):
    rng = np.random.default_rng(0)
    return [rng.normal(picture, noise).clip(0, 255).astype(np.uint8) for picture in cornered(count)]


def test_a_frozen_picture_is_reported_until_it_moves(tmp_path):
    live = still_scene(20, noise=3)
    found = causes(tmp_path, [*live, *2 * SECONDS * live[-1:], *(255 - picture for picture in live)])
    assert set(found[: 2 * round(FROZEN_S)]) == {None}
    assert set(found[-50:-20]) == {"its picture has been frozen for three minutes"}
    assert set(found[-15:]) == {None}


@pytest.mark.parametrize("alive", ["noise", "clock", "loop"])
def test_a_still_scene_has_not_frozen(tmp_path, alive):
    pictures = still_scene(2 * SECONDS, noise=2 if alive == "noise" else 0)
    for count, picture in enumerate(pictures):
        text = {"noise": "", "clock": str(count // 2), "loop": str(count // 2 % 5)}[alive]
        cv2.putText(picture, text, (2, 10), cv2.FONT_HERSHEY_SIMPLEX, 0.35, 255)
    assert set(causes(tmp_path, pictures)) == {None}


def blind_after(pictures):
    blindness = Blindness()
    return [blindness.see(Frame(picture, k, k)) or blindness.blind for k, picture in enumerate(pictures)]


def test_black_or_blank_for_a_minute_is_blind_and_a_still_scene_is_not():
    pictures = sign_pictures(["DOCK 7"], frames=1)
    rng, minute = np.random.default_rng(0), round(BLIND_S)
    dark = [rng.normal(20, 8, (360, 640)).clip(0).astype(np.uint8) for _ in range(minute + 1)]
    for picture in dark:
        cv2.putText(picture, "2027-01-02 07:00:00", (10, 25), cv2.FONT_HERSHEY_SIMPLEX, 0.6, 255, 2)
    assert blind_after([*dark, pictures[0]]) == [False] * minute + [True, False]
    assert blind_after([np.full((3, 2), 200, np.uint8)] * (minute + 1))[-1]
    lamp = np.zeros((1080, 1920), np.uint8)
    lamp[300:308, 900:930] = 120
    assert not any(blind_after([lamp] * 2 * minute) + blind_after([pictures[0]] * 2 * minute))
