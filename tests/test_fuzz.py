"""Fuzzes what streamsr parses itself: sources, patterns and the config."""

from contextlib import suppress
from urllib.parse import urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamsr.config.camera import CameraConfig
from streamsr.config.settings import checked, load, name_sources
from streamsr.core.text import normalized_text
from streamsr.errors import InputError
from streamsr.recognize.formats import Formats
from streamsr.video.source import locate

URL_PARTS = st.lists(st.sampled_from([*"@/#?:[]%. \\\n\0é1a", "$", "//", "=", "::1"]), max_size=5).map("".join)


@given(st.sampled_from(["rtsp://", "HTTP://", "rtsp:/", "rtsp//", ""]), URL_PARTS, URL_PARTS, st.booleans())
@settings(derandomize=True, deadline=None, max_examples=2000)
def test_any_password_works_or_is_refused_and_is_never_shown(scheme, before, after, with_path):
    password = f"{before}SECRET{after}"
    try:
        ((name, camera),) = name_sources([f"{scheme}me:{password}@camera.example{'/live' * with_path}"]).items()
        assert name == "camera1"
        source = locate(camera)
    except InputError as error:
        assert "SECRET" not in str(error).upper()
    else:
        assert source.label.endswith("://camera.example")
        assert urlsplit(source.target).password == password


def test_a_token_in_a_url_that_lacks_its_scheme_is_not_shown():
    ((name, camera),) = name_sources(["camera.example/live?token=SECRET"]).items()
    with pytest.raises(InputError, match="must start like") as caught:
        locate(camera)
    assert "SECRET" not in name + str(caught.value)


@given(st.text(min_size=1) | st.text("a/.:%@?~ ", min_size=1) | st.just("a" * 5000))
@settings(derandomize=True, deadline=None, max_examples=500)
def test_any_source_is_located_or_gets_one_line(source):
    with suppress(InputError):
        (camera,) = name_sources([source]).values()
        assert locate(camera).label


@given(st.text(max_size=30) | st.lists(st.sampled_from([*"()[]{}|*+?\\^$.,-aA09<>=!:P&R", "{99999}"])).map("".join))
@settings(derandomize=True, deadline=None, max_examples=1000)
def test_any_pattern_is_refused_or_keeps_the_gist(pattern):
    with suppress(InputError):
        checked(CameraConfig, url="a", patterns=[pattern])
        assert normalized_text(Formats([pattern]).spelling("A0 9") or "A0 9") == normalized_text("A0 9")


@pytest.mark.parametrize(
    "pattern", ["((a{999}){999}){999}", "a{99999999999}", "(" * 40 + "a" + ")+" * 40, "(?V1)(?V0)", "(?x)(a{99}) {9 9}"]
)
def test_a_pattern_that_would_break_the_compiler_is_refused(pattern):
    with pytest.raises(InputError, match="patterns"):
        checked(CameraConfig, url="a", patterns=[pattern])


@pytest.mark.parametrize("text", ["x = " + "[" * 5000, "x = " + "9" * 5000, "#" * 16_000_001], ids=len)
def test_a_config_past_its_limits_gets_one_line(tmp_path, text):
    (tmp_path / "streamsr.toml").write_text(text)
    with pytest.raises(InputError, match=r"too (deep|large)"):
        load(tmp_path / "streamsr.toml")
