"""The pictures that are stored or shown: their colour, their masks, and the moment that they show."""

import base64
import io
import json
from collections import deque

import cv2
import numpy as np
from PIL import Image

from streamsr.api import frames_of
from streamsr.core.view import ViewRequest
from streamsr.core.zones import Zones
from streamsr.pipeline import Pipeline
from streamsr.render.evidence import EvidenceCollector
from streamsr.render.labelled import Pictures, collage
from streamsr.render.live_view import LiveView

RED, YELLOW = (200, 30, 30), (240, 200, 40)


def van(x=200):
    """Returns an RGB picture of a red van with a yellow plate, on a grey road."""
    picture = np.full((360, 640, 3), 120, np.uint8)
    cv2.rectangle(picture, (x - 60, 80), (x + 220, 280), RED, -1)
    cv2.rectangle(picture, (x - 14, 178), (x + 170, 222), YELLOW, -1)
    cv2.putText(picture, "KX84 HRB", (x, 210), cv2.FONT_HERSHEY_DUPLEX, 1, (20, 20, 20), 2, cv2.LINE_AA)
    return picture


def first_evidence(pictures, masks=()):
    """Returns the first sighting's scene, frame and reconstruction, and the live view at that moment."""
    collector, requests = EvidenceCollector([]), deque([ViewRequest()])
    pipeline = Pipeline(on_reading=collector.on_reading, zones=Zones(masks=masks))
    for frame in frames_of(pictures, 0.04):
        evidence = collector.evidence(pipeline, frame, pipeline.process(frame))
        if evidence and evidence.crops:
            (crops,) = evidence.crops.values()
            live = LiveView(requests, lambda *_: None).view(pipeline, frame).jpeg
            return [base64.b64decode(one) for one in (evidence.scene, crops.frame, crops.sharp, live)], crops.corners
    raise AssertionError("nothing was read")


def pixels(stored):
    return np.array(Image.open(io.BytesIO(stored)).convert("RGB")).astype(int)


def test_every_picture_is_in_colour():
    scene, single, sharp, live = map(pixels, first_evidence([van()] * 30)[0])
    for whole in (scene, live):
        np.testing.assert_allclose(whole[120, 300], RED, atol=12)
    for crop in (single, sharp):
        np.testing.assert_allclose(np.median(crop, axis=(0, 1)), YELLOW, atol=25)


def test_a_mask_is_black_in_every_picture():
    mask = [[250, 60], [330, 60], [330, 186], [250, 186]]  # It reaches down to just above the plate's letters.
    scene, single, sharp, live = map(pixels, first_evidence([van()] * 30, [mask])[0])
    for whole in (scene, live):
        assert whole[70:172, 262:320].max() < 12
        np.testing.assert_allclose(whole[120, 200], RED, atol=12)
    for crop in (single, sharp):
        width = crop.shape[1]
        assert crop[0, round(0.45 * width) : round(0.65 * width)].max() == 0
        assert crop[0, : width // 5].max() > 100


def test_the_scene_shows_a_vehicle_that_left_before_it_was_published():
    road = np.full((360, 640, 3), 120, np.uint8)
    scene, _, _, live = map(pixels, first_evidence([van(200 + 3 * step) for step in range(4)] + [road] * 30)[0])
    np.testing.assert_allclose(live[120, 300], road[0, 0], atol=12)
    np.testing.assert_allclose(scene[120, 300], RED, atol=12)


def test_a_proof_sheet_has_its_caption_over_the_three_pictures():
    (scene, single, sharp, _), corners = first_evidence([van()] * 30)
    lines = [Pictures(scene, single, sharp, json.dumps(corners))]
    plain, sheet = (Image.open(io.BytesIO(collage(lines, caption))) for caption in ([], ["KX84 HRB", "Zufahrt Süd"]))
    assert plain.size == (960, 540 + 2 * 188)
    assert np.array(sheet.convert("L"))[: sheet.height - plain.height].max() > 200
    assert sheet.info["comment"].decode() == "KX84 HRB\nZufahrt Süd"


def test_a_trial_box_cannot_read_what_a_mask_hides():
    pipeline, seen = Pipeline(zones=Zones(masks=[[[150, 150], [400, 150], [400, 250], [150, 250]]])), []
    (frame,) = frames_of([van()], 0.04)
    pipeline.process(frame)
    LiveView(deque([ViewRequest([186, 178, 184, 44])]), lambda frame, _: seen.append(frame)).view(pipeline, frame)
    assert [seen[0].plane(number).luma[178:222, 186:370].max() for number in range(3)] == [0] * 3
    assert frame.luma[178:222, 186:370].max() > 150
