"""Other scripts, through the real Tesseract program."""

import json
import math
import shutil
from dataclasses import replace

import numpy as np
import pytesseract
import pytest
from PIL import features

from streamsr.baselines.page import printed
from streamsr.baselines.tesseract import MAX_FAILURES, NOTHING, Tesseract, as_typed
from streamsr.config.methods import Methods
from streamsr.core.redact import printable
from streamsr.core.text import normalized_text
from streamsr.errors import InputError
from streamsr.simulate.clips import sign_pictures, sign_scene
from streamsr.simulate.codec import write_clip
from streamsr.simulate.sign import Style, draw_sign
from tests.filming import as_frames, final_texts, read_frames, read_scene
from tools.methods import signs
from tools.methods.languages import accuracy
from tools.rig import require
from tools.rig.commands import complaint, daemon, streamsr

ENGLISH = Methods(reader="tesseract")


@pytest.fixture
def program():
    require(shutil.which("tesseract"), "tesseract")
    require("eng" in pytesseract.get_languages(), "tesseract-ocr-eng")


def clip_in(language, texts):
    import pytesseract

    font = signs.fonts(language)[1]
    require(language in pytesseract.get_languages(), f"tesseract-ocr-{language}")
    require(font.exists() and features.check("raqm"), f"{font.name} or FriBiDi")
    return signs.sign_clip(texts, font, 12, seed=0, frames=16)[1]


@pytest.mark.parametrize("language", signs.LANGUAGES)
def test_nine_characters_in_ten_are_read_at_12_px(program, language):
    texts = signs.phrases(language, "measured")[:6]
    events = read_frames(as_frames(clip_in(language, texts)), min_confidence=0, methods=Methods(language=language))
    read = final_texts(events)
    assert len(read) == len(texts)
    assert np.mean([max(accuracy(one, text) for one in read) for text in texts]) >= 0.9


def test_katakana_is_not_split_at_its_long_vowels(program):
    texts = ["コーヒー", "ニュース", "センター", "エレベーター"]
    events = read_frames(as_frames(clip_in("jpn", texts)), min_confidence=0, methods=Methods(language="jpn"))
    assert final_texts(events) == sorted(texts)


def test_the_command_publishes_hindi_by_default(program, tmp_path):
    write_clip(tmp_path / "signs.mp4", clip_in("hin", ["रेलवे स्टेशन", "सावधान रहें"]), quality=10)
    result = streamsr("read", tmp_path / "signs.mp4", "--reader", "tesseract", "--language", "hin", "--json")
    assert {json.loads(line)["text"] for line in result.stdout.splitlines()} == {"रेलवे स्टेशन", "सावधान रहें"}


def test_the_daemon_takes_its_methods_from_the_config(program, tmp_path):
    write_clip(tmp_path / "signs.mp4", 4 * clip_in("jpn", ["観光案内所"]), quality=10)
    settings = 'language = "jpn"\nestimator = "map-b"\ndetector = "mser"\n[cameras.hall]\nurl = "signs.mp4"'
    (tmp_path / "streamsr.toml").write_text(settings)
    with daemon(tmp_path, "--config", tmp_path / "streamsr.toml", "--min-confidence", 0) as run:
        run.until(lambda: "観光案内所" in run.texts())
        run.stop()
    assert "tesseract jpn" in run.log()


@pytest.mark.parametrize("angle", [math.pi, -math.pi / 2, math.pi / 2])
def test_a_turned_sign_is_read_the_right_way_up(program, angle):
    scene = sign_scene(["Goods entrance"], 9)
    scene.signs[0] = replace(scene.signs[0], angle=angle)
    assert final_texts(read_scene(scene, 24, methods=ENGLISH)) == ["Goods entrance"]


def test_a_line_is_read_without_its_neighbours_or_its_border(program):
    texts = ["Keep jugs upright", "Highly fragile", "Quay 7 loading bay"]
    sign = draw_sign(texts, Style(pitch=1.5, trim="border", margin=(0.4, 0.4)))
    pages = [printed(sign.texels[..., 0].copy(), line.box, True, 24) for line in sign.lines]
    assert [one.text for one in Tesseract("eng").read(pages)] == texts


@pytest.mark.parametrize("command", ["read", "run", "enhance"])
def test_a_missing_program_or_language_names_its_package(program, tmp_path, command):
    write_clip(clip := tmp_path / "clip.mp4", sign_pictures(["DOCK 7"], frames=2))
    no_program = complaint(streamsr(command, clip, "--language", "hin", PATH=str(tmp_path)))
    assert no_program.endswith("install tesseract-ocr tesseract-ocr-hin")
    no_language = complaint(streamsr(command, clip, "--language", "chi_sim", TESSDATA_PREFIX=str(tmp_path)))
    assert no_language.endswith("install tesseract-ocr-chi-sim")


def test_a_damaged_language_is_one_line(program, tmp_path):
    write_clip(clip := tmp_path / "clip.mp4", sign_pictures(["DOCK 7"], frames=2))
    (tmp_path / "eng.traineddata").write_bytes(bytes(100))
    result = streamsr("read", clip, "--reader", "tesseract", TESSDATA_PREFIX=str(tmp_path))
    assert "tesseract failed" in complaint(result)


def test_a_crash_of_the_program_loses_only_that_look_until_it_goes_on_crashing(program, tmp_path, monkeypatch):
    tesseract = Tesseract("eng")
    (tmp_path / "tesseract").write_text("#!/bin/sh\nkill -KILL $$\n")
    (tmp_path / "tesseract").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    pages = 2 * [np.zeros((30, 30), np.uint8)]
    assert [tesseract.read(pages) for _ in range(MAX_FAILURES)] == MAX_FAILURES * [[NOTHING, NOTHING]]
    with pytest.raises(InputError, match="tesseract failed: Killed"):
        tesseract.read(pages)


def test_text_comes_out_as_people_type_it():
    assert as_typed("東京 駅 ホー ム No 7") == "東京駅ホーム No 7"
    assert [as_typed(text) for text in ("センタ -", "ゲート-3")] == ["センター", "ゲート-3"]
    assert as_typed("മീന്\u200d ഓഫീസ്\u200c") == "മീൻ ഓഫീസ്"
    assert printable("ക്\u200cക\u202e") == "ക്\u200cക\ufffd"


def test_texts_that_differ_only_in_a_vowel_sign_are_two_texts():
    assert len({normalized_text(text) for text in ("दिल", "दल", "दाल")}) == 3
