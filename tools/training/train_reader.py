"""Trains the reader on make_lines' examples: python -m tools.training.train_reader WORK_FOLDER [--minutes N]"""

import argparse
import pickle
import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import nn
from torch.nn import functional

from streamsr.core.geometry import Image
from streamsr.recognize.alphabet import ALPHABET
from streamsr.recognize.crop import ROWS, reader_input
from tools.training.fit import conv, export, fit
from tools.training.make_lines import Example, jittered

BATCH, WIDTH = 64, 160
CLASSES = len(ALPHABET) + 1
POOL = 30
"""Batches are sorted by width in groups of this many."""
EASY, HOPELESS = 0.004, 1.2
"""Lines with a loss for each character outside this range teach little, and are drawn less often."""


class Reader(nn.Module):
    """[batch, 2, ROWS, columns] in; out, each class's log probability at every second column."""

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


def _augmented(rng: random.Random, example: Example) -> tuple[Image, str]:
    images, line, _ = example
    box, text = jittered(rng, line.box), line.text
    if rng.random() < 0.025 and sum(map(str.isalpha, text)) > 4:
        box, text = box.turned(), ""  # what is upside down must not be read as something else
    if rng.random() < 0.25:  # faces differ in how tall their small letters are, and the detector is misled
        box = replace(box.taller(np.exp(rng.gauss(0, 0.13))), y=box.y + rng.gauss(0, 0.07) * box.height)
    slant = rng.gauss(0, 0.06) - (rng.random() < 0.08) * rng.uniform(0.1, 0.3)
    distortion = np.array([[np.exp(rng.gauss(-0.04, 0.12)), slant, 0], [0, 1, 0], [0, 0, 1]])
    crop = reader_input(images.astype(np.float32), box, line.dark != (rng.random() < 0.02), distortion)
    if rng.random() < 0.3:  # a tone curve
        crop += rng.gauss(0, 0.25) * np.sqrt(crop * crop + 0.25)
    if rng.random() < 0.2:  # the blur was misjudged
        crop[..., 0] += rng.uniform(-0.7, 0.7) * (crop[..., 0] - crop[..., 1])
    return crop * rng.uniform(0.8, 1.25), text


def _stack(crops: Sequence[Image]) -> torch.Tensor:
    columns = -8 * (-max(crop.shape[1] for crop in crops) // 8)
    padded = [cv2.copyMakeBorder(crop, 0, 0, 0, columns - crop.shape[1], cv2.BORDER_CONSTANT) for crop in crops]
    return torch.from_numpy(np.stack(padded)).permute(0, 3, 1, 2)


def batches(rng: random.Random, examples: list[Example], shares: list[float]) -> Iterator[list[tuple[Image, str, int]]]:
    """Batches of lines of about one width, each with its place in `examples`."""
    while True:
        drawn = rng.choices(range(len(examples)), shares, k=POOL * BATCH)
        pool = sorted(((*_augmented(rng, examples[k]), k) for k in drawn), key=lambda item: item[0].shape[1])
        yield from (pool[BATCH * k : BATCH * (k + 1)] for k in rng.sample(range(POOL), POOL))


def batch_loss(net: Reader, batch: list[tuple[Image, str, int]], shares: list[float]) -> torch.Tensor:
    crops, texts, places = zip(*batch, strict=True)
    probabilities = net(_stack(crops)).transpose(0, 1)
    targets = torch.tensor([ALPHABET.index(c) + 1 for text in texts for c in text], dtype=torch.long)
    lengths = [crop.shape[1] // 2 for crop in crops], list(map(len, texts))
    losses = functional.ctc_loss(probabilities, targets, *lengths, reduction="none", zero_infinity=True)
    for place, text, loss in zip(places, texts, losses.tolist(), strict=True):
        shares[place] = 0.6 if not text or EASY < loss / (len(text) + 1) < HOPELESS else 0.2
    # A line that nothing could read would otherwise drown the rest with its gradient.
    hopeless = 0.8 * (torch.tensor(lengths[1]) + 2)
    return (hopeless * torch.log1p(losses / hopeless)).mean() / 10


@torch.no_grad()
def validate(net: Reader, examples: list[Example]) -> str:
    """The share of lines read exactly, case and spaces aside, by height."""
    results: dict[str, list[bool]] = {"<3.5 px": [], "<5 px": [], "larger": [], "no text": []}
    for images, line, height_px in examples:
        best = net(_stack([reader_input(images.astype(np.float32), line.box, line.dark)]))[0].argmax(1).tolist()
        text = "".join(ALPHABET[k - 1] for k, _ in groupby(best) if k)
        group = list(results)[(height_px >= 3.5) + (height_px >= 5) if line.text else 3]
        results[group].append(text.upper().replace(" ", "") == line.text.upper().replace(" ", ""))
    return ", ".join(f"{name} {np.mean(right):.1%}" for name, right in results.items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="has the examples, and gets the checkpoint and reader.onnx")
    parser.add_argument("--minutes", type=float, default=100)
    parser.add_argument("--rate", type=float, default=3.5e-3)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    cv2.setNumThreads(1)
    torch.manual_seed(args.seed)
    loaded = {args.work / "lines-000.pickle"}
    held_out, examples = pickle.loads(min(loaded).read_bytes())[:800], []
    shares = []

    def load_new_shards() -> None:
        for path in sorted(set(args.work.glob("lines-*.pickle")) - loaded):
            examples.extend(pickle.loads(path.read_bytes()))
            loaded.add(path)
        shares.extend([1.0] * (len(examples) - len(shares)))

    load_new_shards()
    net, stream = Reader(), batches(random.Random(args.seed), examples, shares)
    checkpoint = args.work / "reader.pt"
    for report in fit(net, lambda: batch_loss(net, next(stream), shares), args.minutes, args.rate, checkpoint):
        export(net, torch.zeros(1, 2, ROWS, 64), ["probabilities"], (0, 3), args.work / "reader.onnx")
        print(report, f"on {len(examples)} lines; held out:", validate(net, held_out), flush=True)
        load_new_shards()


if __name__ == "__main__":
    main()
