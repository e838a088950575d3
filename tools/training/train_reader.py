"""Trains a reader: python -m tools.training.train_reader WORK_FOLDER/(reader | reader-legible).onnx [--minutes N]

It goes on from that file, or from nothing if there is none. The file's name says which examples it learns from.
"""

import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import nn
from torch.nn import functional

from streamsr.core.geometry import Image
from streamsr.recognize.alphabet import ALPHABET
from streamsr.recognize.crop import ROWS, Framing, estimate_slant, reader_input
from tools.training.fit import arguments, conv, export, fit
from tools.training.make_examples import jittered, loosened
from tools.training.shards import Example, load
from tools.training.unfold import unfold

BATCH, WIDTH = 64, 160
CLASSES = len(ALPHABET) + 1
POOL = 30
"""Batches are sorted by width in groups of this many."""
EASY, HOPELESS = 0.004, 1.2
"""Lines with a loss for each character outside this range teach little, and are drawn less often."""
SHARES = {
    "reader": {"tiny": 1},
    "reader-legible": {
        "plates": 33, "displays": 24, "tiny": 14, "signs": 10, "streets": 8, "meters": 4, "receipts": 2, "scripts": 3,
        "backgrounds": 2,
    },
}  # fmt: skip
"""Each reader draws the kinds of example in these proportions."""
LEAST_PX = {"reader": 0, "reader-legible": 6}
"""Each reader learns from lines of at least this height, which leaves a margin below those that it is given."""


class Sample(NamedTuple):
    """A sample is one augmented example, with its place in the list of examples."""

    crop: Image
    text: str
    place: int


class Reader(nn.Module):
    """The reader takes [batch, 2, ROWS, columns], and gives each class's log probability at every second column."""

    def __init__(self) -> None:
        super().__init__()
        self.strokes = nn.Sequential(conv(2, 32, 6, 2, 2), conv(32, 32), conv(32, 64, stride=2), conv(64, 64))
        self.columns = conv(64 * ROWS // 4, WIDTH, 1, 1, 0)
        self.context = nn.ModuleList(conv(WIDTH, WIDTH, (1, 3), 1, (0, 1)) for _ in range(5))
        self.halves = conv(WIDTH, 128, (1, 3), 1, (0, 1))
        self.symbols = nn.Linear(128, CLASSES)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        x = self.columns(self.strokes(image).flatten(1, 2)[:, :, None].contiguous(memory_format=torch.channels_last))
        for layer in self.context:
            x = x + layer(x)
        # Both half steps share their weights. Given its own, one learns to be always blank, and letters get doubled.
        x = self.halves(functional.interpolate(x, scale_factor=(1.0, 2.0), mode="bilinear"))
        return self.symbols(x[:, :, 0].transpose(1, 2)).log_softmax(2)


def _augmented(rng: random.Random, example: Example, tiny: bool) -> tuple[Image, str]:
    """A tiny line is framed again in its fused image, so its box is tighter and its polarity surer than the others'."""
    images, line, _ = example
    box, text = (jittered if tiny or rng.random() < 0.5 else loosened)(rng, line.box), line.text
    if rng.random() < 0.025 and sum(map(str.isalpha, text)) > 4:
        box, text = box.turned(), ""  # What is upside down must not be read as something else.
    if rng.random() < (0.25 if tiny else 0.08):  # Faces differ in the height of small letters, which misleads the box.
        box = replace(box.taller(np.exp(rng.gauss(0, 0.13))), y=box.y + rng.gauss(0, 0.07) * box.height)
    slant = rng.gauss(0, 0.06) - (rng.random() < 0.08) * rng.uniform(0.1, 0.3)
    greys, stretch = images.astype(np.float32), np.exp(rng.gauss(-0.04 if tiny else 0.03, 0.12))
    if not tiny and rng.random() < 0.5:  # The product sets a slanted line upright if it reads badly as it is.
        slant = slant / 2 + estimate_slant(greys[..., 1], line.box)
    framing = Framing(box, line.dark != (rng.random() < (0.02 if tiny else 0.05)), slant)
    crop = reader_input(greys, box, framing.dark, framing.distortion(stretch))
    if rng.random() < 0.3:  # This is a tone curve.
        crop += rng.gauss(0, 0.25) * np.sqrt(crop * crop + 0.25)
    if rng.random() < 0.2:  # The blur was misjudged.
        crop[..., 0] += rng.uniform(-0.7, 0.7) * (crop[..., 0] - crop[..., 1])
    elif not tiny and rng.random() < 0.2:  # A legible line may be read from one image, with no reconstruction.
        crop[:] = crop[..., 1:] + rng.random() * (crop[..., :1] - crop[..., 1:])
    return crop * rng.uniform(0.8, 1.25), text


def _stack(crops: Sequence[Image]) -> torch.Tensor:
    columns = -8 * (-max(crop.shape[1] for crop in crops) // 8)
    padded = [cv2.copyMakeBorder(crop, 0, 0, 0, columns - crop.shape[1], cv2.BORDER_CONSTANT) for crop in crops]
    return torch.from_numpy(np.stack(padded)).permute(0, 3, 1, 2)


class Sampler:
    """The sampler draws each kind of example in its share, and favours the lines that still have most to teach."""

    def __init__(self, rng: random.Random, kinds: dict[str, list[Example]], shares: dict[str, int]) -> None:
        self._rng = rng
        self._examples = [(example, kind == "tiny") for kind, examples in kinds.items() for example in examples]
        self._kinds = np.repeat(range(len(kinds)), [len(examples) for examples in kinds.values()])
        self._shares = np.array([shares[kind] for kind in kinds])[self._kinds]
        self._interest = np.ones(len(self._examples))

    def sample(self, place: int) -> Sample:
        example, tiny = self._examples[place]
        return Sample(*_augmented(self._rng, example, tiny), place)

    def draw(self, count: int) -> list[Sample]:
        cumulative = np.cumsum(self._shares * self._interest / np.bincount(self._kinds, self._interest)[self._kinds])
        places = cumulative.searchsorted([self._rng.random() * cumulative[-1] for _ in range(count)])
        return [self.sample(place) for place in places]

    def batches(self) -> Iterator[list[Sample]]:
        """Yields batches of lines of about one width."""
        while True:
            pool = sorted(self.draw(POOL * BATCH), key=lambda sample: sample.crop.shape[1])
            yield from (pool[BATCH * k : BATCH * (k + 1)] for k in self._rng.sample(range(POOL), POOL))

    def note(self, sample: Sample, loss: float) -> None:
        teaches = not sample.text or EASY < loss / (len(sample.text) + 1) < HOPELESS
        self._interest[sample.place] = 0.8 if teaches else 0.25


def batch_loss(net: Reader, sampler: Sampler, batch: list[Sample]) -> torch.Tensor:
    probabilities = net(_stack([sample.crop for sample in batch]))
    targets = torch.tensor([ALPHABET.index(c) + 1 for sample in batch for c in sample.text], dtype=torch.long)
    lengths = [sample.crop.shape[1] // 2 for sample in batch], [len(sample.text) for sample in batch]
    losses = functional.ctc_loss(probabilities.transpose(0, 1), targets, *lengths, reduction="none", zero_infinity=True)
    for sample, loss in zip(batch, losses.tolist(), strict=True):
        sampler.note(sample, loss)
    # A line that nothing could read would otherwise drown the rest with its gradient.
    hopeless = 0.8 * (torch.tensor(lengths[1]) + 2)
    return (hopeless * torch.log1p(losses / hopeless)).mean() / 10


def main() -> None:
    args = arguments(__doc__, minutes=30, rate=2.4e-3)
    shares, least_px = SHARES[args.model.stem], LEAST_PX[args.model.stem]
    made = {kind: load(args.model.parent, kind, held_out=False).lines for kind in shares}
    kinds = {kind: [example for example in examples if example[2] >= least_px] for kind, examples in made.items()}
    net, sampler = Reader(), Sampler(random.Random(args.seed), kinds, shares)
    if args.model.exists():
        unfold(net, args.model, _stack([sample.crop[:, :64] for sample in sampler.draw(8 * BATCH)]))
    batches = sampler.batches()
    for report in fit(net, lambda: batch_loss(net, sampler, next(batches)), args.minutes, args.rate, args.until):
        export(net, torch.zeros(1, 2, ROWS, 64), ["probabilities"], (0, 3), args.model)
        print(report, flush=True)


if __name__ == "__main__":
    main()
