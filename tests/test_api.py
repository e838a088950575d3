"""The Python API, and its examples in the docs."""

import itertools
import os
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

import streamsr
from streamsr.core.geometry import resizing, similarity
from streamsr.simulate.clips import sign_pictures, sign_scene
from streamsr.simulate.codec import write_clip
from tests.filming import filmed, final_texts
from tools.rig.commands import daemon

EXAMPLES = re.findall(r"(?s)```python\n(.*?)```", (Path(__file__).parents[1] / "docs" / "python.md").read_text())
LEFT, TOP, WIDTH, HEIGHT = 135, 106, 60, 28


@pytest.fixture(scope="module")
def scene():
    scene = sign_scene(["KX42 PRT\nBay 7"], 4)
    scene.signs[0] = replace(scene.signs[0], x=165, y=120)
    return scene


@pytest.fixture(scope="module")
def crops(scene):
    """As a user's own tracker gives them: each a few pixels off, and of its own size."""
    rng = np.random.default_rng(0)
    slips = [(0, 0, 0), *rng.integers(-4, 5, (23, 3))]
    pairs = zip(filmed(scene, 24), slips, strict=True)
    return [p[TOP + y : TOP + y + HEIGHT, LEFT + x : LEFT + x + WIDTH + wider] for p, (x, y, wider) in pairs]


@pytest.mark.parametrize("example, output", list(zip(EXAMPLES[:3], ["KX42 PRT", "KX42 PRT", "24 of 24"], strict=True)))
def test_the_examples_run(example, output, crops, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_clip(tmp_path / "yard.mp4", sign_pictures(["KX42 PRT"], frames=20))
    (tmp_path / "crops").mkdir()
    for number, crop in enumerate(crops):
        Image.fromarray(crop).save(f"crops/{number:02}.png")
    exec(example, {})
    assert capsys.readouterr().out == output + "\n"


def test_the_examples_of_subscribing_run(tmp_path, capsys):
    write_clip(tmp_path / "yard.mp4", sign_pictures(["KX42 PRT"], frames=20))
    with daemon(tmp_path, tmp_path / "yard.mp4") as run:
        run.until(lambda: run.texts())
        for example in EXAMPLES[3:]:
            exec(example.replace("tcp://127.0.0.1:5556", run.endpoint), {})
    assert capsys.readouterr().out == "KX42 PRT\n" * 2


@pytest.mark.parametrize("scale", [2, 3, 4, 5])
def test_the_sharp_image_lies_where_the_first_crop_does_and_is_truer(scene, crops, scale):
    result = streamsr.enhance(crops, scale=scale)
    assert (result.image.shape, result.image.dtype, result.frames) == ((scale * HEIGHT, scale * WIDTH), np.uint8, 24)
    ((placed, pose),) = scene.poses(0)
    to_image = resizing(scale, scale) @ similarity(-LEFT, -TOP) @ pose
    sign = cv2.GaussianBlur(placed.sign.texels, (0, 0), 2 / scale)
    grey, opacity = cv2.split(cv2.warpAffine(sign, to_image[:2], result.image.shape[::-1]))
    one = cv2.resize(crops[0], None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)
    sharp_error, one_error = (np.std((image - grey)[opacity > 0.99]) for image in (result.image, one))
    assert sharp_error < 0.8 * one_error


def test_a_crop_of_something_else_is_left_out(crops):
    other = np.random.default_rng(0).integers(0, 256, (HEIGHT, WIDTH), np.uint8)
    assert streamsr.enhance([*crops[:8], other, *crops[8:12]]).frames == 12


def test_crops_that_all_pairs_cannot_fit_are_not_counted():
    scene = sign_scene(["KX42 PRT"], 5)
    scene.signs[0] = replace(scene.signs[0], x=165, y=120, growth=0.006)
    crops = [picture[TOP : TOP + HEIGHT, LEFT : LEFT + WIDTH] for picture in filmed(scene, 20)]
    assert streamsr.enhance(crops, methods=streamsr.Methods(registration="all-pairs")).frames < 10
    assert streamsr.enhance(crops).frames == 20


def test_an_endless_source_that_reuses_its_buffer_gives_events_as_they_come():
    def pictures(buffer):
        for picture in itertools.cycle(sign_pictures(["HARBOUR"], 4)):
            buffer[:] = picture[..., None]
            yield buffer

    assert next(streamsr.read(pictures(np.empty((240, 320, 4), np.uint8)))).text == "HARBOUR"


def test_a_path_and_methods(tmp_path):
    write_clip(tmp_path / "dock.mp4", sign_pictures(["DOCK 7"], frames=12))
    assert final_texts(streamsr.read(tmp_path / "dock.mp4", methods=streamsr.Methods(estimator="ml"))) == ["DOCK 7"]


GREY = np.zeros((20, 30), np.uint8)


@pytest.mark.parametrize(
    "call, cause",
    [
        (lambda: list(streamsr.read("missing.mp4")), "No such file"),
        (lambda: list(streamsr.read([GREY / 255])), r"picture 0 is float64"),
        (lambda: list(streamsr.read(GREY)), "is one picture"),
        (lambda: list(streamsr.read([GREY, None])), "picture 1 is a NoneType"),
        (lambda: streamsr.enhance(np.dstack(3 * [GREY])), "is one picture"),
        (lambda: streamsr.enhance([GREY], scale=4.0), "whole number"),
        (lambda: streamsr.read([], fps=0), "fps"),
        (lambda: streamsr.read([], min_confidence=90), "min_confidence"),
        (lambda: streamsr.read([], patterns=["("]), "not a valid regular expression"),
        (lambda: streamsr.read([], patterns="AB"), "valid list"),
        (lambda: streamsr.enhance([]), "no crop"),
        (lambda: streamsr.enhance([GREY], scale=9), "from 2 to 5"),
        (lambda: streamsr.enhance([np.zeros((9, 600), np.uint8)]), "each side must be 4 to 480"),
    ],
)
def test_bad_input_raises_input_error(call, cause):
    with pytest.raises(streamsr.InputError, match=cause):
        call()


def test_the_library_leaves_the_process_as_it_found_it():
    program = """
import os, cv2, numpy, streamsr, threadpoolctl
def state():
    return dict(os.environ), cv2.getNumThreads(), [pool["num_threads"] for pool in threadpoolctl.threadpool_info()][:1]
before = state()
list(streamsr.read([numpy.zeros((64, 64), numpy.uint8)]))
assert state() == before
"""
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("ORT_", "OMP_", "OPENBLAS_"))
    }
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)
