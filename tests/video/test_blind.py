import cv2
import numpy as np
import pytest

from streamsr.video.blind import FROZEN_S, Blindness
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
