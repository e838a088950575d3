import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamsr.config.camera import CameraConfig
from streamsr.config.rules import RuleConfig
from streamsr.config.settings import Config, JournalConfig, load, name_sources, with_flags
from streamsr.core.redact import origin, printable, redact
from streamsr.errors import InputError

SAMPLE = Path(__file__).parents[2] / "configs" / "streamsr.toml"


@pytest.fixture
def loaded(tmp_path):
    def loaded(text, encoding="utf-8"):
        (tmp_path / "streamsr.toml").write_bytes(text.encode(encoding))
        return load(tmp_path / "streamsr.toml")

    return loaded


def test_the_sample_holds_the_defaults_and_every_key(loaded, monkeypatch):
    monkeypatch.setenv("GATE_PASSWORD", "x")
    monkeypatch.setenv("HOOK_SECRET", "y")
    assert load(SAMPLE) == Config(cameras={"gate": CameraConfig(url="rtsp://viewer:x@gate.example/stream1")})
    full = loaded(re.sub(r"(?m)^#(?=\S)", "", SAMPLE.read_text()))
    assert full.model_fields_set == set(Config.model_fields)
    assert full.journal.model_fields_set == set(JournalConfig.model_fields)
    assert full.cameras["gate"].model_fields_set == set(CameraConfig.model_fields)
    assert set().union(*(rule.model_fields_set for rule in full.rules.values())) == set(RuleConfig.model_fields)


def test_paths_are_relative_to_the_config(loaded, tmp_path):
    config = loaded('data_dir = "data"\nppocr = "reader"\n[cameras.a]\nurl = "clips/a:1.mp4"\nca_file = "ca.pem"')
    camera = config.cameras["a"]
    assert (config.data_dir, config.ppocr) == (tmp_path / "data", str(tmp_path / "reader"))
    assert (camera.url, camera.ca_file) == (str(tmp_path / "clips/a:1.mp4"), tmp_path / "ca.pem")


def test_a_config_saved_on_windows(loaded):
    assert list(loaded('[cameras."entrée"]\r\nurl = "rtsp://a.example/"\r\n', "utf-8-sig").cameras) == ["entrée"]
    with pytest.raises(InputError, match="save it as UTF-8"):
        loaded("min_confidence = 0.5", "utf-16")


def test_a_password_from_the_environment_is_encoded(loaded, monkeypatch):
    monkeypatch.setenv("PASSWORD", "a@b/c#d%")
    monkeypatch.setenv("STREAM", "live/1?x=2")
    config = loaded('[cameras.a]\nurl = "rtsp://me:${PASSWORD}@a.example/${STREAM}"')
    assert config.cameras["a"].url == "rtsp://me:a%40b%2Fc%23d%25@a.example/live/1?x=2"
    assert "a%40b" not in repr(config)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[cameras.gate]\nulr = "rtsp://me:SECRET@a/"', "unknown key cameras.gate.ulr; did you mean url?"),
        ('[camera.gate]\nurl = "rtsp://me:SECRET@a/"', "unknown key camera; did you mean cameras?"),
        ("[cameras.a]\nurl = 'a'\nzones.b = [[0, 0], [9, 9]]", "cameras.a.zones.b: expected up to 50 polygons of 3 to"),
        ("[cameras.a]\nurl = 'a'\nzones = [[0, 0], [9, 0], [9, 9]]", "as in zones = { NAME = [[X, Y],"),
        ("[cameras.a]\nurl = 'a'\nmasks = [[0, 0], [9, 0], [9, 9]]", "as in masks = [[[X, Y],"),
        ("[cameras.a]\nurl = 'a'\nzones.b = [[0, 0], [4, 4], [9, 9]]", "cannot all lie on one line"),
        ("[cameras.a]\nurl = 'a'\nhwaccel = 'my GPU'", "cameras.a.hwaccel: expected KIND or KIND:DEVICE"),
        ("[journal]\nzzz = 1", "unknown key journal.zzz; known: max_age_days, max_size_mb"),
        ("[cameras.a]\nurl = 'a'\npatterns = ['[A-Z']", "cameras.a.patterns.0: not a valid regular expression"),
        ("[cameras.a]\nurl = 'a'\npatterns = '[A-Z]+'", "cameras.a.patterns: input should be a valid list"),
        ("[rules.a]\nwatchlst = 'a'", "unknown key rules.a.watchlst; did you mean watchlist?"),
        ("[rules.a]\nhours = '9-5'", "rules.a.hours.0: expected a span"),
        ("[rules.a]\nnotify = ['me:SECRET@hooks.example']", "rules.a.notify.0: expected a URL"),
        ("[rules.a]\noffline_s = 5\nwords = 'a'", "rules.a: a rule is about text, or"),
        ("[rules.a]\nnear = 1", "are for a watchlist"),
        ("[cameras.gate]", "missing key cameras.gate.url"),
        ('[cameras]\ngate = "rtsp://me:SECRET@a/"', "cameras.gate: expected a table"),
        ('[cameras."a/b"]\nurl = "a.mp4"', "cannot be empty, or hold a slash"),
        ('[cameras.a]\nurl = "rtsp://me:SECRET@a/${NOT_SET}"', "the environment variable NOT_SET is not set"),
        ("[cameras.a]\nurl = rtsp://me:SECRET@a/", "not valid TOML: Invalid value (at line 2"),
        ("min_confidence = 90", "min_confidence: input should be less than or equal to 1"),
        ('min_confidence = "0.5"', "min_confidence: input should be a valid number"),
        ('publish = "127.0.0.1:5556"', "publish: expected tcp://HOST:PORT"),
        ('http = "127.0.0.1:99999"', "http: expected HOST:PORT"),
    ],
)
def test_a_mistake_is_named_and_no_value_is_shown(loaded, text, cause):
    with pytest.raises(InputError) as caught:
        loaded(text)
    assert cause in str(caught.value)
    assert "SECRET" not in str(caught.value)


def test_flags_overrule_the_config_and_sources_join_its_cameras(loaded):
    config = loaded('min_confidence = 0.5\nhttp = "127.0.0.1:1"\n[cameras.camera1]\nurl = "rtsp://a.example/"')
    config = with_flags(config, ["rtsp://b.example/"], min_confidence=0.0, http=None)
    assert (config.min_confidence, config.http, list(config.cameras)) == (0, "127.0.0.1:1", ["camera1", "camera2"])
    with pytest.raises(InputError, match="--min-confidence"):
        with_flags(config, [], min_confidence=float("nan"))


def test_sources_are_named_by_stem_or_by_number():
    sources = ["a/front door.mp4", "rtsp://me:pw@a.example/x.sdp", "b/front door.avi", "/dev/video0"]
    assert list(name_sources(sources)) == ["front door", "camera1", "front door-2", "camera2"]


@given(st.lists(st.text(st.characters(exclude_characters="$"), min_size=1), max_size=5))
def test_any_source_gets_its_own_name_that_is_safe_in_a_topic(sources):
    names = list(with_flags(Config(), sources * 2).cameras)
    assert len(names) == 2 * len(sources)
    assert all(name.encode() and name.isprintable() and "/" not in name for name in names)


@given(st.text("@/#?:[]1a"), st.text("@/#?:[]1a"))
def test_no_part_of_a_password_is_shown(before, after):
    url = f"rtsp://me:{before}SECRET{after}@camera.example:554/SECRET?key=SECRET"
    assert origin(url) in ("rtsp://camera.example:554", "rtsp://...")
    assert "SECRET" not in redact(f"cannot open '{url}'")


def test_control_codes_are_not_printable():
    assert printable("é \x1b[2J\n\u202e") == "é \ufffd[2J\ufffd\ufffd"


def test_a_flag_overrules_a_reader_or_language_that_contradicts_it():
    assert with_flags(Config(language="jpn"), [], reader="builtin").methods.tesseract_language is None
    assert with_flags(Config(reader="builtin"), [], language="jpn").methods.tesseract_language == "jpn"
    assert with_flags(Config(language="jpn"), [], reader="tesseract").methods.tesseract_language == "jpn"
