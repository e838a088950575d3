"""Films a scene through a lens and a sensor."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from streamsr.core.geometry import Image, Matrix, Pixels, apply, magnification, resizing, similarity, to_pixels
from streamsr.simulate.scene import Placed, Scene

SUPERSAMPLE = 3.5
"""Signs are blurred at this many texels to a pixel and then point-sampled, so they alias as real ones do."""


@dataclass(frozen=True, slots=True)
class Camera:
    """A camera is a lens, a sensor, and the processing that comes before the codec."""

    blur_px: float = 0.45
    """The standard deviation of the lens's blur and the pixel's aperture together."""
    smear_px: tuple[float, float] = (0.0, 0.0)
    """How far the picture moves during an exposure."""
    noise: float = 2.0
    denoise: float = 0.0
    """Neighbours that differ by less than so many times the noise are averaged."""
    sharpen: float = 0.0
    gamma: float = 1.0
    """Light is mixed linearly and then raised to this power, which thickens light strokes if below 1."""
    flicker: float = 0.0

    def blur(self, image: Image, texels_per_px: float) -> Image:
        blurred = cv2.GaussianBlur(image, (0, 0), self.blur_px * texels_per_px)
        dx, dy = (round(length * texels_per_px / 2) for length in self.smear_px)
        if reach := max(abs(dx), abs(dy)):
            streak = np.zeros((2 * reach + 1, 2 * reach + 1), np.float32)
            cv2.line(streak, (reach - dx, reach - dy), (reach + dx, reach + dy), 1.0)
            blurred = cv2.filter2D(blurred, -1, streak / streak.sum())
        return np.asarray(blurred, np.float32)


@dataclass(frozen=True, slots=True)
class _Sprite:
    """A sprite is a sign as the lens shows it at one size."""

    texels: Image
    to_sign: Matrix
    px_per_texel: float


def _focus(placed: Placed, camera: Camera, px_per_texel: float) -> _Sprite:
    texels = placed.sign.texels
    shrink = min(1.0, px_per_texel * SUPERSAMPLE)
    size = max(1, round(texels.shape[1] * shrink)), max(1, round(texels.shape[0] * shrink))
    density = shrink / px_per_texel
    pad = math.ceil(density * (3 * camera.blur_px + math.hypot(*camera.smear_px) / 2))
    small = cv2.resize(texels, size, interpolation=cv2.INTER_AREA)
    padded = np.asarray(cv2.copyMakeBorder(small, pad, pad, pad, pad, cv2.BORDER_CONSTANT), np.float32)
    to_sign = resizing(texels.shape[1] / size[0], texels.shape[0] / size[1]) @ similarity(-pad, -pad)
    return _Sprite(camera.blur(padded, density), to_sign, px_per_texel)


def _paint(picture: Image, texels: Image, pose: Matrix) -> None:
    rows, columns = texels.shape[:2]
    corners = apply(pose, np.array([[0.0, 0], [columns, 0], [columns, rows], [0, rows]]))
    left, top = np.maximum(corners.min(axis=0), 0).astype(int)
    right, bottom = np.minimum(corners.max(axis=0) + 1, picture.shape[::-1]).astype(int)
    if right > left and bottom > top:
        seen = cv2.warpAffine(texels, (similarity(-left, -top) @ pose)[:2], (right - left, bottom - top))
        place = picture[top:bottom, left:right]
        place *= 1 - seen[..., 1]
        place += seen[..., 0]


@cache
def _grain() -> Image:
    """Sensor noise is cut from this at random, which is far quicker than drawing it afresh."""
    return np.random.default_rng(0).standard_normal(1 << 22, np.float32)


def film(scene: Scene, camera: Camera, frames: int, rng: np.random.Generator) -> Iterator[Pixels]:
    """Yields the scene's first frames. Its list of signs may be changed between them."""
    background = camera.blur(scene.background, 1)
    sprites: dict[int, _Sprite] = {}
    for frame in range(frames):
        view = scene.motion(frame)[:2]
        moved = cv2.warpAffine(background, view, background.shape[::-1], borderMode=cv2.BORDER_REFLECT)
        picture = np.asarray(moved, np.float32)
        previous, sprites = sprites, {}
        for placed, pose in scene.poses(frame):
            sprite, size = previous.get(id(placed)), magnification(pose)
            if sprite is None or abs(size / sprite.px_per_texel - 1) > 0.1:
                sprite = _focus(placed, camera, size)
            sprites[id(placed)] = sprite
            _paint(picture, sprite.texels, pose @ sprite.to_sign)
        if camera.gamma != 1:
            picture[:] = 255 * (np.maximum(picture, 0) / 255) ** camera.gamma
        start = rng.integers(_grain().size - picture.size)
        picture *= 1 + camera.flicker * math.sin(frame / 3)
        picture += camera.noise * _grain()[start : start + picture.size].reshape(picture.shape)
        if camera.denoise:
            picture[:] = cv2.bilateralFilter(picture, 3, camera.denoise * camera.noise, 1.5)
        if camera.sharpen:
            picture += camera.sharpen * (picture - cv2.GaussianBlur(picture, (0, 0), 1.0))
        yield to_pixels(picture)
