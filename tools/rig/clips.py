"""Small clips in whatever form a test needs."""

from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from streamsr.config.camera import CameraConfig
from streamsr.core.frame import Frame
from streamsr.simulate.camera import Camera, film
from streamsr.simulate.scene import Placed, Scene, landscape
from streamsr.simulate.sign import Style, draw_sign
from streamsr.video.decode import Video
from streamsr.video.source import Source, locate

YARD_FPS, YARD_S = 10, 42
YARD_SIGNS = [
    ("NORTH EXIT", 0, 41.9, 160, 20, 0),
    ("KX42 PRT", 12, 15.9, 80, 55, 4),
    ("DOCK 7", 20, 26.9, 160, 90, 0),
    ("KX42 PRT", 27, 30.9, 80, 55, 4),
    ("HARBOUR", 36, 38.9, 160, 90, 0),
]
"""Each has its text, the times of its first and last pictures, its first place, and its speed to the right."""


def yard_pictures() -> list[np.ndarray]:
    """Films signs that stand, pass and come back, at and between the thirds of the clip."""
    rng = np.random.default_rng(0)
    scene = Scene(landscape(rng, 320, 112))
    for text, first_s, last_s, x, y, speed in YARD_SIGNS:
        frames = range(round(first_s * YARD_FPS), round(last_s * YARD_FPS) + 1)
        sign = draw_sign([text], Style(spacing=0.04))
        scene.signs.append(Placed(sign, x, y, 11, velocity=(speed, 0), frames=frames))
    return list(film(scene, Camera(), YARD_S * YARD_FPS, rng))


def cornered(count: int = 5, width: int = 96, height: int = 64) -> list[np.ndarray]:
    """Pictures whose quarters all differ, so that any turn or mirror shows."""
    quarters = np.array([[40, 100], [160, 220]], np.uint8)
    return [quarters.repeat(height // 2, 0).repeat(width // 2, 1) for _ in range(count)]


def encode(
    path: Path,
    pictures: Sequence[np.ndarray],
    codec: str = "libx264",
    pix_fmt: str = "yuv420p",
    *,
    fps: int | Fraction = 25,
    fields: str | None = None,
    muxer: dict[str, str] | None = None,
    turn: tuple[int, bool] | None = None,
) -> Path:
    """`fields` is "tff" or "bff". `turn` is metadata: degrees anticlockwise, and whether it is then mirrored."""
    with av.open(f"file:{path}", "w", container_options=muxer) as output:
        stream = output.add_stream(codec, rate=fps, options={"flags": "+ildct"} if fields else {})
        stream.codec_context.height, stream.codec_context.width = pictures[0].shape
        stream.codec_context.pix_fmt = pix_fmt
        stream.codec_context.gop_size = 5
        if turn:
            stream.set_display_rotation(turn[0], hflip=turn[1])
        for picture in pictures:
            frame = av.VideoFrame.from_ndarray(picture, format="gray")
            output.mux(stream.encode(_interlaced(frame, fields) if fields else frame))
        output.mux(stream.encode())
    return path


def _interlaced(frame: av.VideoFrame, order: str) -> av.VideoFrame:
    graph = av.filter.Graph()
    buffer = graph.add_buffer(width=frame.width, height=frame.height, format=frame.format, time_base=Fraction(1, 25))
    graph.link_nodes(buffer, graph.add("setfield", order), graph.add("buffersink")).configure()
    graph.push(frame)
    return graph.pull()


def source(url: str | Path, ca_file: Path | None = None) -> Source:
    return locate(CameraConfig(url=str(url), ca_file=ca_file) if ca_file else str(url))


def frames_of(url: str | Path, ca_file: Path | None = None) -> list[Frame]:
    with Video(source(url, ca_file)) as video:
        return list(video)
