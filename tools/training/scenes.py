"""Random scenes and cameras, as varied as we know how to make them."""

import math
import random
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import accumulate

import cv2
import numpy as np

from streamsr.core.geometry import Pixels, apply
from streamsr.simulate.camera import Camera, film
from streamsr.simulate.codec import compressed
from streamsr.simulate.scene import Placed, Scene, sway
from streamsr.simulate.sign import CAP, Sign, Style, draw_sign
from tools.training import scripts
from tools.training.backdrops import log_uniform, outdoors, sheet
from tools.training.material import Font, fonts, photographs
from tools.training.texts import label, paragraph_line, random_text, readout


@dataclass(frozen=True)
class Recipe:
    """A recipe gives the ranges from which a random clip of signs or print is drawn."""

    size: tuple[int, int]
    frames: int
    signs: int
    heights_px: tuple[float, float]
    turned: float
    """The share of signs at any angle, not near level."""
    held_out: bool = False
    blurs_high: float = 4.2
    """The least height of text, over the deviation of the camera's blur."""
    skew: float = 1.4
    """A value above 1 favours the smaller heights."""
    qualities: tuple[int, int, int] = (12, 32, 19)
    """The codec's best, worst and commonest quality."""
    printed: float = 0.45
    """The share of scenes that are one printed sheet. In the rest, signs stand before a photograph."""
    faces: str = ""
    """Only the fonts whose path matches this are used."""
    photos_held_out: bool | None = None
    """None draws on all the photographs."""
    scripts: float = 0.0
    """The share of signs that are not in Latin letters."""
    photos: Sequence[Pixels] = ()
    """These are used instead, if there are any."""


def random_greys(rng: random.Random) -> tuple[float, float]:
    """Returns the greys of the ink and the paper."""
    contrast = rng.uniform(90, 230) if rng.random() < 0.8 else rng.uniform(35, 90)
    dark = rng.uniform(0, 250 - contrast)
    return (dark, dark + contrast) if rng.random() < 0.55 else (dark + contrast, dark)


@cache
def _choices(held_out: bool, faces: str, other_scripts: bool) -> tuple[list[Font], list[float]]:
    choices = scripts.fonts() if other_scripts else [font for font in fonts(held_out) if re.search(faces, font.path)]
    return choices, list(accumulate(font.share for font in choices))


def random_lettering(rng: random.Random, recipe: Recipe) -> tuple[Font, Style]:
    choices, shares = _choices(recipe.held_out, recipe.faces, bool(recipe.scripts) and rng.random() < recipe.scripts)
    (font,) = rng.choices(choices, cum_weights=shares)
    return font, Style(
        font=font.path,
        pitch=rng.uniform(1.35, 2.2),
        align=rng.choice((0, 0.5)),
        spacing=rng.choice((0, 0, 0, rng.uniform(-0.05, 0.1), rng.uniform(0, 0.3))),
        stretch=rng.choice((1, 1, rng.uniform(0.62, 0.9), rng.uniform(0.8, 1.25))),
        weight=rng.choice((0, 0, 0.04, rng.uniform(-0.012, 0.04))),
        shaped=font.script not in ("", *scripts.UNSHAPED),
    )


def writable(rng: random.Random, font: Font, text: str) -> str:
    if font.script:
        return scripts.random_text(rng, font)
    text = text if "A" in font.characters else readout(rng)
    text = text if "a" in font.characters else text.upper()
    text = " ".join("".join(c for c in text if c in font.characters).split())
    return text if any(map(str.isalnum, text)) else str(rng.randrange(100))


def _lit(rng: random.Random, sign: Sign) -> Sign:
    """Some signs lie in uneven light, under a shadow's edge, or under glare."""
    grey, opacity = sign.texels[..., 0], sign.texels[..., 1]
    spots = np.float32([[rng.random() for _ in range(rng.randint(2, 5))]])
    light, kind = cv2.resize(spots, (grey.shape[1], 1)), rng.random()
    if kind < 0.25:
        grey *= 0.6 + 0.5 * light
    elif kind < 0.3:
        grey *= np.where(light > 0.5, 1, rng.uniform(0.4, 0.8))
    elif kind < 0.37:
        grey += 0.6 * light**2 * (255 * opacity - grey)
    return sign


def random_sign(rng: random.Random, recipe: Recipe, behind: float) -> Sign:
    """`behind` is the grey of the background, which bare letters must stand out from."""
    font, style = random_lettering(rng, recipe)
    texts = [random_text(rng) for _ in range(rng.choice((1, 1, 1, 1, 2, 2, 3, 5)))]
    ink, paper = random_greys(rng)
    opacity = rng.choice(9 * (1,) + (0.8, 0))
    if opacity < 1:
        paper, ink = behind, rng.uniform(0, behind / 3) if behind > 128 else 255 - rng.uniform(0, 60)
    style = replace(
        style,
        ink=ink,
        paper=paper,
        opacity=opacity,
        margin=(log_uniform(rng, 0.25, 2.5), log_uniform(rng, 0.25, 1.5)),
        trim=rng.choices(("none", "border", "rule", "outline", "dots"), (68, 18, 5, 5, 4))[0],
    )
    if rng.random() < 0.04:  # This is a speed limit, a route's shield or a badge.
        texts = [str(rng.randrange(10 ** rng.randint(1, 3)))]
        style = replace(style, trim="round", margin=(rng.uniform(0.05, 0.4), rng.uniform(0.1, 0.7)))
    return _lit(rng, draw_sign([writable(rng, font, text) for text in texts], style))


def _print(rng: random.Random, recipe: Recipe, ink: float, paper: float, labels: float) -> Sign:
    """Returns bare text. `labels` is the probability of a few characters rather than longer lines."""
    font, style = random_lettering(rng, recipe)
    if rng.random() < labels:
        texts = [label(rng) for _ in range(rng.choice((1, 1, 1, 2)))]
    else:
        write = rng.choice((random_text, paragraph_line))
        texts = [write(rng) for _ in range(rng.choice((1, 1, 2, 3, 5)))]
    style = replace(style, ink=ink, paper=paper, opacity=0, margin=(0.5, 0))
    return draw_sign([writable(rng, font, text) for text in texts], style)


def random_camera(rng: random.Random) -> Camera:
    smear, direction = rng.choice((0, 0, 0, 0, rng.uniform(0.5, 2.5))), rng.gauss(0, 0.8)
    return Camera(
        blur_px=rng.choice((rng.uniform(0.25, 0.55), rng.uniform(0.35, 0.7), rng.uniform(0.5, 1.0))),
        smear_px=(smear * math.cos(direction), smear * math.sin(direction)),
        noise=log_uniform(rng, 0.7, 7),
        denoise=rng.choice((0, 0, 0, rng.uniform(1, 3))),
        sharpen=rng.choice((0, 0, rng.uniform(0.2, 1.5), rng.uniform(0.2, 2.5))),
        gamma=rng.choice((1, 1, rng.uniform(0.5, 1.2))),
        flicker=rng.choice((0, 0.03)),
    )


def _somewhere_free(rng: random.Random, placed: Placed, taken: Pixels) -> Placed | None:
    """Returns the sign, moved to where it hides no other, and marked in `taken`."""
    (rows, columns), (height, width), edge = placed.sign.texels.shape[:2], taken.shape, CAP / 4
    outline = [[edge, edge], [columns - edge, edge], [columns - edge, rows - edge], [edge, rows - edge]]
    corners = apply(placed.pose(0), np.array(outline))
    half_x, half_y = np.minimum(np.abs(corners).max(axis=0) + 1, (width / 2, height / 2))
    for _ in range(30):
        x, y = rng.uniform(half_x, width - half_x), rng.uniform(half_y, height - half_y)
        area = taken[int(y - half_y) : int(y + half_y), int(x - half_x) : int(x + half_x)]
        if not area.any():
            area[:] = 1
            return replace(placed, x=x, y=y)
    return None


def random_scene(rng: random.Random, recipe: Recipe, camera: Camera) -> Scene:
    """Returns a scene whose text is never too blurred for the camera to show."""
    width, height = recipe.size
    moving, printed = rng.random() < 0.9, rng.random() < recipe.printed
    greys, labels = random_greys(rng), rng.choice((0.2, 0.7, 0.95))
    photos = recipe.photos or photographs(recipe.photos_held_out)
    scene = Scene(np.full((height, width), greys[1], np.float32) if printed else outdoors(rng, photos, width, height))
    if moving:
        scene.motion = sway(np.random.default_rng(rng.getrandbits(32)), log_uniform(rng, 0.4, 3))
    blur_px = math.hypot(camera.blur_px, math.hypot(*camera.smear_px) / 4)
    smallest = max(recipe.heights_px[0], recipe.blurs_high * blur_px)
    tallest = max(recipe.heights_px[1], smallest)
    if printed and rng.random() < 0.5:  # The sheet has one size throughout.
        smallest = tallest = smallest * (tallest / smallest) ** (rng.random() ** recipe.skew)
    tilt, loose = rng.gauss(0, rng.choice((0.01, 0.06))), moving and not printed
    taken, misses = np.zeros((height, width), np.uint8), 0
    while len(scene.signs) < recipe.signs * (3 if printed else 1) and misses < 3:
        turn = rng.choice((math.pi / 2, -math.pi / 2, rng.uniform(-math.pi, math.pi)))
        placed = Placed(
            _print(rng, recipe, *greys, labels)
            if printed
            else random_sign(rng, recipe, float(scene.background.mean())),
            x=0,
            y=0,
            height_px=smallest * (tallest / smallest) ** (rng.random() ** recipe.skew),
            angle=turn * (rng.random() < recipe.turned) + (tilt if printed else rng.gauss(0, abs(tilt))),
            velocity=(rng.gauss(0, 0.1), rng.gauss(0, 0.06)) if loose and rng.random() < 0.3 else (0, 0),
            growth=rng.gauss(0, 0.004) * (loose and rng.random() < 0.2),
            shear=rng.choice((0, 0, rng.gauss(0, 0.15))),
        )
        if free := _somewhere_free(rng, placed, taken):
            scene.signs.append(free)
        else:
            misses += 1
    if printed:
        lines = [line.box.mapped(placed.pose(0)) for placed in scene.signs for line in placed.sign.lines]
        scene.signs.insert(0, sheet(rng, photos, recipe.size, lines, *greys))
    return scene


def random_clip(rng: random.Random, recipe: Recipe) -> tuple[Scene, list[Pixels]]:
    """Returns a scene, and its pictures as they come out of a real codec."""
    camera = random_camera(rng)
    scene = random_scene(rng, recipe, camera)
    pictures = film(scene, camera, recipe.frames, np.random.default_rng(rng.getrandbits(32)))
    codec = rng.choice(("libx264", "libx264", "libx264", "mjpeg", "mpeg4", "mpeg1video"))
    return scene, compressed(pictures, codec, round(rng.triangular(*recipe.qualities)))
