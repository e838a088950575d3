"""Trains a detector: python -m tools.training.train_detector WORK_FOLDER/detector[-legible | -scripts].onnx

The file's name says which examples it learns from.
"""

from functools import partial

import torch
from torch import nn
from torch.nn import functional

from tools.training.fit import arguments, conv, export, half_precision, train
from tools.training.picture_batches import Batch, Diet, PictureBatches

DIETS = {
    "detector": Diet({"scenes": 55, "tiny": 20, "streets": 4, "backgrounds": 6}, {"tiny": 15}, 0),
    "detector-scripts": Diet({"scenes": 40, "scripts": 40, "backgrounds": 5}, {"scripts": 10, "tiny": 5}, 0),
    "detector-legible": Diet(
        {
            "scenes": 8, "brands": 13, "plates": 10, "displays": 11, "signs": 4, "dials": 1, "scripts": 3,
            "streets": 7, "meters": 2, "backgrounds": 5,
        },
        {
            "tiny": 2, "brands": 9, "plates": 8, "displays": 7, "signs": 2, "dials": 1, "scripts": 1, "streets": 1,
            "backgrounds": 3,
        },
        4,
    ),
}  # fmt: skip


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


def batch_loss(net: Detector, batch: Batch) -> torch.Tensor:
    images, cores, shapes, counted = batch
    with half_precision():
        core_logit, predicted = (output.float() for output in net(images))
    probability, weighted = core_logit.sigmoid(), cores * counted
    overlap = 2 * (probability * weighted).sum() / ((probability * counted).sum() + weighted.sum() + 1)
    entropy = functional.binary_cross_entropy_with_logits(core_logit, cores, counted * (1 + cores))
    on_line = (functional.avg_pool2d(weighted, 4)[:, 0] - 0.1).relu()
    error = (predicted[:, :3] - shapes[:, :3]).abs()
    polarity = functional.binary_cross_entropy_with_logits(predicted[:, 3], shapes[:, 3], reduction="none")
    shape_loss = (1.5 * error[:, 0] + 0.4 * error[:, 1:].sum(1) + 0.4 * polarity) * on_line
    return 6 * entropy + 1 - overlap + shape_loss.sum() / (on_line.sum() + 1)


def main() -> None:
    args = arguments(__doc__, batch=192, rate=2.5e-3)
    net, batches = Detector(), iter(PictureBatches(args.model.parent, DIETS[args.model.stem], args.batch))
    example = torch.zeros(1, 1, 64, 64)
    save = partial(export, example=example, outputs=["core", "shape"], free_axes=(0, 2, 3), path=args.model)
    train(net, lambda: batch_loss(net, next(batches)), next(batches).images, args, save)


if __name__ == "__main__":
    main()
