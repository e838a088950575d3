"""Random scenes and cameras, as varied as we know how to make them."""

import math
import random
from dataclasses import dataclass, replace

import cv2
import numpy as np

from streamsr.geometry import Box, Image, Pixels, apply
from streamsr.simulate.camera import Camera, film
from streamsr.simulate.codec import compressed
from streamsr.simulate.scene import Placed, Scene, sway
from streamsr.simulate.sign import CAP, Sign, Style, draw_sign
from tools.training.material import fonts, photographs
from tools.training.texts import number, random_text


def log_uniform(rng: random.Random, low: float, high: float) -> float:
    return low * (high / low) ** rng.random()


def _clutter(rng: random.Random, canvas: Pixels) -> None:
    """Draw rows or a grid of one shape: windows, railings, lamps, pins. They are what is mistaken for text."""
    size = log_uniform(rng, 5, 40)
    width, angle = size * log_uniform(rng, 0.15, 1.8), rng.choice((0, 0, 0, math.pi / 2, rng.uniform(0, math.pi)))
    step_x, step_y = width + size * log_uniform(rng, 0.15, 1.2), size * rng.uniform(1.3, 3)
    columns, rows = rng.randint(2, 16), rng.choice((1, 1, 2, 3, 6))
    area = Box(rng.uniform(0, canvas.shape[1]), rng.uniform(0, canvas.shape[0]), columns * step_x, rows * step_y, angle)
    if rng.random() < 0.6:
        cv2.fillConvexPoly(canvas, area.corners().round().astype(np.int32), rng.uniform(0, 255), cv2.LINE_AA)
    grey, shape, disorder = rng.uniform(0, 255), rng.choice("rrrcf"), rng.choice((0, 0.1, 0.3))
    for row, column in np.ndindex(rows, columns):
        u, v = (column - (columns - 1) / 2 + rng.gauss(0, disorder / 2)) * step_x, (row - (rows - 1) / 2) * step_y
        x, y = area.x + u * math.cos(angle) - v * math.sin(angle), area.y + u * math.sin(angle) + v * math.cos(angle)
        shade = grey + rng.gauss(0, 120 * disorder)
        corners = Box(x, y, width * (1 + rng.gauss(0, disorder)), size, angle).corners().round().astype(np.int32)
        if shape == "c":
            cv2.circle(canvas, (round(x), round(y)), round(width / 2), shade, -1, cv2.LINE_AA)
        elif shape == "f":
            cv2.polylines(canvas, [corners], True, shade, max(1, round(size / 10)), cv2.LINE_AA)
        else:
            cv2.fillConvexPoly(canvas, corners, shade, cv2.LINE_AA)


def random_background(rng: random.Random, width: int, height: int) -> Image:
    photo = np.rot90(rng.choice(photographs()), rng.choice((0, 0, 0, 1, 2)))[:, :: rng.choice((1, -1))]
    photo = np.pad(photo, ((0, max(0, height - photo.shape[0])), (0, max(0, width - photo.shape[1]))), "reflect")
    top, left = rng.randint(0, photo.shape[0] - height), rng.randint(0, photo.shape[1] - width)
    canvas = cv2.resize(photo[top : top + height, left : left + width], None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC)
    for _ in range(rng.choice((0, 1, 2, 4, 8))):
        _clutter(rng, canvas)
    for _ in range(rng.choice((0, 0, 3, 12))):
        ends = [(rng.randrange(2 * width), rng.randrange(2 * height)) for _ in range(2)]
        cv2.line(canvas, *ends, rng.uniform(0, 255), rng.randint(1, 5), cv2.LINE_AA)
    background = cv2.resize(canvas, (width, height), interpolation=cv2.INTER_AREA).astype(np.float32)
    return np.clip((background - background.mean()) * rng.uniform(0.6, 1.5) + rng.uniform(50, 190), 0, 255)


def random_sign(rng: random.Random, recipe: "Recipe", behind: float) -> Sign:
    """`behind` is the grey of the background, which bare letters must stand out from."""
    choices = [font for font in fonts(recipe.held_out) if recipe.faces in font.path]
    (font,) = rng.choices(choices, [font.share for font in choices])
    texts = []
    for _ in range(rng.choice((1, 1, 1, 1, 2, 2, 3, 5))):
        text = random_text(rng) if "A" in font.characters else number(rng)
        text = text if "a" in font.characters else text.upper()
        text = " ".join("".join(c for c in text if c in font.characters).split())
        texts.append(text if any(map(str.isalnum, text)) else str(rng.randrange(100)))
    contrast = rng.uniform(90, 230) if rng.random() < 0.8 else rng.uniform(30, 90)
    dark = rng.uniform(0, 250 - contrast)
    ink, paper = (dark, dark + contrast)[:: rng.choice((1, 1, 1, -1, -1))]
    opacity = rng.choice((1, 1, 1, 1, 1, 1, 0.8, 0))
    if opacity < 1:
        paper, ink = behind, rng.uniform(0, behind / 3) if behind > 128 else 255 - rng.uniform(0, 60)
    style = Style(
        font=font.path,
        ink=ink,
        paper=paper,
        opacity=opacity,
        margin=(log_uniform(rng, 0.25, 2.5), log_uniform(rng, 0.25, 1.5)),
        pitch=rng.uniform(1.35, 2.2),
        align=rng.choice((0, 0.5)),
        spacing=rng.choice((0, 0, 0, rng.uniform(-0.05, 0.1), rng.uniform(0, 0.3))),
        stretch=rng.choice((1, rng.uniform(0.6, 0.9), rng.uniform(0.8, 1.2))),
        weight=rng.choice((0, 0.04, rng.uniform(-0.012, 0.04))),
        trim=rng.choices(("none", "border", "rule", "outline", "dots"), (70, 18, 5, 5, 2))[0],
    )
    if rng.random() < 0.05:  # a speed limit, a route's shield or a badge
        texts = [str(rng.randrange(10 ** rng.randint(1, 3)))]
        style = replace(style, trim="round", margin=(rng.uniform(0.05, 0.4), rng.uniform(0.1, 0.7)))
    sign = draw_sign(texts, style)
    if rng.random() < 0.35:  # uneven light
        light = np.float32([[rng.uniform(0.6, 1.1) for _ in range(rng.randint(2, 5))]])
        sign.texels[..., 0] *= cv2.resize(light, (sign.texels.shape[1], 1))
    return sign


def random_camera(rng: random.Random) -> Camera:
    smear, direction = rng.choice((0, 0, 0, 0, rng.uniform(0.5, 2.5))), rng.gauss(0, 0.8)
    return Camera(
        blur_px=rng.choice((rng.uniform(0.3, 0.55), rng.uniform(0.35, 0.7), rng.uniform(0.5, 1.0))),
        smear_px=(smear * math.cos(direction), smear * math.sin(direction)),
        noise=log_uniform(rng, 0.7, 7),
        sharpen=rng.choice((0, 0, rng.uniform(0.2, 1.5))),
        gamma=rng.choice((1, 1, rng.uniform(0.5, 1.2))),
        flicker=rng.choice((0, 0.03)),
    )


@dataclass(frozen=True)
class Recipe:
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
    """Above 1 favours the smaller heights."""
    qualities: tuple[int, int, int] = (12, 32, 19)
    """The codec's best, worst and commonest."""
    faces: str = ""
    """Only the fonts with this in their path."""


def random_scene(rng: random.Random, recipe: Recipe, camera: Camera) -> Scene:
    """Signs whose text is never too blurred for the camera to show, put wherever they hide no other."""
    width, height = recipe.size
    moving = rng.random() < 0.9
    reach = log_uniform(rng, 0.4, 3) * moving
    scene = Scene(random_background(rng, width, height), motion=sway(np.random.default_rng(rng.getrandbits(32)), reach))
    if not moving:
        scene = Scene(scene.background)
    taken = np.zeros((height, width), np.uint8)
    smallest = max(
        recipe.heights_px[0], recipe.blurs_high * math.hypot(camera.blur_px, math.hypot(*camera.smear_px) / 4)
    )
    misses = 0
    while len(scene.signs) < recipe.signs and misses < 3:
        height_px = smallest * (max(recipe.heights_px[1], smallest) / smallest) ** (rng.random() ** recipe.skew)
        angle = rng.choice((math.pi / 2, -math.pi / 2, rng.uniform(-math.pi, math.pi)))
        placed = Placed(
            random_sign(rng, recipe, float(scene.background.mean())),
            x=0,
            y=0,
            height_px=height_px,
            angle=angle * (rng.random() < recipe.turned) + rng.gauss(0, rng.choice((0.01, 0.06))),
            velocity=(rng.gauss(0, 0.1), rng.gauss(0, 0.06)) if moving and rng.random() < 0.3 else (0, 0),
            growth=rng.gauss(0, 0.004) * (moving and rng.random() < 0.2),
            shear=rng.choice((0, 0, rng.gauss(0, 0.15))),
        )
        rows, columns = placed.sign.texels.shape[:2]
        edge = CAP / 4
        outline = [[edge, edge], [columns - edge, edge], [columns - edge, rows - edge], [edge, rows - edge]]
        corners = apply(placed.pose(0), np.array(outline))
        half_x, half_y = np.minimum(np.abs(corners).max(axis=0) + 2, (width / 2, height / 2))
        for _ in range(30):
            x, y = rng.uniform(half_x, width - half_x), rng.uniform(half_y, height - half_y)
            area = taken[int(y - half_y) : int(y + half_y), int(x - half_x) : int(x + half_x)]
            if not area.any():
                area[:] = 1
                scene.signs.append(replace(placed, x=x, y=y))
                break
        else:
            misses += 1
    return scene


def random_clip(rng: random.Random, recipe: Recipe) -> tuple[Scene, list[Pixels]]:
    """A scene, and its pictures as they come out of a real codec."""
    camera = random_camera(rng)
    scene = random_scene(rng, recipe, camera)
    pictures = film(scene, camera, recipe.frames, np.random.default_rng(rng.getrandbits(32)))
    codec = rng.choice(("libx264", "libx264", "libx264", "mjpeg", "mpeg4", "mpeg1video"))
    return scene, compressed(pictures, codec, round(rng.triangular(*recipe.qualities)))
