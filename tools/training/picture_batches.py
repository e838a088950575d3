"""Cuts a detector's batches out of the pictures, and works out what it should say of each pixel."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

from streamsr.simulate.sign import Line
from tools.training.shards import IGNORED, Arrivals, Picture
from tools.training.stores import DEVICE, Dice, Pile, drawn

CROP, POOL = 128, 64
FOUND_UP_TO_PX, IGNORED_UP_TO_PX = 17, 24
"""Taller text is left to the next level of the pyramid."""


class Diet(NamedTuple):
    """A diet says what one detector learns from."""

    pictures: dict[str, int]
    mosaics: dict[str, int]
    least_px: float
    """It is no mistake either to find or to miss smaller text."""


class Batch(NamedTuple):
    """A batch is some crops, with the detector's two targets and how much each pixel counts."""

    images: torch.Tensor
    cores: torch.Tensor
    shapes: torch.Tensor
    counted: torch.Tensor


def _facts(line: Line) -> list[float]:
    box = line.box
    return [box.x, box.y, max(box.length, box.height / 2), box.height, box.angle, line.sag, line.dark]


class PictureBatches:
    """This holds the pictures' pixels, and their owners, end to end."""

    def __init__(self, work: Path, diet: Diet, size: int) -> None:
        self._arrivals, self._diet, self._size = Arrivals(work, {*diet.pictures, *diet.mosaics}), diet, size
        self._greys, self._owners, self._lines, self._layouts, self._kinds = (Pile() for _ in range(5))
        self._lines.extend(np.ones((1, 7), np.float32))
        shares = [*diet.pictures.values(), *diet.mosaics.values()]
        self._shares = torch.tensor(shares, dtype=torch.float32, device=DEVICE)

    def __iter__(self) -> Iterator[Batch]:
        while True:
            for kind, shard in self._arrivals.new():
                if kind in self._diet.pictures:
                    self._add(shard.pictures, [*self._diet.pictures].index(kind))
                if kind in self._diet.mosaics:
                    self._add(shard.mosaics, len(self._diet.pictures) + [*self._diet.mosaics].index(kind))
            kinds = self._kinds.rows
            for places in drawn(kinds, self._shares, torch.ones_like(kinds).float(), POOL * self._size).chunk(POOL):
                yield self._batch(places)

    def _add(self, pictures: Sequence[Picture], kind: int) -> None:
        if not pictures:
            return
        sizes = np.array([(one.greys.size, len(one.lines)) for one in pictures])
        starts = sizes.cumsum(0) - sizes + (self._greys.count, self._lines.count)
        self._layouts.extend(np.hstack([starts, [one.greys.shape for one in pictures]]))
        self._greys.extend(np.concatenate([one.greys.ravel() for one in pictures]))
        self._owners.extend(np.concatenate([one.owners.ravel() for one in pictures]))
        self._lines.extend(np.float32([_facts(line) for one in pictures for line in one.lines]).reshape(-1, 7))
        self._kinds.extend(np.full(len(pictures), kind))

    def _batch(self, places: torch.Tensor) -> Batch:
        """Most crops keep the picture's own pixels. Enlarged ones stand for soft video."""
        dice, (start, first_line, rows, columns) = Dice(len(places)), self._layouts.rows[places].T[..., None, None]
        is_whole = self._kinds.rows[places] < len(self._diet.pictures)
        warped = dice.chance(0.3) * is_whole
        step = (warped * dice.uniform(-0.6, 0.2)).exp()[:, None, None]
        quarters = 2 * dice.chance(0.12) + dice.chance(0.08) * is_whole
        turn = (warped * dice.normal(0.1) + quarters * math.pi / 2)[:, None, None]
        middle_x, middle_y = (
            ((side - 1) / 2 + dice.uniform(-0.5, 0.5)[:, None, None] * (side - CROP * step).clamp(min=0)).floor() + 0.5
            for side in (columns, rows)
        )
        u = torch.arange(CROP, device=DEVICE) - (CROP - 1) / 2
        x = middle_x + step * turn.cos() * u - step * turn.sin() * u[:, None]
        y = middle_y + step * turn.sin() * u + step * turn.cos() * u[:, None]

        def at(row: torch.Tensor, column: torch.Tensor) -> torch.Tensor:
            row, column = row.long().clamp(min=0).minimum(rows - 1), column.long().clamp(min=0).minimum(columns - 1)
            return start + row * columns + column

        pitch = 1 + (dice.chance(0.06) * is_whole)[:, None, None]  # One field of an interlaced picture has half.
        left, top, greys = x.floor(), (y / pitch).floor() * pitch, self._greys.rows
        upper, lower = (
            greys[at(row, left)].float().lerp(greys[at(row, left + 1)].float(), x - left) for row in (top, top + pitch)
        )
        inverted = dice.chance(0.3)[:, None, None]
        images = self._spoilt(upper.lerp(lower, (y - top) / pitch)[:, None], inverted[:, None])
        owners = self._owners.rows[at(y.round(), x.round())]
        inside = (x > -1) & (x < columns) & (y > -1) & (y < rows) & (owners != IGNORED)
        owned = inside & (owners > 0)
        line_x, line_y, length, height, angle, sag, dark = self._lines.rows[(first_line + owners - 1) * owned].unbind(3)
        x, y, length, height = (x - line_x) / step, (y - line_y) / step, length / step, height / step
        along, across = x * angle.cos() + y * angle.sin(), y * angle.cos() - x * angle.sin()
        across = across - sag * height * ((2 * along / length) ** 2 - 1 / 3)
        band = (0.5 + length / 2 - along.abs()).clamp(0, 1) * (0.5 + (height / 4).clamp(0.9) - across.abs()).clamp(0, 1)
        wanted = owned & (height <= FOUND_UP_TO_PX)
        free = owned & (height <= IGNORED_UP_TO_PX) & (~wanted | (height < self._diet.least_px))
        # A short line weighs more for each pixel, or long ones would drown it.
        weight = ((130 / (length * (height / 2).clamp(1.8))) ** 0.75).clamp(0.5, 5)
        counted = torch.where(wanted, torch.where(band > 0, weight, weight.sqrt()), 1) * (inside & ~free)
        twice, cores = 2 * (angle - turn), (band * wanted)[:, None]
        shapes = torch.stack([(height / 6).log(), twice.cos(), twice.sin(), (dark - inverted).abs()], 1)
        shapes = functional.avg_pool2d(shapes * cores, 4) / (functional.avg_pool2d(cores, 4) + 1e-6)
        return Batch(images, cores, shapes, counted[:, None])

    def _spoilt(self, images: torch.Tensor, inverted: torch.Tensor) -> torch.Tensor:
        dice = Dice(len(images))
        sharpening, gain, offset, noise, bend = torch.stack(
            [
                dice.chance(0.2) * dice.uniform(-0.5, 1.5),
                dice.uniform(0.45, 1.45),
                dice.normal(20, 128),
                dice.chance(0.2) * dice.uniform(0, 4),
                dice.chance(0.3) * dice.normal(1 / 500),
            ]
        )[..., None, None, None]
        images = images - 128
        images = images + sharpening * (images - functional.avg_pool2d(images, 3, 1, 1, count_include_pad=False))
        images = (images + bend * images * images) * gain * (1 - 2 * inverted)
        return (images + offset + noise * torch.randn_like(images)).clamp(0, 255)
