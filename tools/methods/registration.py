"""The error of each kind of registration, on simulated lines whose true places are known."""

from concurrent.futures import Executor
from itertools import product
from pathlib import Path

import cv2
import numpy as np

from streamsr.baselines.pairs import by_all_pairs
from streamsr.core.frame import Frame
from streamsr.core.geometry import Box, apply, resizing, similarity
from streamsr.simulate.camera import Camera, film
from streamsr.simulate.codec import compressed
from streamsr.simulate.scene import Placed, Scene, landscape, sway
from streamsr.simulate.sign import Style, draw_sign
from streamsr.track.grid import project
from streamsr.track.track import Track
from tools.pages import table

TEXTS = ("Harbour Lane 27", "KX61 PRT 905 BAY 4", "Goods entrance only", "Please keep this gate closed")
HEIGHTS_PX = (3, 4.5, 6.75)
MOTIONS = {"Translation": (0, 0), "With roll": (0.012, 0), "With roll and perspective": (0.012, 4e-4)}
"""How far each frame's view turns, in radians, and how much it shrinks for each pixel from its middle."""
FRAMES, ZOOM, SIZE = 32, 3, (176, 48)


def errors_px(text: str, height_px: float, roll: float, tilt: float, seed: int) -> tuple[float, float]:
    """Incremental and all-pairs: the root mean square scatter of the line's middle and two ends on the grid.

    The scene is filmed large and then warped and shrunk, since the simulator's own motion is affine.
    """
    rng, (width, height) = np.random.default_rng(seed), SIZE
    sign = Placed(draw_sign([text], Style(weight=0.02)), ZOOM * width / 2, ZOOM * height / 2, ZOOM * height_px)
    scene, motion = Scene(landscape(rng, ZOOM * width, ZOOM * height), [sign]), sway(rng, 1.5, roll)
    (large,) = film(scene, Camera(blur_px=0.35 * ZOOM, noise=0), 1, rng)
    middle, shrink = similarity(width / 2, height / 2), resizing(1 / ZOOM, 1 / ZOOM)
    tilts = (np.array([[1, 0, 0], [0, 1, 0], [tilt * np.sin(k / 6), tilt * np.sin(k / 4), 1]]) for k in range(FRAMES))
    views = [middle @ motion(k) @ tilted @ np.linalg.inv(middle) @ shrink for k, tilted in enumerate(tilts)]
    warped = (cv2.warpPerspective(large, np.linalg.inv(shrink) @ view, large.shape[::-1]) for view in views)
    small = (cv2.resize(picture, SIZE, interpolation=cv2.INTER_AREA) for picture in warped)
    pictures = compressed(cv2.add(p, rng.normal(0, 2, p.shape), dtype=cv2.CV_8U) for p in small)

    line: Box = scene.lines(0)[0].box
    points = np.array([[(line.x + side * line.length / 2, line.y) for side in (-1, 0, 1)]])
    track, places = None, {}
    for index, (picture, view) in enumerate(zip(pictures, views, strict=True)):
        frame = Frame(picture, index, index / 25)
        if not track:
            track = Track(line.mapped(view), frame)
        elif not track.update(frame):
            continue
        seen = track.window.observations[-1]
        corner = apply(track.pose @ seen.fit.to_grid, np.zeros(2)).round()
        places.setdefault(id(seen.pixels), cv2.perspectiveTransform(points, view)[0] - corner)

    def scatter(window) -> float:
        on_grid = [
            [
                project(0, 0, seen.fit.to_grid @ similarity(*place), seen.fit.bend, *window.grid.shape)
                for place in places[id(seen.pixels)]
            ]
            for seen in window.observations
        ]
        return float(np.sqrt(np.var(on_grid, axis=0).sum(axis=1).mean()) / window.pixel_cells)

    return scatter(track.window), scatter(by_all_pairs(track.window))


def both_kinds(pool: Executor, bench: Path) -> str:
    rows = []
    for name, motion in MOTIONS.items():
        rows.append([name])
        for height_px in HEIGHTS_PX:
            cases = [(text, height_px, *motion, seed) for seed, (text, _) in enumerate(product(TEXTS, range(4)))]
            errors = np.array(list(pool.map(errors_px, *zip(*cases, strict=True))))
            rows[-1].append("{:.3f} and {:.3f}".format(*np.sqrt(np.mean(errors**2, axis=0))))
    return table(["Motion", *(f"{height_px:g} px" for height_px in HEIGHTS_PX)], rows)
