import os
import sys
from fractions import Fraction
from itertools import pairwise

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamsr.errors import SourceError
from streamsr.simulate.codec import write_clip
from streamsr.video.decode import Video
from streamsr.video.picture import Orientation, stored_luma
from streamsr.video.timeline import Timeline
from tools.rig.clips import cornered, encode, frames_of, source
from tools.speed.usage import usage


def ranks(luma):
    """The order of a picture's corners by brightness, which no change of range alters."""
    return np.argsort(luma[np.ix_([4, -4], [4, -4])], axis=None).tolist()


def test_frames_are_numbered_and_timed_from_zero(tmp_path):
    frames = frames_of(encode(tmp_path / "clip.ts", cornered(10), fps=10))
    assert [frame.index for frame in frames] == list(range(10))
    assert [frame.pts_s for frame in frames] == pytest.approx(np.arange(10) / 10)
    assert {(frame.luma.shape, frame.step, frame.origin) for frame in frames} == {((64, 96), (1, 1), (0, 0))}


def test_luma_is_the_decoders_own_plane():
    picture = av.VideoFrame(50, 30, "yuv420p")
    luma = stored_luma(picture)
    assert luma.shape == (30, 50)
    assert luma.ctypes.data == picture.planes[0].buffer_ptr


@pytest.mark.parametrize(
    ("name", "codec", "pix_fmt"),
    [
        ("ten-bit.mp4", "libx264", "yuv420p10le"),
        ("rgb.avi", "rawvideo", "bgr24"),
        ("planar-rgb.avi", "utvideo", "gbrp"),
        ("packed.avi", "rawvideo", "yuyv422"),
        ("nv12.nut", "rawvideo", "nv12"),
        ("deep-grey.mkv", "ffv1", "gray16le"),
        ("palette.gif", "gif", "rgb8"),
        ("full-range.avi", "mjpeg", "yuvj420p"),
    ],
)
def test_any_pixel_format_gives_eight_bit_luma(tmp_path, name, codec, pix_fmt):
    luma = frames_of(encode(tmp_path / name, cornered(), codec, pix_fmt))[-1].luma
    assert luma.dtype == np.uint8
    assert np.abs(luma.astype(int) - cornered()[0]).mean() < 15


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_display_metadata_is_applied(tmp_path, degrees, mirrored):
    luma = frames_of(encode(tmp_path / "clip.mp4", cornered(), turn=(degrees, mirrored)))[-1].luma
    shown = np.rot90(cornered()[0], degrees // 90)[:, :: -1 if mirrored else 1]
    assert (luma.shape, ranks(luma)) == (shown.shape, ranks(shown))


@given(st.builds(Orientation, st.booleans(), st.booleans(), st.booleans()), st.integers(2, 9), st.integers(0, 1))
def test_a_field_owns_its_own_pixels_however_it_is_turned(orientation, height, first_row):
    stored = np.zeros((height, 5), np.uint8)
    stored[first_row::2] = 1
    (step_x, step_y), (x, y) = orientation.field(first_row, height)
    owned = orientation.upright(stored)[y::step_y, x::step_x]
    assert owned.all()
    assert owned.size == stored.sum()


@pytest.mark.parametrize(("order", "rows"), [("tff", [0, 1]), ("bff", [1, 0])])
def test_fields_are_two_observations_in_the_order_taken(tmp_path, order, rows):
    frames = frames_of(encode(tmp_path / "clip.h264", cornered(3), fields=order))
    assert [frame.index for frame in frames] == [0, 0, 1, 1, 2, 2]
    assert [frame.origin for frame in frames] == [(0, row) for row in rows] * 3
    assert {frame.step for frame in frames} == {(1, 2)}
    assert [frame.pts_s for frame in frames] == pytest.approx(np.arange(6) / 50)
    assert frames[0].luma is frames[1].luma


def test_dv_has_its_bottom_field_first(tmp_path):
    clip = encode(tmp_path / "clip.dv", cornered(2, 720, 480), "dvvideo", "yuv411p", fps=Fraction(30000, 1001))
    assert [frame.origin for frame in frames_of(clip)] == [(0, 1), (0, 0)] * 2


def test_size_and_clock_may_change_in_mid_stream(tmp_path):
    parts = [encode(tmp_path / f"{width}.ts", cornered(40, width)).read_bytes() for width in (96, 128)]
    (tmp_path / "joined.ts").write_bytes(b"".join(parts))
    frames = frames_of(tmp_path / "joined.ts")
    assert [frame.luma.shape[1] for frame in frames] == [96] * 40 + [128] * 40
    assert [frame.pts_s for frame in frames] == pytest.approx(np.arange(80) / 25)


@pytest.mark.parametrize("name", ["a b.mp4", "100%d.mp4", "12:30.mp4", "café?.mp4", os.fsdecode(b"\xff.mp4")])
def test_odd_names(tmp_path, monkeypatch, name):
    encode(tmp_path / "clip.mp4", cornered()).rename(tmp_path / name)
    monkeypatch.chdir(tmp_path)
    assert len(frames_of(name)) == 5


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("missing.mp4", None, "No such file"),
        ("empty.mp4", b"", "empty"),
        ("junk.mp4", b"junk" * 500, "not a video"),
        ("notes.txt", b"some notes\n" * 500, "no video"),
        ("sound.au", b".snd" + np.array([24, 800, 1, 8000, 1], ">u4").tobytes() + bytes(800), "no video"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, name, content, cause):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(SourceError, match=f"{name}: .*{cause}"):
        frames_of(tmp_path / name)


def test_metadata_need_not_be_utf8(tmp_path):
    clip = encode(tmp_path / "clip.mp4", cornered())
    assert b"Lavf" in clip.read_bytes()
    clip.write_bytes(clip.read_bytes().replace(b"Lavf", b"Caf\xe9"))
    assert len(frames_of(clip)) == 5


def test_a_device_is_opened_with_v4l2():
    assert source("/dev/video7").live
    with pytest.raises(SourceError, match="/dev/null: Inappropriate ioctl"):
        frames_of("/dev/null")


def test_an_mp4_that_is_cut_before_its_index_says_so(tmp_path):
    clip = encode(tmp_path / "clip.mp4", cornered(50))
    clip.write_bytes(clip.read_bytes().partition(b"moov")[0])
    with pytest.raises(SourceError, match="cut off"):
        frames_of(clip)


@pytest.mark.parametrize(("name", "codec"), [("big.mp4", "libx264"), ("big.ts", "libx264"), ("big.avi", "mjpeg")])
def test_pictures_above_8k_are_refused(tmp_path, name, codec):
    write_clip(tmp_path / name, [np.zeros((4608, 8192), np.uint8)], codec=codec)
    with pytest.raises(SourceError, match="8K"):
        frames_of(tmp_path / name)


@pytest.mark.parametrize("kind", ["mp4", "mkv", "ts", "avi", "flv", "h264"])
def test_a_cut_file_gives_what_it_holds_and_says_so(tmp_path, kind):
    noise = list(np.random.default_rng(0).integers(0, 255, (50, 64, 96), np.uint8))
    clip = encode(tmp_path / f"clip.{kind}", noise, muxer={"movflags": "faststart"} if kind == "mp4" else None)
    with Video(source(clip)) as video:
        assert (len(list(video)), video.damage()) == (50, None)
    clip.write_bytes(clip.read_bytes()[: clip.stat().st_size // 2])
    with Video(source(clip)) as video:
        assert 15 < len(list(video)) < 35
        assert "cut off" in video.damage()


@pytest.mark.parametrize("kind", ["mp4", "mkv", "ts", "avi", "flv", "h264"])
def test_a_file_is_read_on_past_a_long_stretch_of_zeros(tmp_path, kind):
    noise = list(np.random.default_rng(0).integers(0, 255, (150, 128, 192), np.uint8))
    clip = encode(tmp_path / f"clip.{kind}", noise)
    size = clip.stat().st_size
    assert size // 5 > 200_000
    with clip.open("r+b") as file:
        file.seek(size // 5)
        file.write(bytes(size // 5))
    with Video(source(clip)) as video:
        assert 90 < len(list(video)) < 150
        assert kind == "h264" or "cut off" in video.damage()  # A bare stream has no times, and zeros are padding.


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's count of memory")
@pytest.mark.parametrize(("kind", "cause"), [("h264", "not a video"), ("png", "above 300 MB")])
def test_a_gigabyte_of_zeros_is_refused_without_being_held(tmp_path, kind, cause):
    with (path := tmp_path / f"reserved.{kind}").open("wb") as file:
        file.truncate(10**9)
    run = usage("sh", "-c", '"$0" -m streamsr read "$1" 2>&1; test $? = 1', sys.executable, path)
    assert cause in run.output
    assert run.peak_mb < 800


def test_an_8k_picture_of_eight_bytes_a_pixel_is_read(tmp_path):
    with av.open(tmp_path / "deep.png", "w", "image2", {"update": "1"}) as output:
        stream = output.add_stream("png", width=8192, height=4320, pix_fmt="rgba64be")
        picture = av.VideoFrame.from_ndarray(np.zeros((4320, 8192, 4), np.uint16), "rgba64be")
        output.mux([*stream.encode(picture), *stream.encode()])
    assert [frame.luma.shape for frame in frames_of(tmp_path / "deep.png")] == [(4320, 8192)]


@pytest.mark.parametrize(
    ("stamps", "expected"),
    [
        ([7.0, 7.1, 7.5], [0, 0.1, 0.5]),
        ([None, None, None], [0, 0.1, 0.2]),
        ([0.0, 0.0, 0.0], [0, 0.1, 0.2]),
        ([95443.6, 95443.7, 0.0, 0.3], [0, 0.1, 0.2, 0.5]),
        ([0.0, 0.1, 9000.0, 9000.2], [0, 0.1, 0.2, 0.4]),
        ([0.0, 0.1, 0.05, 0.3], [0, 0.1, 0.2, 0.3]),
    ],
    ids=["steady", "missing", "repeated", "wrapped", "jumping", "glitch"],
)
def test_timestamps_are_repaired(stamps, expected):
    timeline = Timeline()
    timeline.begin(rate=10, max_gap_s=10)
    assert [timeline.advance(stamp) for stamp in stamps] == pytest.approx(expected)


@given(st.lists(st.tuples(st.none() | st.floats(-30, 30), st.booleans())))
def test_time_never_falls(pictures):
    timeline, times = Timeline(), [0.0]
    timeline.begin(rate=25, max_gap_s=10)
    for stamp, interlaced in pictures:
        times.append(timeline.advance(stamp))
        if interlaced:
            times.append(timeline.second_field())
    assert times == sorted(times)


@pytest.mark.parametrize(
    ("name", "count", "width", "height"),
    [
        ("hevc10-rotated.mov", 5, 720, 1280),
        ("rotated-180.mp4", 30, 1280, 720),
        ("rotated-mirrored.mp4", 30, 720, 1080),
        ("fragmented.mp4", 30, 1080, 720),
        ("av1.mp4", 30, 1080, 720),
        ("mpeg2.ts", 58, 1920, 1080),
        ("vp9-odd-size.webm", 30, 161, 121),
        ("vp9-size-change.ivf", 500, 640, 360),
        ("raw.h264", 250, 320, 240),
        ("interlaced.h264", 250, 320, 240),
        ("mjpeg.avi", 104, 500, 375),
    ],
)
def test_files_from_other_makers(bench, name, count, width, height):
    with Video(source(bench / "formats" / name)) as video:
        seen = [(frame.index, frame.pts_s, frame.luma.shape) for frame in video]
        assert video.damage() is None
    assert seen[0] == (0, 0, (height, width))
    assert seen[-1][0] == count - 1
    assert all(0 <= later[1] - earlier[1] < 0.2 for earlier, later in pairwise(seen))
