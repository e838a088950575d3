"""Trains a reader: python -m tools.training.train_reader WORK_FOLDER/(reader | reader-legible).onnx [--minutes N]

The file's name says which examples it learns from.
"""

import math
from functools import partial

import torch
from torch import nn
from torch.nn import functional

from streamsr.recognize.alphabet import ALPHABET
from streamsr.recognize.crop import END_CAPS
from streamsr.recognize.net import CAP_ROWS, ROWS
from tools.training.fit import arguments, conv, export, half_precision, train
from tools.training.line_batches import Batch, Diet, LineBatches

WIDTH = 160
DIETS = {
    "reader": Diet({"tiny": 82, "plates": 5, "signs": 4, "brands": 4, "displays": 1, "backgrounds": 4}, (0, 8.5), 0.4),
    "reader-legible": Diet(
        {
            "brands": 66, "plates": 44, "displays": 56, "signs": 20, "tiny": 8, "streets": 6, "scripts": 7, "meters": 4,
            "dials": 2, "receipts": 2, "backgrounds": 8,
        },
        (5.5, math.inf),
        1.0,
    ),
}  # fmt: skip


class Reader(nn.Module):
    """The reader takes [batch, 2, ROWS, columns], and gives each class's log probability at every second column.

    Its input is in grey levels, with the ink the lighter. The capitals fill the middle half of the rows.
    """

    def __init__(self) -> None:
        super().__init__()
        top, end = (ROWS - CAP_ROWS) // 2, round(END_CAPS * CAP_ROWS)
        self._capitals = ..., slice(1, 2), slice(top, -top), slice(end, -end)
        self.strokes = nn.Sequential(conv(2, 32, 6, 2, 2), conv(32, 32), conv(32, 64, stride=2), conv(64, 64))
        self.columns = conv(64 * ROWS // 4, WIDTH, 1, 1, 0)
        self.context = nn.ModuleList(conv(WIDTH, WIDTH, (1, 3), 1, (0, 1)) for _ in range(5))
        self.halves = conv(WIDTH, 128, (1, 3), 1, (0, 1))
        self.symbols = nn.Linear(128, len(ALPHABET) + 1)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        image = image - image[self._capitals].mean((2, 3), keepdim=True)
        image = image / (1.5 * image[self._capitals].square().mean((2, 3), keepdim=True).sqrt() + 3)
        x = self.strokes(image.clamp(-4, 4).contiguous(memory_format=torch.channels_last))
        x = self.columns(x.flatten(1, 2)[:, :, None].contiguous(memory_format=torch.channels_last))
        for layer in self.context:
            x = x + layer(x)
        # Both half steps share their weights. Given its own, one learns to be always blank, and letters get doubled.
        x = self.halves(functional.interpolate(x, scale_factor=(1.0, 2.0), mode="bilinear"))
        return self.symbols(x[:, :, 0].transpose(1, 2)).float().log_softmax(2)


def batch_loss(net: Reader, batches: LineBatches, batch: Batch) -> torch.Tensor:
    with half_precision():
        probabilities = net(batch.crops).transpose(0, 1)
    steps = torch.full_like(batch.lengths, len(probabilities))
    losses = functional.ctc_loss(probabilities, batch.texts, steps, batch.lengths, reduction="none", zero_infinity=True)
    batches.note(batch, losses.detach())
    # A line that nothing could read would otherwise drown the rest with its gradient.
    hopeless = 0.8 * (batch.texts.count_nonzero(1) + 2)
    return (hopeless * torch.log1p(losses / hopeless)).mean() / 10


def main() -> None:
    args = arguments(__doc__, batch=1280, rate=2e-3)
    net, examples = Reader(), LineBatches(args.model.parent, DIETS[args.model.stem], args.batch)
    batches, example = iter(examples), torch.zeros(1, 2, ROWS, 64)
    save = partial(export, example=example, outputs=["probabilities"], free_axes=(0, 3), path=args.model)
    train(net, lambda: batch_loss(net, examples, next(batches)), next(batches).crops, args, save)


if __name__ == "__main__":
    main()
