"""Trains and compares every text classifier: python -m tools.training.train_classifier WORK_FOLDER

The CNN that does best on the validation patches is trained further, and written to WORK_FOLDER as classifier.onnx.
The scores of them all, on the test patches, go to classifiers.json beside it.
"""

import argparse
import json
from functools import partial
from pathlib import Path

import cv2
import torch
from torch import nn

from streamsr.baselines.regions import PATCH
from tools.training import patch_features
from tools.training.fit import conv, export, fit
from tools.training.make_patches import PARTS, Patches, patches, scores

DEPTHS = {"A": (1, 1), "B": (1, 2), "C": (2, 2), "D": (2, 3), "E": (3, 3), "F": (3, 4), "G": (4, 4)}
"""These are the thesis's nets, by their number of convolutions before the pooling and after it."""
BATCH = 96


def thesis_cnn(before: int, after: int) -> nn.Sequential:
    return nn.Sequential(
        *(conv(32 if k else 1, 32) for k in range(before)),
        nn.MaxPool2d(2),
        *(conv(64 if k else 32, 64) for k in range(after)),
        nn.Flatten(),
        nn.Linear(64 * (PATCH // 2) ** 2, 1024),
        nn.ReLU(),
        nn.Linear(1024, 512),
        nn.ReLU(),
        nn.Linear(512, 2),
    )


def strided_cnn() -> nn.Sequential:
    """Our own net halves the patch twice and has no wide dense layer, so it has a fortieth of the weights."""
    layers = (1, 20, 3, 1), (20, 40, 3, 2), (40, 40), (40, 80, 3, 2), (80, 80), (80, 80, 3, 1, 0)
    return nn.Sequential(*(conv(*layer) for layer in layers), nn.Flatten(), nn.Linear(80 * 3 * 3, 2))


NETS = {name: (partial(thesis_cnn, *depths), 1.2e-3) for name, depths in DEPTHS.items()} | {"S": (strided_cnn, 4e-3)}
"""Each net comes with its learning rate."""


def trained(
    name: str, training: Patches, minutes: float, checkpoint: Path, start: Path | None = None, last: bool = False
) -> nn.Sequential:
    """Trains a net, unless an earlier run left its checkpoint. The `last` round is gentler, and mirrors patches."""
    make, rate = NETS[name]
    net = make()
    images, labels = torch.from_numpy(training.images[:, None]), torch.from_numpy(training.is_text).long()

    def loss() -> torch.Tensor:
        batch = torch.randint(len(images), (BATCH,))
        shown = images[batch]
        if last:
            shown[::2] = shown[::2].flip(3)
        return nn.functional.cross_entropy(net(shown), labels[batch])

    if not checkpoint.exists():
        if start:
            net.load_state_dict(torch.load(start))
        for report in fit(net, loss, minutes, rate / 2 if last else rate):
            print(checkpoint.stem, report, flush=True)
        torch.save(net.state_dict(), checkpoint.with_suffix(".part"))
        checkpoint.with_suffix(".part").replace(checkpoint)
    net.load_state_dict(torch.load(checkpoint))
    return net.eval().to(memory_format=torch.channels_last)


@torch.no_grad()
def net_scores(net: nn.Module, examples: Patches) -> dict[str, float]:
    outputs = torch.cat([net(batch) for batch in torch.from_numpy(examples.images[:, None]).split(128)])
    return scores(examples.is_text, outputs.argmax(dim=1).numpy() == 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--minutes", type=float, default=2, help="for each CNN")
    parser.add_argument("--more-minutes", type=float, default=25, help="for each of the best one's two more rounds")
    args = parser.parse_args()
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    args.work.mkdir(parents=True, exist_ok=True)
    training, validation, test = (patches(args.work, part) for part in PARTS)
    table, merits = {}, {}
    for name in NETS:
        net = trained(name, training, args.minutes, args.work / f"cnn-{name}.pt")
        table[f"CNN {name}"], merits[name] = net_scores(net, test), net_scores(net, validation)["F"]

    best = max(merits, key=merits.__getitem__)
    first, longer, last = (args.work / f"cnn-{best}{round_}.pt" for round_ in ("", "-longer", "-last"))
    trained(best, training, args.more_minutes, longer, first)
    net = trained(best, training, args.more_minutes, last, longer, last=True)
    table[f"CNN {best}, trained longer: shipped"] = net_scores(net, test)
    example = torch.zeros(1, 1, PATCH, PATCH)
    export(net.append(nn.Softmax(dim=1)), example, ["probabilities"], (0,), args.work / "classifier.onnx")

    fixed = {name: scores(test.is_text, said) for name, said in patch_features.predictions(training, test.images)}
    (args.work / "classifiers.json").write_text(json.dumps(fixed | table, indent=1) + "\n")
    print(*(fixed | table).items(), sep="\n")


if __name__ == "__main__":
    main()
