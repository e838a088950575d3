"""A burst of photographs as Frames."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from streamsr.config import CameraConfig
from streamsr.errors import SourceError
from streamsr.geometry import Image, Pixels, similarity
from streamsr.video.decode import Video
from streamsr.video.frame import Frame
from streamsr.video.source import locate
from streamsr.video.timeline import DEFAULT_INTERVAL_S

SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".webp", ".bmp", ".pgm", ".ppm")
MAX_PHOTOGRAPHS = 1000
STEADYING_PX = 1024
"""Photographs are compared at no more than this size."""


def photographs_in(folder: Path) -> list[Path]:
    """In the order of their numbers."""
    try:
        paths = [path for path in folder.iterdir() if path.suffix.lower() in SUFFIXES and path.name[0] != "."]
    except OSError as error:
        raise SourceError(f"{folder}: {error.strerror}") from None
    if not paths:
        raise SourceError(f"{folder}: no photographs in it; they end in {', '.join(SUFFIXES)}")
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda number: number[0].zfill(20), path.name))


def burst(paths: Sequence[Path]) -> Iterator[Frame]:
    """A hand moves further between photographs than a track searches, so each is moved back by whole pixels."""
    if len(paths) > MAX_PHOTOGRAPHS:
        raise SourceError(f"a burst may have {MAX_PHOTOGRAPHS} photographs, and this has {len(paths)}")
    first = _photograph(paths[0])
    yield Frame(first, 0, 0.0)
    rows, columns = first.shape
    shrink = max(1, max(first.shape) / STEADYING_PX)
    reference = _small(first, shrink)
    for index, path in enumerate(paths[1:], 1):
        photo = _photograph(path)
        if photo.shape != first.shape:
            raise SourceError(f"{path}: it is {photo.shape[1]}x{photo.shape[0]}, and {paths[0]} is {columns}x{rows}")
        (x, y), _ = cv2.phaseCorrelate(_small(photo, shrink), reference)
        back = similarity(round(x * shrink), round(y * shrink))[:2]
        steadied = cv2.warpAffine(photo, back, (columns, rows), None, cv2.INTER_NEAREST, cv2.BORDER_REPLICATE)
        yield Frame(np.asarray(steadied, np.uint8), index, index * DEFAULT_INTERVAL_S)


def _photograph(path: Path) -> Pixels:
    with Video(locate(CameraConfig.model_construct(url=str(path)))) as video:
        first, *others = islice(video, 3)
    if any(frame.index > 1 for frame in others) or (others and path.suffix.lower() not in SUFFIXES):
        raise SourceError(f"{path}: a video; give one video, or several photographs")
    return first.luma


def _small(photo: Pixels, shrink: float) -> Image:
    """Faded to its edges, which would otherwise match each other best with no shift."""
    size = max(2, round(photo.shape[1] / shrink)), max(2, round(photo.shape[0] / shrink))
    small = cv2.resize(photo, size, interpolation=cv2.INTER_AREA).astype(np.float32)
    return np.asarray((small - small.mean()) * cv2.createHanningWindow(size, cv2.CV_32F), np.float32)
