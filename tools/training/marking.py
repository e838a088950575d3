"""Makes the detectors' examples from pictures and from fused lines."""

import math
import random
from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from streamsr.core.geometry import Pixels, apply, inverse, similarity
from streamsr.detect.locate import locator_input
from streamsr.simulate.sign import Line
from tools.training.shards import IGNORED, Example, Picture

MOSAIC_SIDE, STRIP_ROWS = 128, 32


def _paint(owners: Pixels, line: Line, reach_caps: float, owner: int) -> None:
    """Paints what lies within so many capitals of the line's middle, and a little beyond its ends."""
    box, along = line.box, np.linspace(-1, 1, 7)
    x, y = along * (box.length / 2 + 2), line.sag * box.height * (along**2 - 1 / 3)
    reach = reach_caps * box.height + 1
    outline = np.vstack([np.column_stack([x, y - reach]), np.column_stack([x, y + reach])[::-1]])
    cv2.fillPoly(owners, [apply(similarity(box.x, box.y, 1, box.angle), outline).round().astype(np.int32)], owner)


def marked(greys: Pixels, lines: Sequence[Line], owners: Pixels | None = None) -> Picture:
    """`owners` may say which pixels are ignored unless they are on a line."""
    owners = np.zeros_like(greys) if owners is None else owners
    counted = [line for line in lines if not line.incidental][: IGNORED - 1]
    for number, line in enumerate(counted, 1):
        _paint(owners, line, 0.7, number)
    for line in (line for line in lines if line.incidental):
        _paint(owners, line, 0.5, IGNORED)
    for number, line in enumerate(counted, 1):
        _paint(owners, line, 0.3, number)
    return Picture(greys, counted, owners)


def _mosaic(rng: random.Random, fused: Sequence[Example]) -> Picture:
    """Returns fused lines, loosely framed, as `locate` shows them. Their unlabelled neighbours do not count."""
    greys, owners, lines = *(np.full((MOSAIC_SIDE,) * 2, fill, np.uint8) for fill in (128, IGNORED)), []
    for top in range(0, MOSAIC_SIDE, STRIP_ROWS):
        left = -rng.choice((0, 0, rng.randrange(STRIP_ROWS)))
        while left < MOSAIC_SIDE - STRIP_ROWS / 2:
            images, line, _ = rng.choice(fused)
            rows, columns = images.shape[:2]
            turn = rng.gauss(0, 2.5) / columns
            loose = similarity(columns / 2, rows / 2 + rng.gauss(0, 1.8), math.exp(rng.gauss(0, 0.16)), turn)
            loose = loose @ similarity(-columns / 2, -rows / 2)
            grey = cv2.warpAffine(images, loose[:2], (columns, rows), borderMode=cv2.BORDER_REPLICATE)
            shown, to_grid = locator_input(grey.mean(axis=2, dtype=np.float32))
            span = slice(max(left, 0), left + shown.shape[1])
            greys[top : top + STRIP_ROWS, span] = shown[:, max(-left, 0) : MOSAIC_SIDE - left].round()
            box = line.box.mapped(similarity(left, top) @ inverse(to_grid) @ loose)
            owners[max(top, round(box.y - 0.7 * box.height)) : round(box.y + 0.7 * box.height) + 1, span] = 0
            lines += [replace(line, box=box)] * bool(line.text)
            left += shown.shape[1]
    return marked(greys, lines, owners)


def mosaics(rng: random.Random, fused: Sequence[Example]) -> list[Picture]:
    """Returns enough of them to show most of the lines once."""
    return [_mosaic(rng, fused) for _ in range(len(fused) // 7)]
