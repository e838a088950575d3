"""Draws a reader's examples, and frames and spoils each afresh, as a detector and a camera might."""

import math
import random
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

from streamsr.recognize.alphabet import ALPHABET
from streamsr.recognize.crop import END_CAPS
from streamsr.recognize.net import CAP_ROWS, ROWS
from tools.training.shards import Arrivals, Example
from tools.training.stores import DEVICE, Dice, Pile, drawn

MAX_CHARACTERS, MAX_CAPS = 42, 28
POOL = 96
"""Lines are sorted by width in groups of this many batches, and each batch is stretched to one width."""
WIDTH_STEP = 1.1
EASY, HOPELESS = 0.004, 1.2
"""Lines with a loss for each character outside this range teach little, and are drawn less often."""


class Diet(NamedTuple):
    """A diet says what one reader learns from."""

    shares: dict[str, int]
    heights_px: tuple[float, float]
    roughness: float
    """How loosely its lines are framed, and how much they are spoilt."""


class Batch(NamedTuple):
    """A batch is some lines at one width, with their texts and their places among the examples."""

    crops: torch.Tensor
    texts: torch.Tensor
    lengths: torch.Tensor
    """This alone is on the CPU, where the loss wants it."""
    places: torch.Tensor


def _facts(example: Example) -> list[float]:
    _, line, _ = example
    box = line.box
    return [box.x, box.y, box.length, box.height, box.angle, line.sag, line.dark, sum(map(str.isalpha, line.text))]


def _classes(text: str) -> list[int]:
    """A line in another script is read as no text."""
    known = [ALPHABET.index(character) + 1 for character in text] if set(text) <= set(ALPHABET) else []
    return known + [0] * (MAX_CHARACTERS - len(known))


class LineBatches:
    """This holds the lines side by side, as the columns of one long image."""

    def __init__(self, work: Path, diet: Diet, size: int) -> None:
        self._arrivals, self._diet, self._size = Arrivals(work, diet.shares), diet, size
        self._columns, self._spans, self._facts, self._texts, self._kinds, self._interest = (Pile() for _ in range(6))
        self._shares = torch.tensor([*diet.shares.values()], dtype=torch.float32, device=DEVICE)

    def __iter__(self) -> Iterator[Batch]:
        while True:
            self._take_arrivals()
            places = drawn(self._kinds.rows, self._shares, self._interest.rows, POOL * self._size)
            framings, kept = self._framed(places)
            widths, order = (framings[:, 0] * CAP_ROWS).sort()
            places, framings, texts = (
                places[order],
                framings[order],
                self._texts.rows[places[order]] * kept[order, None],
            )
            lengths, middles = texts.count_nonzero(1).cpu(), widths[self._size // 2 :: self._size].tolist()
            longest = self._spans.rows[places, 1].view(POOL, -1).amax(1).tolist()
            for number in random.sample(range(POOL), POOL):
                part = slice(number * self._size, (number + 1) * self._size)
                width = 4 * max(5, round(WIDTH_STEP ** round(math.log(middles[number], WIDTH_STEP)) / 4))
                crops = self._cut(places[part], framings[part], width, longest[number])
                yield Batch(self._spoilt(crops), texts[part].long(), lengths[part], places[part])

    def note(self, batch: Batch, losses: torch.Tensor) -> None:
        each = losses / (batch.texts.count_nonzero(1) + 1)
        self._interest.rows[batch.places] = torch.where((each > EASY) & (each < HOPELESS), 1.0, 0.3)

    def _take_arrivals(self) -> None:
        least_px, most_px = self._diet.heights_px
        for kind, shard in self._arrivals.new():
            lines = [
                (images, line, height_px)
                for images, line, height_px in shard.lines
                if least_px <= height_px <= most_px
                and len(line.text) <= MAX_CHARACTERS
                and line.box.length <= MAX_CAPS * line.box.height
            ]
            if lines:
                widths = np.array([images.shape[1] for images, _, _ in lines])
                self._spans.extend(np.column_stack([self._columns.count + widths.cumsum() - widths, widths]))
                self._columns.extend(np.concatenate([images.transpose(1, 0, 2) for images, _, _ in lines]))
                self._facts.extend(np.float32([_facts(one) for one in lines]))
                self._texts.extend(np.uint8([_classes(line.text) for _, line, _ in lines]))
                self._kinds.extend(np.full(len(lines), [*self._diet.shares].index(kind)))
                self._interest.extend(np.ones(len(lines), np.float32))

    def _framed(self, places: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Returns how each line is to be cut out, and whether it keeps its text. The first figure is its width."""
        dice, rough = Dice(len(places)), self._diet.roughness
        x, y, length, height, angle, sag, dark, letters = self._facts.rows[places].unbind(1)
        loose = 1 + rough * dice.chance(0.45)
        left, right = (
            (dice.normal(0.13, 0.05) * loose + dice.uniform(0, 1) * dice.chance(0.1)).clamp(min=-0.45) * height
            for _ in range(2)
        )
        x, y = x + (right - left) / 2, y + dice.normal(0.06) * loose * height
        length = torch.maximum(length + left + right, height / 4)
        height = height * (dice.normal(0.085).clamp(-0.2, 0.2) * loose).exp()
        turned = dice.chance(0.02) * (letters > 4)  # What is upside down must not be read as something else.
        angle = angle + dice.normal(0.1) * loose * height / torch.maximum(length, 2 * height) + math.pi * turned
        slant = dice.normal(0.06) + rough * dice.normal(0.2) * dice.chance(0.25)
        sag = sag * dice.uniform(0.3, 1.1) + rough * dice.normal(0.2) * dice.chance(0.2)
        sign = (1 - 2 * dark) * (1 - 2 * dice.chance(0.12 * rough))
        caps = length / height + 2 * END_CAPS
        width = caps * dice.normal(0.1, 0.03).exp()
        return torch.stack([width, caps, x, y, height, angle, slant, sag, sign], 1), turned == 0

    def _cut(self, places: torch.Tensor, framings: torch.Tensor, width: int, longest: int) -> torch.Tensor:
        """Does what `level` does, with a little wobble."""
        start, count = self._spans.rows[places].T[..., None]
        images = self._columns.rows[start + torch.minimum(torch.arange(longest, device=DEVICE), count - 1)]
        _, caps, x, y, height, angle, slant, sag, sign = framings.T[..., None, None]
        along = (torch.arange(width, device=DEVICE) + 0.5) / width - 0.5
        down = (torch.arange(ROWS, device=DEVICE)[:, None] + 0.5) / CAP_ROWS - ROWS / CAP_ROWS / 2
        knots = torch.randn(len(places), 2, 3, 2 + width // 10, device=DEVICE) * 0.025 * self._diet.roughness
        wobble = functional.interpolate(knots, (ROWS, width), mode="bilinear")
        u = height * (along * caps - slant * down + wobble[:, 0])
        v = height * (down + sag * (4 * along**2 - 1 / 3) + wobble[:, 1])
        columns, rows = x + u * angle.cos() - v * angle.sin(), y + u * angle.sin() + v * angle.cos()
        grid = torch.stack([(2 * columns + 1) / longest - 1, (2 * rows + 1) / images.shape[2] - 1], 3)
        crops = functional.grid_sample(images.permute(0, 3, 2, 1).float(), grid, "bicubic", "border", False)
        return crops * sign[:, None]

    def _spoilt(self, crops: torch.Tensor) -> torch.Tensor:
        dice, rough = Dice(len(crops)), self._diet.roughness

        def sometimes(probability: float, amounts: torch.Tensor) -> torch.Tensor:
            return (dice.chance(probability) * amounts)[:, None, None, None]

        deviation, level = torch.std_mean(crops, (1, 2, 3), keepdim=True)
        crops = (crops - level) / (deviation + 1)
        crops = crops + sometimes(0.3, dice.normal(0.25)) * (crops * crops + 0.25).sqrt()  # This is a tone curve.
        # A wrong guess at the blur sharpens too much or too little.
        crops[:, :1] += sometimes(0.3, dice.uniform(-1, 0.7)) * (crops[:, :1] - crops[:, 1:])
        soft = functional.avg_pool2d(crops, 3, 1, 1, count_include_pad=False)
        crops = crops + sometimes(0.25 * rough, dice.uniform(-1, 1)) * (soft - crops)
        crops = crops + sometimes(0.15 * rough, dice.normal(0.2)) * soft.roll(1, 0).flip(2)  # This is a reflection.
        knots = torch.randn(len(crops), 2, 2, 2 + crops.shape[3] // 30, device=DEVICE)
        light = functional.interpolate(knots, crops.shape[2:], mode="bilinear")
        light = sometimes(0.3 * rough, dice.uniform(0, 0.5)) * light
        crops = crops * light[:, :1].exp() + 2 * light[:, 1:]
        grain = torch.randn_like(crops[:, :1]) * sometimes(0.2 * rough, dice.uniform(0, 0.2))
        return (crops + grain) * deviation * dice.uniform(0.4, 1)[:, None, None, None]
