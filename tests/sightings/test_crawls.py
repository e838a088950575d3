"""Each item of a crawl is one sighting, and no piece of one is."""

import cv2
import numpy as np
import pytest

from streamsr.api import frames_of
from streamsr.core.geometry import Box
from streamsr.core.text import normalized_text
from streamsr.simulate.codec import compressed
from streamsr.simulate.scene import landscape
from streamsr.track.scroll import find_scroll
from tests.filming import as_frames, read_frames

ITEMS = "COUNCIL CLOSES THE HARBOUR BRIDGE FOR THE WINTER", "MARKET OPENS", "RIVER IS HIGH"
GROUND = cv2.resize(landscape(np.random.default_rng(0), 400, 200), (400, 120)).astype(np.float32)


def tape(items, gap_px=24, bullets=False):
    """The ink of the items, with capitals 12 pixels high. The first starts at column 400."""
    ink, x = np.zeros((90, 6000), np.uint8), 1200
    for item in items:
        cv2.putText(ink, item, (x, 63), cv2.FONT_HERSHEY_SIMPLEX, 1.65, 255, 5, cv2.LINE_AA)
        x = np.flatnonzero(ink.any(axis=0))[-1] + 3 * gap_px
        if bullets:
            cv2.circle(ink, (x - 3 * gap_px // 2, 45), 8, 255, -1)
    return cv2.resize(ink, None, fx=1 / 3, fy=1 / 3, interpolation=cv2.INTER_AREA) / np.float32(255)


def shown(ink, starts, window=(90, 330), greys=(30, 230), light=lambda _: 1):
    """Pictures in which the window shows the tape from each of these columns."""
    (left, right), (ground, text) = window, greys
    for number, start in enumerate(starts):
        picture = GROUND.copy()
        picture[70:100, left:right] = ground + (text - ground) * ink[:, start : start + right - left]
        yield (picture * light(number)).astype(np.uint8)


def published(pictures):
    events = read_frames(frames_of(compressed(list(pictures)), 1 / 25))
    return [normalized_text(event.text) for event in events if event.type != "text.end"]


def expected(items):
    return [*map(normalized_text, items)]


@pytest.mark.parametrize(("window", "greys"), [((0, 400), (220, 20)), ((90, 330), (30, 230))])
def test_each_item_is_one_sighting_though_wider_than_the_window(window, greys):
    first = 400 - window[1] + window[0]
    assert published(shown(tape(ITEMS), range(first, first + 950, 6), window, greys)) == expected(ITEMS)


def test_an_item_whose_start_was_never_seen_is_not_published():
    assert published(shown(tape(ITEMS), range(520, 1100, 6))) == expected(ITEMS[1:])


def test_a_crawl_may_rest_first_move_in_jerks_and_dim():
    steps = [0] * 25 + [0, 12, 6, 0, 0, 12, 12] * 17
    pictures = shown(tape(ITEMS), 395 + np.cumsum(steps), light=lambda number: 0.4 if 50 < number < 90 else 1)
    at_rest, *items = published(pictures)  # Nothing shows that the text goes on, until it moves.
    assert items == expected(ITEMS) and items[0].startswith(at_rest)


def test_a_crawl_of_dots_in_a_bright_frame_is_read_while_the_camera_drifts():
    dots = cv2.resize(tape(ITEMS[1:]), None, fx=2 / 3, fy=2 / 3, interpolation=cv2.INTER_AREA)[5:16] > 0.45
    lamp = cv2.circle(np.zeros((5, 5), np.float32), (2, 2), 2, 1, -1)

    def picture(step):
        shown = np.full((120, 400), 200, np.float32)
        shown[30:85, 50:350] = 30 + np.kron(30 + 190 * dots[:, 230 + step : 290 + step], lamp)
        return cv2.warpAffine(shown, np.array([[1, 0, 0], [0, 1, step / 10]]), (400, 120), borderValue=200)

    assert published(picture(step).astype(np.uint8) for step in range(0, 230, 2)) == expected(ITEMS[1:])


def test_bullets_part_the_items():
    assert published(shown(tape(ITEMS[1:], 17, bullets=True), range(160, 560, 6))) == expected(ITEMS[1:])


@pytest.mark.parametrize("start", range(172, 220, 6))
def test_the_window_ends_where_the_text_comes_in(start):
    earlier, later = shown(tape(ITEMS), (start, start + 30))
    window = find_scroll(Box(310, 85, 36, 11), *as_frames([earlier] * 5 + [later])[::5]).window
    assert 320 < window.x + window.length / 2 < 335


def test_text_on_a_thing_that_moves_does_not_scroll():
    line = Box(200, 85, 100, 12)
    earlier, later = shown(tape(ITEMS), (400, 420))
    scroll = find_scroll(line, *as_frames([earlier] * 5 + [later])[::5])
    assert scroll.caps_per_s == pytest.approx(20 / 12 / 0.2, rel=0.1)
    assert not find_scroll(line, *as_frames([earlier] * 5 + [np.roll(earlier, -20, axis=1)])[::5])
