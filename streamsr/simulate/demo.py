"""The demo's camera: a yard where signs too small to read come and go."""

import sys
from collections.abc import Iterator

import numpy as np

from streamsr.core.geometry import Pixels
from streamsr.simulate.camera import Camera, film
from streamsr.simulate.scene import Placed, Scene, landscape, sway
from streamsr.simulate.sign import Style, draw_sign

WIDTH, HEIGHT, LANES = 640, 360, 6
FRAMES_APART, FRAMES_IN_VIEW = 30, 110
NOTICES = ("GATE OPEN", "Loading bay", "NO PARKING", "Visitors", "KEEP CLEAR", "Goods entrance", "SLOW DOWN")


def _arrival(rng: np.random.Generator, number: int) -> Placed:
    if number % 2:
        letters = rng.choice(list("ABCDEFHKLMNPRSTVXYZ"), 5)
        text = "{}{}{} {}{}{}".format(*letters[:2], rng.integers(22, 100), *letters[2:])
    else:
        text = NOTICES[number // 2 % len(NOTICES)]
    ink, paper = (225, 45) if rng.random() < 0.3 else (30, 220)
    return Placed(
        draw_sign([text], Style(ink=ink, paper=paper, weight=0.03, spacing=0.06)),
        x=rng.uniform(0.25, 0.75) * WIDTH,
        y=(number % LANES + 0.5) / LANES * HEIGHT,
        height_px=rng.uniform(4.0, 5.5),
        angle=rng.normal(0, 0.02),
        velocity=(rng.uniform(-0.8, 0.8), rng.uniform(-0.1, 0.1)),
        frames=range(number * FRAMES_APART, number * FRAMES_APART + FRAMES_IN_VIEW),
    )


def demo_pictures(seed: int = 0) -> Iterator[Pixels]:
    """Yields pictures without end, meant for 25 a second."""
    rng = np.random.default_rng(seed)
    scene = Scene(landscape(rng, WIDTH, HEIGHT), [_arrival(rng, 0)], sway(rng, 1.5))
    for upcoming, picture in enumerate(film(scene, Camera(), sys.maxsize, rng), 1):
        if upcoming % FRAMES_APART == 0:
            staying = [placed for placed in scene.signs if upcoming in placed.frames]
            scene.signs = [*staying, _arrival(rng, upcoming // FRAMES_APART)]
        yield picture
