"""Turns a burst of photographs into frames."""

import warnings
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import PIL.Image
from PIL import ImageOps

from streamsr.core.frame import Frame
from streamsr.core.geometry import Image, Pixels, similarity
from streamsr.errors import SourceError
from streamsr.video.folders import natural_order
from streamsr.video.timeline import DEFAULT_INTERVAL_S

SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".webp", ".bmp", ".pgm", ".ppm")
FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "BMP", "PPM")
MAX_PHOTOGRAPHS, MAX_MEGAPIXELS = 1000, 80
ALIGN_PX = 1024
"""Photographs are compared at no more than this size."""


def is_photograph(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def photographs_in(folder: Path) -> list[Path]:
    """Returns them in the order of their numbers."""
    try:
        paths = [path for path in folder.iterdir() if is_photograph(path) and path.name[0] != "."]
    except OSError as error:
        raise SourceError(f"{folder}: {error.strerror}") from None
    if not paths:
        raise SourceError(f"{folder}: no photographs in it; they end in {', '.join(SUFFIXES)}")
    return sorted(paths, key=lambda path: natural_order(path.name))


def burst(paths: Sequence[Path]) -> Iterator[Frame]:
    """A hand moves further between photographs than a track searches, so each is moved back by whole pixels."""
    if len(paths) > MAX_PHOTOGRAPHS:
        raise SourceError(f"a burst may have {MAX_PHOTOGRAPHS} photographs, and this has {len(paths)}")
    planes = _photograph(paths[0])
    first = planes[..., 0].copy()
    yield Frame(first, 0, 0.0, chroma=partial(_chroma, planes))
    rows, columns = first.shape
    shrink = max(1, max(first.shape) / ALIGN_PX)
    reference = _small(first, shrink)
    for index, path in enumerate(paths[1:], 1):
        planes = _photograph(path)
        photo = planes[..., 0].copy()
        if photo.shape != first.shape:
            raise SourceError(f"{path}: it is {photo.shape[1]}x{photo.shape[0]}, and {paths[0]} is {columns}x{rows}")
        (x, y), _ = cv2.phaseCorrelate(_small(photo, shrink), reference)
        back = similarity(round(x * shrink), round(y * shrink))[:2]
        aligned = cv2.warpAffine(planes, back, (columns, rows), None, cv2.INTER_NEAREST, cv2.BORDER_REPLICATE)
        planes = np.asarray(aligned, np.uint8)
        luma, chroma = planes[..., 0].copy(), partial(_chroma, planes)
        yield Frame(luma, index, index * DEFAULT_INTERVAL_S, jolted=True, chroma=chroma)


def _chroma(planes: Pixels) -> tuple[Pixels, Pixels]:
    return planes[..., 2], planes[..., 1]


def _photograph(path: Path) -> Pixels:
    """Returns it upright, as Y, Cr and Cb."""
    too_large = SourceError(f"{path}: a photograph may have {MAX_MEGAPIXELS} megapixels")
    try:
        with warnings.catch_warnings(action="ignore"), PIL.Image.open(path, formats=FORMATS) as photo:
            if photo.width * photo.height > MAX_MEGAPIXELS * 1e6:
                raise too_large
            return np.asarray(cv2.cvtColor(_rgb(ImageOps.exif_transpose(photo)), cv2.COLOR_RGB2YCrCb), np.uint8)
    except PIL.Image.DecompressionBombError:
        raise too_large from None
    except PIL.UnidentifiedImageError:
        raise SourceError(f"{path}: not {', '.join(FORMATS)}; give one video, or several photographs") from None
    except (OSError, ValueError, SyntaxError) as error:  # Pillow raises all of these for a damaged file.
        raise SourceError(f"{path}: {getattr(error, 'strerror', None) or error}") from None


def _rgb(photo: PIL.Image.Image) -> Pixels:
    if photo.mode.startswith("I"):  # Pillow would clip these 16 bits.
        photo = PIL.Image.fromarray(np.asarray(np.asarray(photo) >> 8, np.uint8))
    if photo.has_transparency_data:  # A grey background shows both dark ink and light.
        photo = PIL.Image.alpha_composite(PIL.Image.new("RGBA", photo.size, "grey"), photo.convert("RGBA"))
    return np.array(photo.convert("RGB"))


def _small(photo: Pixels, shrink: float) -> Image:
    """Shrinks it and applies a window. Without one, the edges would match best with no shift."""
    size = max(2, round(photo.shape[1] / shrink)), max(2, round(photo.shape[0] / shrink))
    small = cv2.resize(photo, size, interpolation=cv2.INTER_AREA).astype(np.float32)
    return np.asarray((small - small.mean()) * cv2.createHanningWindow(size, cv2.CV_32F), np.float32)
