"""A ready-made scene for tests and examples."""

from collections.abc import Sequence

import numpy as np

from streamsr.core.geometry import Pixels
from streamsr.simulate.camera import Camera, film
from streamsr.simulate.scene import Placed, Scene, landscape, sway
from streamsr.simulate.sign import Style, draw_sign

WIDTH, HEIGHT, MAX_SIGNS = 320, 240, 6


def sign_scene(texts: Sequence[str], height_px: float = 8.0, seed: int = 0) -> Scene:
    """Returns a column of signs, light and dark by turns, before a swaying camera. A newline starts a new line."""
    if len(texts) > MAX_SIGNS:
        raise ValueError(f"{len(texts)} signs do not fit: the most is {MAX_SIGNS}")
    rng = np.random.default_rng(seed)
    scene = Scene(landscape(rng, WIDTH, HEIGHT), motion=sway(rng, 1.5))
    for number, text in enumerate(texts):
        style = Style(weight=0.02, spacing=0.04, ink=(30, 225)[number % 2], paper=(220, 40)[number % 2])
        x, y = WIDTH / 2 + rng.uniform(-30, 30), HEIGHT * (number + 1) / (len(texts) + 1)
        scene.signs.append(Placed(draw_sign(text.split("\n"), style), x, y, height_px, rng.normal(0, 0.015)))
    return scene


def sign_pictures(texts: Sequence[str], height_px: float = 8.0, frames: int = 40, seed: int = 0) -> list[Pixels]:
    return list(film(sign_scene(texts, height_px, seed), Camera(), frames, np.random.default_rng(seed)))
