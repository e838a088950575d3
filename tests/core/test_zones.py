"""Zones and masks."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamsr.config.methods import Methods
from streamsr.core.geometry import Box
from streamsr.core.zones import CELL, Area, Zones
from streamsr.pipeline import Pipeline
from streamsr.simulate.clips import sign_scene
from streamsr.simulate.codec import write_clip
from tests.filming import as_frames, filmed, final_texts, read_frames, read_scene
from tools.rig.commands import daemon

TOP, MIDDLE, BOTTOM = TEXTS = ["HARBOUR LANE", "NO PARKING", "Platform 7"]


def band(top, bottom):
    return [[0, top], [320, top], [320, bottom], [0, bottom]]


@pytest.fixture(scope="module")
def frames():
    return as_frames(filmed(sign_scene(TEXTS, 8), 20))


@pytest.mark.parametrize(
    "zones, expected",
    [
        (Zones([band(100, 140)]), [MIDDLE]),
        (Zones([band(40, 80), band(160, 200)]), [TOP, BOTTOM]),
        (Zones(masks=[band(100, 140)]), [TOP, BOTTOM]),
        (Zones([band(0, 150)], [band(50, 70)]), [MIDDLE]),
        (Zones([[[0, 0.6], [1, 0.6], [1, 1], [0, 1]]]), [BOTTOM]),
        (Zones([[[110, 100], [210, 100], [160, 150]]]), [MIDDLE]),
        (Zones([band(400, 500)]), []),
        (Zones(masks=[band(0, 240)]), []),
    ],
)
def test_only_lines_in_a_zone_and_outside_the_masks_are_read(frames, zones, expected):
    assert final_texts(read_frames(frames, zones=zones)) == expected


def test_mser_keeps_to_the_zones_too(frames):
    events = read_frames(frames, zones=Zones([band(100, 140)]), methods=Methods(detector="mser"))
    assert final_texts(events) == [MIDDLE]


def test_a_line_longer_than_its_zone_is_read_whole():
    scene = sign_scene(["Please keep this gate closed"], 8)
    scene.signs[0] = replace(scene.signs[0], x=176)
    zones = Zones([[[165, 100], [188, 100], [188, 140], [165, 140]]])
    assert final_texts(read_scene(scene, 20, zones=zones)) == ["Please keep this gate closed"]


def test_a_line_that_leaves_its_zone_is_followed_no_further():
    scene = sign_scene([TOP], 8)
    scene.signs[0] = replace(scene.signs[0], y=30, velocity=(0, 2))
    new, end = read_scene(scene, 90, zones=Zones([band(80, 150)]))
    assert all(80 <= np.mean(event.polygon, axis=0)[1] <= 155 for event in (new, end))


def test_what_changes_outside_a_zone_is_not_searched():
    noise = np.random.default_rng(0).integers(0, 256, (40, 720, 1280), np.uint8)
    calm = np.full_like(noise, 128)
    calm[:, :64, :64] = noise[:, :64, :64] = noise[0, :64, :64]
    noise[:, :128, :128] = calm[:, :128, :128]

    def searched(pictures):
        pipeline = Pipeline(zones=Zones([[[0, 0], [60, 0], [60, 60], [0, 60]]]))
        list(pipeline.run(as_frames(pictures)))
        return pipeline.stats.searched_pixels

    assert searched(noise) <= 1.1 * searched(calm) < noise[0].size / 2


corners = st.tuples(st.integers(0, 400), st.integers(2, 300))


@settings(derandomize=True, deadline=None)
@given(st.lists(corners, min_size=3, max_size=6), st.integers(0, 319), st.integers(0, 239))
def test_every_place_well_inside_a_zone_is_in_a_cell_that_is_searched(polygon, x, y):
    area = Area(Zones([polygon]), (240, 320))
    near = [area.holds(Box(x + dx, y + dy, 1, 1)) for dx in (-4, 0, 4) for dy in (-4, 0, 4)]
    assert area.cells[y // CELL, x // CELL] or not all(near)


def test_the_daemon_takes_zones_from_its_config_and_says_what_it_cannot_use(tmp_path, frames):
    write_clip(tmp_path / "signs.mp4", [frame.luma for frame in frames])
    settings = f"zones.drive = {band(0, 150)}\nmasks = {[band(50, 70), band(900, 950)]}\nhwaccel = 'cuda:99'"
    (tmp_path / "streamsr.toml").write_text(f"[cameras.gate]\nurl = 'signs.mp4'\n{settings}")
    with daemon(tmp_path, "--config", tmp_path / "streamsr.toml") as run:
        run.until(lambda: run.of_type("camera.offline"))
        run.stop()
    assert run.texts() == {MIDDLE}
    assert run.log().count("a zone or mask lies outside the 320x240 picture") == 1
    assert run.log().index("no hardware decoding; using the CPU") < run.log().index("camera online")
