"""Trains and compares every text classifier: python -m tools.training.train_classifier WORK_FOLDER

The CNN that does best on the validation patches is trained further, shrunk, and written to WORK_FOLDER as
classifier.onnx. The scores of them all, on the test patches, go to classifiers.json.
"""

import argparse
import json
from pathlib import Path

import cv2
import numpy as np
import torch
from sklearn.metrics import precision_recall_fscore_support
from torch import nn

from streamsr.detect.regions import PATCH
from tools.training import patch_features
from tools.training.fit import conv, export, fit
from tools.training.make_patches import PARTS, Patches, patches

DEPTHS = {"A": (1, 1), "B": (1, 2), "C": (2, 2), "D": (2, 3), "E": (3, 3), "F": (3, 4), "G": (4, 4)}
"""The thesis's nets, by their number of convolutions before the pooling and after it."""
BATCH, RATE = 96, 1.2e-3
RANK = 16
"""The dense layers hold seven million weights. Each is replaced by two that pass through so many values."""


def cnn(before: int, after: int) -> nn.Sequential:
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


def train(net: nn.Module, training: Patches, minutes: float, checkpoint: Path, start: Path | None = None) -> None:
    """Unless the checkpoint is there from an earlier run."""
    images, labels = torch.from_numpy(training.images[:, None]), torch.from_numpy(training.is_text).long()

    def loss() -> torch.Tensor:
        batch = torch.randint(len(images), (BATCH,))
        return nn.functional.cross_entropy(net(images[batch]), labels[batch])

    if not checkpoint.exists():
        if start:
            net.load_state_dict(torch.load(start))
        for report in fit(net, loss, minutes, RATE, checkpoint.with_suffix(".part")):
            print(checkpoint.stem, report, flush=True)
        checkpoint.with_suffix(".part").replace(checkpoint)
    net.load_state_dict(torch.load(checkpoint))
    net.eval().to(memory_format=torch.channels_last)


@torch.no_grad()
def outputs(net: nn.Module, images: np.ndarray) -> torch.Tensor:
    return torch.cat([net(batch) for batch in torch.from_numpy(images[:, None]).split(128)])


def scores(is_text: np.ndarray, taken_for_text: np.ndarray) -> dict[str, float]:
    precision, recall, f_score, _ = precision_recall_fscore_support(is_text, taken_for_text, average="binary")
    return {"precision": round(100 * precision, 2), "recall": round(100 * recall, 2), "F": round(100 * f_score, 2)}


def net_scores(net: nn.Module, examples: Patches) -> dict[str, float]:
    return scores(examples.is_text, outputs(net, examples.images).argmax(dim=1).numpy() == 1)


@torch.no_grad()
def shrunk(net: nn.Sequential, images: np.ndarray) -> nn.Sequential:
    """With each large dense layer's outputs projected on their first RANK principal components."""
    layers, values = nn.Sequential(*net[:-5]), outputs(net[:-5], images)
    for layer in net[-5:]:
        if isinstance(layer, nn.Linear) and layer.out_features > RANK:
            wide = layer(values)
            mean, axes = wide.mean(dim=0), torch.pca_lowrank(wide, RANK, niter=6)[2]
            down, up = nn.Linear(layer.in_features, RANK), nn.Linear(RANK, layer.out_features)
            down.load_state_dict({"weight": axes.T @ layer.weight, "bias": (layer.bias - mean) @ axes})
            up.load_state_dict({"weight": axes, "bias": mean})
            layer = nn.Sequential(down, up)
        layers.append(layer)
        values = layer(values)
    return layers.eval()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--minutes", type=float, default=3, help="for each CNN")
    parser.add_argument("--more-minutes", type=float, default=25, help="for the best")
    args = parser.parse_args()
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    args.work.mkdir(parents=True, exist_ok=True)
    training, validation, test = (patches(args.work, part) for part in PARTS)
    table, merits = {}, {}
    for name, depths in DEPTHS.items():
        net = cnn(*depths)
        train(net, training, args.minutes, args.work / f"cnn-{name}.pt")
        table[f"CNN {name}"], merits[name] = net_scores(net, test), net_scores(net, validation)["F"]
        print(name, table[f"CNN {name}"], flush=True)

    best = max(merits, key=merits.__getitem__)
    net = cnn(*DEPTHS[best])
    train(net, training, args.more_minutes, args.work / f"cnn-{best}-longer.pt", args.work / f"cnn-{best}.pt")
    small = shrunk(net, training.images[:: len(training.images) // 5000])
    table[f"CNN {best}, trained longer"], table["The same, shrunk: shipped"] = (
        net_scores(n, test) for n in (net, small)
    )
    example = torch.zeros(1, 1, PATCH, PATCH)
    export(small.append(nn.Softmax(dim=1)), example, ["chances"], (0,), args.work / "classifier.onnx")

    fixed = {name: scores(test.is_text, said) for name, said in patch_features.predictions(training, test.images)}
    results = {"patches": len(test.is_text), "text": int(test.is_text.sum()), "scores": fixed | table}
    (args.work / "classifiers.json").write_text(json.dumps(results, indent=1) + "\n")
    print(*results["scores"].items(), sep="\n")


if __name__ == "__main__":
    main()
