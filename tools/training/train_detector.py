"""Trains a detector: python -m tools.training.train_detector WORK_FOLDER/NAME.onnx [--minutes N]

It goes on from that file, or from nothing if there is none. It learns from each kind of picture that the folder has.
"""

import math
import random
from dataclasses import replace
from functools import partial

import cv2
import numba
import numpy as np
import torch
from torch import nn
from torch.nn import functional

from streamsr.core.geometry import inverse, resizing, similarity
from streamsr.detect.locate import locator_input
from streamsr.simulate.sign import Line
from tools.training.fit import arguments, conv, export, fit
from tools.training.shards import Example, Picture, load
from tools.training.unfold import unfold

CROP, BATCH, MOSAICS = 128, 12, 2
FOUND_UP_TO_PX, IGNORED_UP_TO_PX = 17, 24
"""Taller text is left to the next level of the pyramid."""
SHARES = {"scenes": 42, "plates": 15, "displays": 13, "signs": 6, "streets": 17, "meters": 2, "backgrounds": 5}
"""Each kind of picture is drawn in this proportion."""
MOSAIC_SHARES = {"tiny": 65, "plates": 17, "displays": 13, "streets": 5}
"""The reader's lines of each kind fill the mosaics in this proportion."""


class Detector(nn.Module):
    """The detector takes grey levels, and gives the logit of each pixel being on a line's core.

    It also gives four values for each 4 x 4 cell: the log of the line's height, the cosine and sine of twice its
    angle, and the logit of dark ink.
    """

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(conv(1, 32, 8, 4, 2), conv(32, 24))
        self.middle = nn.Sequential(conv(24, 48, stride=2), conv(48, 48))
        self.coarse = nn.Sequential(conv(48, 64, stride=2), conv(64, 64), conv(64, 48, 1, 1, 0))
        self.middle_up = nn.Sequential(conv(48, 48), conv(48, 4 * 24, 1, 1, 0))
        self.fine_up = conv(24, 32, 1, 1, 0)
        self.core = nn.Conv2d(32, 16, 1)
        self.shape = nn.Conv2d(32, 4, 1)
        nn.init.constant_(self.core.bias, -3)

    def forward(self, image: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        fine = self.fine((image - 128) / 64)
        middle = self.middle(fine)
        middle = self.middle_up(middle + functional.interpolate(self.coarse(middle), scale_factor=2.0))
        fine = self.fine_up(fine + functional.pixel_shuffle(middle, 2))
        return functional.pixel_shuffle(self.core(fine), 4), self.shape(fine)


def _crop(rng: random.Random, example: Picture) -> tuple[np.ndarray, ...]:
    """Returns part of a picture, with its targets. Enlarged crops stand for soft video."""
    picture, lines = example
    if rng.random() < 0.08:  # This is one field of an interlaced picture.
        doubling = np.diag([1.0, 2.0, 1.0])[:2]
        picture = cv2.warpAffine(picture[::2], doubling, picture.shape[::-1], borderMode=cv2.BORDER_REFLECT)
    side = CROP if rng.random() < 0.75 else rng.randint(CROP // 2, CROP)
    below, beside = (max(0, side - size) for size in picture.shape)
    picture = cv2.copyMakeBorder(picture, 0, below, 0, beside, cv2.BORDER_REPLICATE)
    left, top = rng.randint(0, picture.shape[1] - side), rng.randint(0, picture.shape[0] - side)
    image = picture[top : top + side, left : left + side].astype(np.float32)
    image = cv2.resize(image, (CROP, CROP), interpolation=cv2.INTER_CUBIC)
    if side < CROP and rng.random() < 0.5:
        image += rng.uniform(0.5, 2) * (image - cv2.GaussianBlur(image, (0, 0), CROP / side))
    inverted, turns = rng.random() < 0.3, rng.choices(range(4), (15, 1, 3, 1))[0]
    image = np.rot90(image, -turns)
    image = (image - 128) * rng.uniform(0.5, 1.4) * (-1 if inverted else 1) + 128 + rng.gauss(0, 20)
    middle = (CROP - 1) / 2
    turn = similarity(middle, middle, 1, turns * math.pi / 2) @ similarity(-middle, -middle)
    to_crop = turn @ resizing(CROP / side, CROP / side) @ similarity(-left, -top)
    moved = [replace(line, box=line.box.mapped(to_crop), dark=line.dark != inverted) for line in lines]
    return _with_targets(image, moved, np.ones((CROP, CROP), np.float32))


def _draw(rng: random.Random, kinds: dict[str, list], shares: dict[str, int]) -> tuple:
    (kind,) = rng.choices(list(kinds), [shares[kind] * bool(made) for kind, made in kinds.items()])
    return rng.choice(kinds[kind])


def _mosaic(rng: random.Random, fused: dict[str, list[Example]]) -> tuple[np.ndarray, ...]:
    """Returns fused lines, loosely framed, as `locate` shows them. Their unlabelled neighbours do not count."""
    image, counted, lines = np.full((CROP, CROP), 128, np.float32), np.zeros((CROP, CROP), np.float32), []
    for top in range(0, CROP, 32):
        left = 0
        while left < CROP - 32:
            images, line, _ = _draw(rng, fused, MOSAIC_SHARES)
            rows, columns = images.shape[:2]
            turn = rng.gauss(0, 2.0) / columns
            loose = similarity(columns / 2, rows / 2 + rng.gauss(0, 1.5), math.exp(rng.gauss(0, 0.14)), turn)
            loose = loose @ similarity(-columns / 2, -rows / 2)
            grey = cv2.warpAffine(images, loose[:2], (columns, rows), borderMode=cv2.BORDER_REPLICATE)
            shown, to_grid = locator_input(grey.mean(axis=2, dtype=np.float32))
            place = image[top : top + 32, left : left + shown.shape[1]]
            place[:] = shown[:, : place.shape[1]]
            box = line.box.mapped(similarity(left, top) @ inverse(to_grid) @ loose)
            band = slice(max(top, round(box.y - 0.8 * box.height)), round(box.y + 0.8 * box.height) + 1)
            counted[band, left : left + shown.shape[1]] = 1
            lines += [Line(line.text, box, line.dark)] * bool(line.text)
            left += shown.shape[1]
    return _with_targets(image, lines, counted)


@numba.njit
def _mark(core, shape, counted, x, y, length, height, angle, dark):
    """Draws one line into the targets. A short line weighs more for each pixel, or long ones would drown it."""
    weight = min(max((130 / (length * max(1.8, height / 2))) ** 0.75, 0.5), 5)
    cos, sin, half = math.cos(angle), math.sin(angle), max(length, height / 2) / 2
    reach_x, reach_y = half * abs(cos) + height, half * abs(sin) + height
    for row in range(max(0, int(y - reach_y)), min(CROP, int(y + reach_y) + 1)):
        for column in range(max(0, int(x - reach_x)), min(CROP, int(x + reach_x) + 1)):
            beyond, off_centre = (
                abs((column - x) * cos + (row - y) * sin) - half,
                abs((row - y) * cos - (column - x) * sin),
            )
            band = min(max(0.5 - beyond, 0), 1) * min(max(0.5 + max(0.9, height / 4) - off_centre, 0), 1)
            if height > FOUND_UP_TO_PX:
                counted[row, column] *= beyond > 2 or off_centre > height / 2
            elif beyond < 2 and off_centre < 0.7 * height and not core[row, column]:
                counted[row, column] *= weight if band else weight**0.5
            if height <= FOUND_UP_TO_PX and band > core[row, column]:
                core[row, column] = band
                shape[:, row // 4, column // 4] = math.log(height / 6), cos * cos - sin * sin, 2 * sin * cos, 1.0 * dark


def _with_targets(image: np.ndarray, lines: list[Line], counted: np.ndarray) -> tuple[np.ndarray, ...]:
    """Returns the net's input, its two targets, and how much each pixel counts."""
    core, incidental = np.zeros((CROP, CROP), np.float32), np.zeros((CROP, CROP), np.uint8)
    shape = np.zeros((4, CROP // 4, CROP // 4), np.float32)
    for line in lines:
        box = line.box
        if line.incidental:
            cv2.fillConvexPoly(incidental, box.corners(0.1).round().astype(np.int32), 1)
        elif box.height <= IGNORED_UP_TO_PX:
            _mark(core, shape, counted, *map(float, (box.x, box.y, box.length, box.height, box.angle)), line.dark)
    counted *= (incidental == 0) | (core > 0)
    return np.clip(image, 0, 255)[None], core[None], shape, counted[None]


def batch_loss(
    net: Detector, rng: random.Random, pictures: dict[str, list[Picture]], fused: dict[str, list[Example]]
) -> torch.Tensor:
    crops = [_mosaic(rng, fused) for _ in range(MOSAICS * any(fused.values()))]
    crops += [_crop(rng, _draw(rng, pictures, SHARES)) for _ in range(BATCH - len(crops))]
    image, core, shape, counted = (torch.from_numpy(np.stack(part)) for part in zip(*crops, strict=True))
    core_logit, predicted = net(image.contiguous(memory_format=torch.channels_last))
    probability, weighted = core_logit.sigmoid(), core * counted
    overlap = 2 * (probability * weighted).sum() / ((probability * counted).sum() + weighted.sum() + 1)
    entropy = functional.binary_cross_entropy_with_logits(core_logit, core, counted * (1 + core))
    on_line = (functional.avg_pool2d(weighted, 4)[:, 0] - 0.1).relu()
    error = (predicted[:, :3] - shape[:, :3]).abs()
    polarity = functional.binary_cross_entropy_with_logits(predicted[:, 3], shape[:, 3], reduction="none")
    shape_loss = (1.5 * error[:, 0] + 0.4 * error[:, 1:].sum(1) + 0.4 * polarity) * on_line
    return 6 * entropy + 1 - overlap + shape_loss.sum() / (on_line.sum() + 1)


def main() -> None:
    args = arguments(__doc__, minutes=10, rate=1.5e-3)
    rng, net, path = random.Random(args.seed), Detector(), args.model
    pictures = {kind: load(path.parent, kind, held_out=False).pictures for kind in SHARES}
    fused = {kind: load(path.parent, kind, held_out=False).lines for kind in MOSAIC_SHARES}
    if path.exists():
        unfold(net, path, torch.from_numpy(np.stack([_crop(rng, _draw(rng, pictures, SHARES))[0] for _ in range(128)])))
    for report in fit(net, partial(batch_loss, net, rng, pictures, fused), args.minutes, args.rate, args.until):
        export(net, torch.zeros(1, 1, 64, 64), ["core", "shape"], (2, 3), path)
        print(report, flush=True)


if __name__ == "__main__":
    main()
