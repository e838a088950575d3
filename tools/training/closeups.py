"""Clips of legible text as users show it: plates, displays, and signs seen at a slant or behind a wire."""

import math
import random
from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np

from streamsr.core.geometry import Pixels, apply
from streamsr.simulate.camera import Camera, film
from streamsr.simulate.codec import compressed
from streamsr.simulate.scene import Placed, Scene, sway
from streamsr.simulate.sign import CAP, Sign, lettering
from tools.training.backdrops import log_uniform, outdoors
from tools.training.brands import random_brand
from tools.training.displays import random_dial, random_display
from tools.training.material import photographs
from tools.training.mounting import Stock, line_of, mounted, shrunk, stamp, texels, texture
from tools.training.plates import random_plate
from tools.training.scenes import Recipe, random_camera, random_greys, random_lettering, random_sign, writable
from tools.training.texts import fill, random_text

Subject = Callable[[random.Random, Stock], Sign]

MOST_SHEAR = math.tan(math.radians(35))


def _two_part_sign(rng: random.Random, stock: Stock, recipe: Recipe) -> Sign:
    """Returns one line whose second part is smaller, or lies on another ground, over a picture."""
    (font, style), (ink, paper) = random_lettering(rng, recipe), random_greys(rng)
    texts = [writable(rng, font, rng.choice((random_text(rng)[:9], fill(rng, "999"), fill(rng, "AAA")))) for _ in "12"]
    first, second = (lettering(text, style) for text in texts)
    smaller, gap, margin = rng.random() < 0.4, texels(rng.uniform(0.35, 0.8)), texels(rng.uniform(0.2, 0.7))
    if smaller:
        scale = rng.uniform(0.6, 0.8)
        second = shrunk(second, scale, rng.choice((0, 1 - scale)))
    row = np.hstack([first, np.zeros((2 * CAP, gap), np.float32), second])
    shape = CAP + 2 * margin, row.shape[1] + 2 * margin
    face = paper + rng.uniform(0, 0.5) * abs(ink - paper) * texture(rng, stock, shape)
    stamp(face, row, margin, margin - CAP // 2, ink)
    if not smaller and rng.random() < 0.7:
        split = margin + first.shape[1] + gap // 2
        lesser = face[:, :split] if first.shape[1] < second.shape[1] else face[:, split:]
        lesser[:] = ink + paper - lesser if rng.random() < 0.6 else lesser + rng.choice((-50, 50))
    return mounted(rng, stock, face, [line_of(" ".join(texts), row, margin, margin, ink < paper)], rng.uniform(0, 255))


def rough_sign(rng: random.Random, stock: Stock, scripts: float = 0.0) -> Sign:
    """Returns a sign in any font. Some have wires or railings in front of them."""
    recipe = Recipe((0, 0), 1, 1, (0, 0), 0, stock.held_out, scripts=scripts)
    plain = scripts or rng.random() < 0.75
    sign = random_sign(rng, recipe, rng.choice((40, 210))) if plain else _two_part_sign(rng, stock, recipe)
    rows, columns = sign.texels.shape[:2]
    if sign.texels[..., 1].mean() < 0.3:  # Bare letters need a wall that they stand out from.
        wall = (200 if sign.lines[0].dark else 50) + rng.uniform(0, 60) * texture(rng, stock, (rows, columns))
        sign.texels[..., 0] += (1 - sign.texels[..., 1]) * wall
        sign.texels[..., 1] = 1
    grey = rng.uniform(0, 255)
    for _ in range(rng.choice(8 * (0,) + (1, 3))):
        x, y = rng.randrange(columns), rng.randrange(rows)
        ends = rng.choice((((x, 0), (x + rng.randint(-30, 30), rows)), ((0, y), (columns, rng.randrange(rows)))))
        cv2.line(sign.texels, *ends, (grey, 1), rng.randint(1, 3))
    return sign


SUBJECTS: dict[str, Subject] = {
    "plates": random_plate,
    "displays": random_display,
    "dials": random_dial,
    "signs": rough_sign,
    "brands": random_brand,
}


def _viewed(rng: random.Random, sign: Sign, height_px: float) -> Placed:
    """A camera that is high and to one side turns a line and shears it, and leaves its upright strokes upright."""
    oblique = rng.random() < 0.35
    shear = rng.uniform(-MOST_SHEAR, MOST_SHEAR) * rng.uniform(0.5, 1) if oblique else rng.gauss(0, 0.05)
    angle = math.atan(shear) * rng.choice((0, rng.uniform(0.3, 1))) + rng.gauss(0, 0.03)
    return Placed(sign, 0, 0, height_px, angle, shear=shear, stretch=rng.uniform(0.62 if oblique else 0.9, 1.1))


def _half_size(placed: Placed) -> np.ndarray:
    columns = placed.sign.texels.shape[1]
    return np.abs(apply(placed.pose(0), np.array([[0, 0], [columns, 0]]))).max(axis=0)


def _camera(rng: random.Random, height_px: float) -> Camera:
    """The blur and the smear are in proportion to the text, and leave it legible."""
    smear, direction = height_px * rng.choice((0, 0, 0, 0, rng.uniform(0.05, 0.38))), rng.gauss(0, 0.6)
    blur_px = max(rng.uniform(0.3, 0.55), height_px * rng.choice((0, 0.05, 0.1 * (not smear))) * rng.uniform(0.5, 1))
    return replace(
        random_camera(rng), blur_px=blur_px, smear_px=(smear * math.cos(direction), smear * math.sin(direction))
    )


def _filmed(rng: random.Random, scene: Scene, height_px: float, frames: int) -> list[Pixels]:
    noise = np.random.default_rng(rng.getrandbits(32))
    if frames > 1 and rng.random() < 0.8:
        scene.motion = sway(noise, log_uniform(rng, 0.4, 3))
    pictures = film(scene, _camera(rng, height_px), frames, noise)
    return compressed(
        pictures, rng.choice(("libx264", "libx264", "mjpeg")), rng.randint(14, round(min(20 + 0.6 * height_px, 32)))
    )


def crowded_clip(
    rng: random.Random, subject: Subject, stock: Stock, size: tuple[int, int], height_px: float, frames: int = 1
) -> tuple[Scene, list[Pixels]]:
    """Returns a clip with as many subjects of about one height as fit, in rows."""
    scene = Scene(outdoors(rng, stock.photos, *size))
    left, top, bottom = rng.uniform(0, 20), 0.0, 0.0
    while top + 3 * height_px < size[1]:
        placed = _viewed(rng, subject(rng, stock), height_px * rng.uniform(0.85, 1.2))
        half_x, half_y = _half_size(placed)
        if left + 1.8 * half_x > size[0]:
            left, top = rng.uniform(0, 20), bottom
        scene.signs.append(replace(placed, x=left + half_x, y=top + half_y))
        left, bottom = left + 2 * half_x, max(bottom, top + 2 * half_y)
    return scene, _filmed(rng, scene, height_px, frames)


def closeup_clip(
    subject: str,
    seed: int,
    frames: int = 12,
    heights_px: tuple[float, float] = (8, 48),
    size: tuple[int, int] = (480, 272),
    held_out: bool = True,
) -> tuple[Scene, list[Pixels]]:
    """Returns a clip of one of the SUBJECTS, wholly in view. `Scene.lines` gives the truth for each frame."""
    rng, stock = random.Random(f"{subject} {seed}"), Stock(held_out, photographs(held_out))
    placed = _viewed(rng, SUBJECTS[subject](rng, stock), log_uniform(rng, *heights_px))
    room = np.array(size) / 2
    placed = replace(placed, height_px=placed.height_px * min(1.0, *(0.9 * room / _half_size(placed))))
    x, y = room + (room - _half_size(placed)) * (rng.uniform(-0.7, 0.7), rng.uniform(-0.7, 0.7))
    scene = Scene(outdoors(rng, stock.photos, *size), [replace(placed, x=float(x), y=float(y))])
    return scene, _filmed(rng, scene, placed.height_px, frames)
