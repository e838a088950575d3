"""Plates with a stacked pair of letters, and with things that only look like one."""

import cv2
import numpy as np
import pytest

from streamsr.core.geometry import Box
from streamsr.core.text import normalized_text
from streamsr.recognize.stack import unstacked
from streamsr.simulate.sign import CAP, Style, lettering
from tests.filming import as_frames, final_texts, read_frames


def glyphs(text, scale=1.0):
    return cv2.resize(lettering(text, Style(weight=0.04)), None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


def stacked(halves):
    ink = np.zeros((2 * CAP, 16), np.float32)
    for half, middle in zip(halves, (17, 31), strict=True):
        rows, columns = half.shape
        ink[middle - rows // 2 :, 8 - columns // 2 :][:rows, :columns] += half
    return ink


def read_plate(*parts):
    ink = np.pad(np.hstack([np.pad(part, ((0, 0), (2, 2))) for part in parts]), 60)
    picture = (225 - 190 * cv2.GaussianBlur(ink, (0, 0), 0.5)).astype(np.uint8)
    return [normalized_text(text) for text in final_texts(read_frames(as_frames([picture] * 10)))]


@pytest.mark.parametrize("before, pair, after", [("3", "CM", "2847"), ("", "DV", "58213"), ("7429", "TK", "")])
def test_a_stacked_pair_is_read_in_its_place_from_the_top_down(before, pair, after):
    halves = stacked([glyphs(letter, 0.44) for letter in pair])
    parts = [glyphs(before)] if before else []
    assert read_plate(*parts, halves, *([glyphs(after)] if after else [])) == [normalized_text(before + pair + after)]


def test_two_seals_are_not_letters():
    seal = cv2.circle(np.zeros((13, 13), np.float32), (6, 6), 5, 1.0, 2)
    assert read_plate(glyphs("KS"), stacked([seal, seal]), glyphs("AT 482")) in ([], ["KSAT482"])


def test_a_colon_is_no_pair():
    colon = np.zeros((2 * CAP, 12), np.float32)
    colon[17:24, 3:9] = colon[29:36, 3:9] = 1
    picture = (225 - 190 * np.pad(np.hstack([glyphs("TANK 1"), colon, glyphs("95")]), 60)).astype(np.uint8)
    rows, columns = picture.shape
    box = Box((columns - 1) / 2, (rows - 1) / 2, columns - 120, CAP)
    assert unstacked(as_frames([picture])[0], box, True, "TANK 1:95") is None


@pytest.mark.parametrize("seed", range(4))
def test_any_specks_are_taken_without_an_error(seed):
    rng = np.random.default_rng(seed)
    for _ in range(200):
        picture = np.full((60, 200), 220, np.uint8)
        for x, y, height in zip(rng.integers(30, 170, 6), rng.integers(16, 34, 6), rng.integers(1, 9, 6), strict=True):
            picture[y : y + height, x : x + 8] = picture[y + height + 1 : y + 2 * height + 1, x : x + 8] = 30
        laid = unstacked(as_frames([picture])[0], Box(100, 30, 140, CAP), True, "12345")
        assert laid is None or laid[1].box.length > 0
