"""The baseline's clips. They need no installed font, and the nets never saw the face of their letters."""

import random
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np

from streamsr.api import frames_of
from streamsr.core.geometry import to_pixels
from streamsr.inference.net import MODELS
from streamsr.simulate.camera import Camera, film
from streamsr.simulate.codec import compressed
from streamsr.simulate.scene import Placed, Scene, landscape, sway
from streamsr.simulate.sign import CAP, SEGMENTS, Sign, Style, draw_sign
from tools.accuracy.truth import Clip, simulated

COLUMNS, ROWS = 4, 8
PLAIN = Camera()

Writer = Callable[[random.Random], str]


def _filled(forms: tuple[str, ...], rng: random.Random) -> str:
    pools = {"A": "ABCDEFGHJKLMNPRSTUVWXYZ", "9": "0123456789", "2": "23456789"}
    return "".join(rng.choice(pools.get(place, place)) for place in rng.choice(forms))


def words_or_code(rng: random.Random) -> str:
    if rng.random() < 0.5:
        return _filled(("AA99 AAA", "AA-999-AA", "999 9999", "9AAA999"), rng)
    common = [word for word in (MODELS / "words.txt").read_text().split("\n\n")[0].split() if len(word) < 8]
    return rng.choice((str.upper, str.capitalize))(" ".join(rng.sample(common, 2)))


def grid_clip(
    seed: int,
    height_px: float,
    write: Writer = words_or_code,
    camera: Camera = PLAIN,
    style: Style | None = None,
    sway_px: float = 1.5,
) -> Clip:
    """A grid of signs through H.264. By default they are light and dark, narrow and wide, thin and bold."""
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    step_x, step_y = round(18 * min(height_px, 6)), 2 * round(2.5 * height_px)
    scene = Scene(
        landscape(numbers, COLUMNS * step_x, (ROWS + 1) * step_y), motion=sway(numbers, sway_px, sway_px / 750)
    )
    for row, column in np.ndindex(ROWS, COLUMNS):
        ink, paper = rng.choice(((30, 220), (225, 45)))
        look = replace(
            style or Style(ink=ink, paper=paper), stretch=rng.uniform(0.85, 1.1), weight=rng.uniform(0, 0.04)
        )
        x, y = (column + 0.5) * step_x + rng.uniform(-3, 3), (row + 1) * step_y + rng.random()
        scene.signs.append(Placed(draw_sign([write(rng)], look), x, y, height_px, rng.gauss(0, 0.015)))
    return simulated(scene, compressed(film(scene, camera, 36, numbers), quality=18))


def vehicle_clip(seed: int) -> Clip:
    """Twelve plates in dark holders, which near and recede in four lanes while a post hides each for a moment."""
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    scene = Scene(landscape(numbers, 520, 200), motion=sway(numbers, 0.7))
    for number in range(12):
        nearing, start = number % 2, 16 * (number // 4)
        plate = draw_sign(
            [_filled(("AA99 AAA", "AA-999-AA"), rng)], Style(weight=0.02, spacing=0.04, margin=(0.4, 0.3))
        )
        holder = Sign(np.full((90, 300, 2), (rng.uniform(20, 70), 1), np.float32), ())
        place = 65 + 130 * (number % 4), 20 if nearing else 180, 5 if nearing else 9, rng.gauss(0, 0.03)
        motion = (0, 4 if nearing else -4), 0.015 if nearing else -0.015
        scene.signs += [Placed(sign, *place, *motion, frames=range(start, start + 40)) for sign in (holder, plate)]
    scene.signs.append(Placed(Sign(np.full((14, 600, 2), (150, 1), np.float32), ()), 260, 100, CAP))
    return simulated(scene, compressed(film(scene, PLAIN, 72, numbers), quality=18))


def colour_clip(seed: int) -> Clip:
    """Signs whose letters differ from their ground only in colour. Only the second detector sees them."""
    clip = grid_clip(seed, 11, partial(_filled, ("AA99", "A999")), style=Style(ink=255, paper=0), sway_px=0)
    shares = (frame.luma[..., None] / 255 for frame in islice(clip.frames, 8))
    pictures = [to_pixels(share * (220, 60, 60) + (1 - share) * (40, 148, 80)) for share in shares]
    return replace(clip, frames=list(frames_of(pictures, 1 / 25)))


SCENES: dict[str, Callable[[], Clip]] = {
    "3-px": partial(grid_clip, 1, 3),
    "4-px": partial(grid_clip, 2, 4),
    "soft-lens": partial(grid_clip, 3, 4.5, camera=Camera(blur_px=0.85)),
    "smeared": partial(grid_clip, 4, 5, camera=Camera(smear_px=(2, 0), sharpen=1, denoise=2)),
    "still": partial(grid_clip, 5, 6, sway_px=0),
    "night": partial(grid_clip, 6, 5.5, camera=Camera(noise=8), style=Style(ink=70, paper=20)),
    "labels": partial(
        grid_clip, 7, 4.5, partial(_filled, ("A99", "A999", "999")), style=Style(opacity=0, ink=240, paper=0)
    ),
    "lone": partial(grid_clip, 8, 10, partial(_filled, ("A", "2"))),
    "meters": partial(
        grid_clip, 9, 12, partial(_filled, ("29.99", "-2.9", "299.9", "2999")), style=Style(font=SEGMENTS)
    ),
    "vehicles": partial(vehicle_clip, 10),
    "colour": partial(colour_clip, 11),
}
