"""streamsr as a library. docs/python.md has examples."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from streamsr.config import defaults
from streamsr.config.camera import CameraConfig
from streamsr.config.methods import DEFAULT_METHODS, Methods
from streamsr.config.settings import Config, checked
from streamsr.core.frame import Frame
from streamsr.core.geometry import to_pixels
from streamsr.errors import InputError
from streamsr.events import TextEvent
from streamsr.inference import download
from streamsr.inference.ppocr import load_ppocr
from streamsr.pipeline import Pipeline, estimator_for
from streamsr.reconstruct.box import fuse_box, scale_for, tune_by_a_line
from streamsr.video.decode import MAX_PIXELS, Video
from streamsr.video.source import locate

Picture = NDArray[np.uint8]
"""[row, column] in grey, or [row, column, channel] in RGB or RGBA."""


class Enhanced(NamedTuple):
    image: Picture
    """Grey, and `scale` times the size of the first crop."""
    frames: int
    """How many of the crops were fused. Those that could not be aligned are left out."""


def read(
    source: str | os.PathLike[str] | Iterable[Picture],
    *,
    fps: float = 25.0,
    min_confidence: float = defaults.MIN_CONFIDENCE,
    patterns: Sequence[str] = (),
    camera_clock: bool = False,
    methods: Methods = DEFAULT_METHODS,
) -> Iterator[TextEvent]:
    """The events of a video file, or of pictures that come `fps` a second, each as soon as it is known.

    The other arguments are those of the config. Bad input raises InputError.
    """
    if not 0 < fps < float("inf"):
        raise InputError("fps: expected a number above 0")
    checked(Config, min_confidence=min_confidence)
    checked(CameraConfig, url="-", patterns=patterns if isinstance(patterns, str) else list(patterns))
    frames = _decoded(os.fspath(source)) if isinstance(source, str | os.PathLike) else frames_of(source, 1 / fps)
    model = download.find()
    return Pipeline(min_confidence, load_ppocr(model) if model else None, camera_clock, patterns, methods).run(frames)


def enhance(crops: Iterable[Picture], *, scale: int = 4, methods: Methods = DEFAULT_METHODS) -> Enhanced:
    """One sharp image from crops that show the same text, at about one size and within about 10 pixels of one place.

    They need not be aligned, and must not have been resized. `scale` is from 2 to 5. Bad input raises InputError.
    """
    frames = (replace(frame, jolted=True) for frame in frames_of(crops, 0.0))
    if not (first := next(frames, None)):
        raise InputError("there is no crop to enhance")
    height, width = first.luma.shape
    estimator = estimator_for(methods)
    window = estimator.registered(fuse_box(first, frames, 0, 0, width, height, scale_for(width, height, scale)))
    image = estimator.finished(estimator.estimate(window, tune_by_a_line(window)), window.grid)
    return Enhanced(to_pixels(image.sharp[window.grid.core]), len(window))


def _decoded(path: str) -> Iterator[Frame]:
    with Video(locate(path)) as video:
        yield from video


def frames_of(pictures: Iterable[Picture], interval_s: float) -> Iterator[Frame]:
    """Each is copied, since the caller may fill one buffer again and again."""
    if isinstance(pictures, np.ndarray) and (pictures.ndim < 3 or (pictures.ndim == 3 and pictures.shape[2] <= 4)):
        raise InputError(f"an array of shape {pictures.shape} is one picture; expected a sequence of them")
    for index, picture in enumerate(pictures):
        if not isinstance(picture, np.ndarray):
            raise InputError(f"picture {index} is a {type(picture).__name__}; expected a numpy array")
        colour = picture.ndim == 3 and picture.shape[2] in (3, 4)
        if picture.dtype != np.uint8 or not (colour or picture.ndim == 2) or not picture.size:
            kind = f"{picture.dtype} of shape {picture.shape}"
            raise InputError(f"picture {index} is {kind}; expected uint8 of (rows, columns) or (rows, columns, 3)")
        if picture.shape[0] * picture.shape[1] > MAX_PIXELS:
            raise InputError(f"picture {index} is {picture.shape[1]}x{picture.shape[0]}, and the limit is 8K")
        picture = picture.copy()
        luma = np.asarray(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), np.uint8) if colour else picture
        yield Frame(luma, index, index * interval_s, chroma=partial(_chroma, picture) if colour else None)


def _chroma(picture: Picture) -> tuple[Picture, Picture]:
    planes = np.asarray(cv2.cvtColor(picture, cv2.COLOR_RGB2YCrCb), np.uint8)
    return planes[..., 2], planes[..., 1]
