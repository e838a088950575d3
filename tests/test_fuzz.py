"""Fuzzes what streamsr parses itself: sources, patterns and the config."""

import os
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

import pytest
import regex
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from streamsr.config.camera import CameraConfig
from streamsr.config.settings import checked, load, name_sources
from streamsr.core.text import normalized_text
from streamsr.errors import InputError
from streamsr.recognize.formats import Formats
from streamsr.video.source import locate

URL_PARTS = st.lists(st.sampled_from([*"@/#?:[]%. \\\n\0é1a", "$", "//", "=", "::1"]), max_size=5).map("".join)
PATTERN_PARTS = st.lists(st.sampled_from([*"()[]{}|*+?\\^$.,-aA09<>=!:P&R", "{99999}"]), min_size=1).map("".join)
NAME_CHARACTERS = st.characters(categories=["L", "N", "P", "S"], exclude_characters="/", max_codepoint=0x17F)


def located(source):
    (camera,) = name_sources([source]).values()
    return locate(camera)


@given(st.sampled_from(["rtsp://", "HTTP://", "rtsp:/", "rtsp//", ""]), URL_PARTS, URL_PARTS, st.booleans())
@settings(derandomize=True, deadline=None, max_examples=2000)
def test_a_password_works_unless_it_breaks_the_url_and_is_never_shown(scheme, before, after, with_path):
    password = f"{before}SECRET{after}"
    url = f"{scheme}me:{password}@camera.example{'/live' * with_path}"
    broken = not scheme.endswith("://") or not password.isprintable() or bool(set(password) & set("/?#"))
    assert list(name_sources([url])) == ["camera1"]
    try:
        source = located(url)
    except InputError as error:
        # Versions of Python differ on whether brackets may stand in a password.
        assert broken or set(password) & set("[]")
        assert "SECRET" not in str(error).upper()
    else:
        assert not broken
        assert (source.kind, source.label) == ("network", f"{scheme}camera.example")
        assert urlsplit(source.target).password == password


def test_a_token_in_a_url_that_lacks_its_scheme_is_not_shown():
    ((name, camera),) = name_sources(["camera.example/live?token=SECRET"]).items()
    with pytest.raises(InputError, match="must start like") as caught:
        locate(camera)
    assert "SECRET" not in name + str(caught.value)


@given(st.text(NAME_CHARACTERS, min_size=1, max_size=20) | st.text("a.:%@?=~ \n", min_size=1, max_size=20))
@settings(derandomize=True, deadline=None, max_examples=300)
def test_a_file_of_any_name_is_located_once_it_exists(name):
    assume(name not in (".", ".."))
    with TemporaryDirectory() as folder, chdir(folder):
        with pytest.raises(InputError, match=r"No such file|must start like"):
            located(name)
        Path(name).write_bytes(b"video")
        source = located(name)
        assert (source.kind, source.target) == ("file", f"file:{Path.cwd() / name}")


@given(st.text(min_size=1) | st.text("a/.:%@?=~ ", min_size=1) | st.just("a" * 5000))
@settings(derandomize=True, deadline=None, max_examples=500)
def test_a_source_that_names_nothing_is_refused_with_its_cause(source):
    with TemporaryDirectory() as folder, chdir(folder):
        assume(not os.path.exists(source))
        with pytest.raises(InputError, match=r"No such file|name too long|not a valid (name|URL)|unknown kind of URL"):
            located(source)


def compiles(pattern):
    try:
        regex.compile(pattern)
    except Exception:
        return False
    return True


@given(st.text(min_size=1, max_size=30) | PATTERN_PARTS)
@example(r"A\d \d")
@example(r"[A-Z]{2}-\d")
@settings(derandomize=True, deadline=None, max_examples=1000)
def test_a_pattern_is_refused_for_its_fault_or_gives_only_spellings_that_fit(pattern):
    try:
        checked(CameraConfig, url="a", patterns=[pattern])
    except InputError as error:
        assert str(error).startswith("patterns.0: ")
        if "repeats are too many" in str(error):
            assert "{" in pattern or "+" in pattern
        else:
            assert "not a valid regular expression" in str(error) and not compiles(pattern)
        return
    spelling = Formats([pattern]).spelling("A0 9")
    if regex.fullmatch(pattern, "A0 9"):
        assert spelling == "A0 9"
    elif spelling is not None:
        assert regex.fullmatch(pattern, spelling) and normalized_text(spelling) == normalized_text("A0 9")


@given(st.from_regex(r"[A-Z]{2}[0-9]{2} [A-Z]{3}", fullmatch=True), st.sampled_from(["", " "]), st.integers(0, 7))
@settings(derandomize=True, deadline=None, max_examples=300)
def test_a_pattern_restores_the_gap_and_a_lookalike_of_a_plate(plate, gap, place):
    misread = plate[:place] + plate[place].translate(str.maketrans("OI01", "01OI")) + plate[place + 1 :]
    assert Formats([r"[A-Z]{2}\d{2} [A-Z]{3}"]).spelling(misread.replace(" ", gap)) == plate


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
