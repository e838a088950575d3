"""Passes pictures through real encoders."""

import io
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

import av
import numpy as np

from streamsr.core.geometry import Pixels

QP_TO_LAMBDA = 118
"""This is FFmpeg's scale for the quantiser of its MPEG and JPEG encoders."""


def _settings(codec: str, quality: int) -> dict[str, str]:
    if codec == "libx264":
        return {"crf": str(quality), "preset": "veryfast", "tune": "zerolatency"}
    if codec == "libx265":
        return {"crf": str(quality), "preset": "ultrafast", "tune": "zerolatency", "x265-params": "log-level=none"}
    quantiser = max(2, round(3 * 2 ** ((quality - 20) / 6)))
    return {"qmin": str(quantiser), "qmax": str(quantiser), "lmin": str(quantiser * QP_TO_LAMBDA)}


def write_clip(
    target: Path | BinaryIO | str,
    pictures: Iterable[Pixels],
    *,
    fps: int = 25,
    codec: str = "libx264",
    quality: int = 20,
    container: str | None = None,
    options: dict[str, str] | None = None,
) -> None:
    """Encodes each picture as it comes, so that a paced iterator makes a live stream.

    `quality` is on the scale of H.264's CRF whatever the codec: lower is better. `options` are the muxer's.
    """
    with av.open(str(target) if isinstance(target, Path) else target, "w", container, options) as output:
        stream = output.add_stream(codec, rate=fps, options=_settings(codec, quality))
        assert isinstance(stream, av.VideoStream)
        stream.codec_context.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        stream.codec_context.gop_size = fps
        stream.codec_context.thread_count = 1
        for index, picture in enumerate(pictures):
            if not index:
                stream.codec_context.height, stream.codec_context.width = picture.shape
            frame = av.VideoFrame.from_ndarray(picture, format="gray")
            frame.pts = index
            output.mux(stream.encode(frame))
        output.mux(stream.encode())


def compressed(pictures: Iterable[Pixels], codec: str = "libx264", quality: int = 20) -> list[Pixels]:
    """Returns the pictures as a viewer gets them."""
    clip = io.BytesIO()
    write_clip(clip, pictures, codec=codec, quality=quality, container="nut")
    clip.seek(0)
    with av.open(clip, "r", "nut") as video:
        video.streams.video[0].codec_context.thread_count = 1
        # A converter that has threads hangs in a forked process.
        return [
            np.asarray(one.reformat(format="gray", threads=1).to_ndarray(), np.uint8) for one in video.decode(video=0)
        ]
