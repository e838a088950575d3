import numpy as np
import pytest

from streamsr.video.decode import Video
from tools.rig.clips import encode, frames_of, source


@pytest.mark.parametrize(
    ("name", "codec", "copies"),
    [
        *((f"a.{ending}", "libx264", 1) for ending in ("mp4", "mkv", "avi", "flv", "ts", "h264")),
        ("joined.ts", "libx264", 3),
        ("a.mpg", "mpeg2video", 1),
    ],
)
def test_a_late_start_skips_pictures_and_keeps_their_times(tmp_path, name, codec, copies):
    """A worker must give each picture of its part the time that a reading of the whole file gives it."""
    rng = np.random.default_rng(0)
    pictures = [
        np.full((48, 64), 30 + number, np.uint8) + rng.integers(0, 9, (48, 64), np.uint8) for number in range(150)
    ]
    path = encode(tmp_path / name, pictures, codec)
    path.write_bytes(copies * path.read_bytes())
    whole, start_s = frames_of(path), 6 * copies - 2
    with Video(source(path), start_s=start_s) as video:
        frames = list(video)
    assert len(frames) < 100
    late, expected = ([frame for frame in some if frame.pts_s > start_s - 0.01] for some in (frames, whole))
    assert [frame.pts_s for frame in late] == pytest.approx([frame.pts_s for frame in expected], abs=1e-5)
    assert len(late) >= 50
    assert all(np.array_equal(a.luma, b.luma) for a, b in zip(late, expected, strict=True))
