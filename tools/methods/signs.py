"""Clips of signs in six languages."""

import random
import tomllib
from functools import cache
from pathlib import Path

import numpy as np
from PIL import features

from streamsr.core.geometry import Pixels
from streamsr.simulate.camera import Camera, film
from streamsr.simulate.codec import compressed
from streamsr.simulate.scene import Placed, Scene, landscape, sway
from streamsr.simulate.sign import Style, draw_sign

FONTS = Path("/usr/share/fonts")
LANGUAGES = {"spa": "Spanish", "fra": "French", "jpn": "Japanese", "hin": "Hindi", "ben": "Bengali", "mal": "Malayalam"}
COLUMNS = 2


@cache
def _table() -> dict[str, dict]:
    return tomllib.loads(Path(__file__).with_name("phrases.toml").read_text(encoding="utf-8"))


def phrases(language: str, kind: str) -> list[str]:
    """`kind` is "practice" or "measured"."""
    return [phrase.strip() for phrase in _table()[language][kind].split("|")]


def fonts(language: str) -> list[Path]:
    return [FONTS / name for name in _table()[language]["fonts"]]


def sign_clip(
    texts: list[str], font: Path, height_px: float, seed: int, camera: Camera | None = None, frames: int = 32
) -> tuple[Scene, list[Pixels]]:
    """Light and dark signs before a swaying camera, through H.264. The type's Latin capitals are `height_px` high."""
    if not features.check("raqm"):
        raise RuntimeError("Pillow cannot shape these scripts without FriBiDi: install libfribidi0")
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    step_x, step_y = 2 * round(12 * height_px), 2 * round(2.4 * height_px)
    rows = -(-len(texts) // COLUMNS)
    scene = Scene(landscape(numbers, COLUMNS * step_x, (rows + 1) * step_y), motion=sway(numbers, 1.5))
    for number, text in enumerate(texts):
        ink, paper = rng.choice(((30, 220), (225, 45)))
        sign = draw_sign([text], Style(str(font), ink, paper, margin=(0.8, 0.8), shaped=True))
        x, y = (number % COLUMNS + 0.5) * step_x + rng.uniform(-3, 3), (number // COLUMNS + 1) * step_y + rng.random()
        scene.signs.append(Placed(sign, x, y, height_px, rng.gauss(0, 0.015)))
    return scene, compressed(film(scene, camera or Camera(), frames, numbers), quality=18)
