import time
from datetime import datetime

import pytest

from streamsr.video.recorded import start_of


@pytest.fixture(autouse=True)
def _two_hours_east(monkeypatch):
    monkeypatch.setenv("TZ", "XXX-2")
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("/nvr/ch01_20260131140509.mp4", "12:05:09"),
        ("/nvr/NVR_ch1_main_20260131140509_20260131150000.dav", "12:05:09"),
        ("/nvr/RecM01_20260131_140509_140611_6D28808_1A468F9.mp4", "12:05:09"),
        ("/nvr/gate/2026-01-31_14-05-09-250000.mp4", "12:05:09.250"),
        ("/nvr/20260131-140509-141009.mp4", "12:05:09"),
        ("/phone/PXL_20260131_140509250.mp4", "12:05:09.250"),
        ("/a/2026-01-31T14:05:09Z.mkv", "14:05:09"),
        ("/a/2026-01-31T14:05:09+05:00.mkv", "09:05:09"),
        ("/a/Recording 2026-01-31 at 2.05.09 PM.mov", "12:05:09"),
        ("/nvr/2026-01-31/001/dav/14/14.05.09-14.10.00[R][0@0][0].dav", "12:05:09"),
        ("/media/frigate/recordings/2026-01-31/14/gate/05.09.mp4", "14:05:09"),
        ("/backup-20261231-235959/ch01_20260131140509.mp4", "12:05:09"),
        ("/backup-20261231-235959/ch01.mp4", None),
        ("/nvr/2026-01-31/ch01.mp4", None),
        ("/nvr/20261331140509.mp4", None),
        ("/nvr/20000101000012.mp4", None),
        ("/nvr/00020260131140509123.mp4", None),
    ],
)
def test_the_time_in_a_path(path, expected):
    assert start_of(path, None) == (expected and datetime.fromisoformat(f"2026-01-31T{expected}Z"))


@pytest.mark.parametrize(
    ("metadata", "expected"),
    [
        ("2026-03-01T08:00:00.000000Z", "2026-03-01T08:00Z"),
        ("2026-03-01 08:00:00", "2026-03-01T08:00Z"),
        ("1970-01-01T00:00:00.000000Z", "2026-01-31T12:05:09Z"),
        ("last week", "2026-01-31T12:05:09Z"),
    ],
)
def test_metadata_comes_first_if_its_clock_was_set(metadata, expected):
    assert start_of("/nvr/20260131140509.mp4", metadata) == datetime.fromisoformat(expected)
