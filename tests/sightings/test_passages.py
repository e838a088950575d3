import random

import numpy as np
import pytest

from streamsr.config.camera import CameraConfig
from streamsr.core.frame import Frame
from streamsr.simulate.camera import Camera, film
from streamsr.simulate.clips import sign_scene
from streamsr.simulate.scene import Scene, landscape
from tools.accuracy.jobs import analyzed, frames_of
from tools.accuracy.vehicles import FPS, HEIGHT, WIDTH, ZONES, Driven, front, trial

GATE = CameraConfig(url="-", plates=["GB", "DE"], zones=ZONES)
IN, OUT = ["street", "yard"], ["yard", "street"]


def passages(frames, camera=GATE):
    return [event for event in analyzed(frames, camera) if event.type == "passage"]


def driven(plate, *stages, height_px=9, camera=None, seed=0):
    """Each stage is a number of frames, and the rows that the vehicle goes from and to in them."""
    rows = [row for count, first, last in stages for row in np.linspace(first, last, count).tolist()]
    vehicle = Driven(front(random.Random(seed), plate), WIDTH / 2, 0, height_px, frames=range(len(rows)), rows=rows)
    scene = Scene(landscape(np.random.default_rng(0), WIDTH, HEIGHT), [vehicle])
    return timed(film(scene, camera or Camera(), len(rows), np.random.default_rng(0)))


def timed(pictures):
    return (Frame(picture, index, index / FPS) for index, picture in enumerate(pictures))


@pytest.mark.parametrize(
    ("clip", "expected"),
    [
        ("gate", [("RK77 ZCE", OUT), ("AE26 KEK", IN), ("UP52 GME", IN), ("FV63 YKA", IN), ("VC97 AAX", OUT)]),
        ("tailgate", [("TM HG 935", ["yard"]), ("TM KF 234", ["yard"]), ("XR HG 935", ["yard"])]),
    ],
)
def test_each_vehicle_of_the_benchmark_is_one_passage(bench, clip, expected):
    found = passages(frames_of(bench / "jobs" / f"{clip}.mp4"))
    assert [(one.plate, one.zones) for one in found] == expected


def test_a_sample_of_the_simulated_traffic():
    assert trial(seed=2000, count=6, second_reader=None) == {
        "vehicles": 6,
        "once": 6,
        "right": 6,
        "way": 6,
        "listed": 0,
    }


def test_a_vehicle_that_parks_and_is_hidden_there_is_one_passage_with_its_lettering():
    away = 8 * FPS, -200, -200
    stages = (20, -30, 160), (5 * FPS, 160, 160), away, (2 * FPS, 160, 160), (20, 160, 360)
    (passage,) = passages(driven("AB12 CDE", *stages, seed=4))
    assert (passage.plate, passage.text, passage.country, passage.zones) == ("AB12 CDE", "AB12 CDE", "GB", IN)
    assert len({line["text"] for line in passage.lines}) > 1
    assert passage.first_seen < 1 and passage.last_seen > 16


def test_a_vehicle_that_turns_back_enters_its_first_zone_again():
    (passage,) = passages(driven("AB12/CDE", (25, -30, 230), (25, 230, -40)))
    assert (passage.plate, passage.zones) == ("AB12 CDE", ["street", "yard", "street"])


def test_a_plate_that_cannot_be_read_is_still_a_passage():
    (passage,) = passages(driven("AB12 CDE", (60, -20, 340), height_px=6, camera=Camera(blur_px=1.7)))
    assert (passage.plate, passage.lines, passage.zones) == (None, [], IN)


def test_without_plates_a_passage_has_all_its_lines():
    (passage,) = passages(driven("AB12/CDE", (40, -30, 350)), CameraConfig(url="-"))
    assert (passage.plate, passage.text, passage.zones) == (None, "AB12 CDE", [])


def test_a_sign_before_a_swaying_camera_is_no_passage_though_the_rules_hear_of_its_plate():
    events = analyzed(timed(film(sign_scene(["AB12 CDE", "EXIT"], 9), Camera(), 30, np.random.default_rng(0))), GATE)
    told = [(event.type, event.plate) for event in events if event.type.startswith("passage")]
    assert told == [("passage.update", "AB12 CDE"), ("passage.cancel", "AB12 CDE")]
