"""The training loop and the export that both nets share."""

import argparse
import math
import time
from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path

import cv2
import torch
from torch import nn
from torch.nn import functional

from tools.training.muon import Muon

REPORT_S = 120


class Unit(nn.Sequential):
    """A unit is a convolution, a batch norm and a rectifier."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        convolution, norm, _ = self
        if norm.training or not torch.is_grad_enabled():
            return super().forward(x)
        # A norm with fixed statistics is folded into the filters, which saves two passes over the activations.
        scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
        filters, bias = convolution.weight * scale[:, None, None, None], norm.bias - scale * norm.running_mean
        return functional.conv2d(x, filters, bias, convolution.stride, convolution.padding).relu_()


def conv(
    inputs: int, outputs: int, size: int | tuple[int, int] = 3, stride: int = 1, padding: int | tuple[int, int] = 1
) -> Unit:
    return Unit(
        nn.Conv2d(inputs, outputs, size, stride, padding, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)
    )


def arguments(description: str, minutes: float, rate: float) -> argparse.Namespace:
    """Parses the command line of either net's trainer, and sets torch up for one core."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("model", type=Path, help="the net to go on from and to replace, in the folder of the examples")
    parser.add_argument("--minutes", type=float, default=minutes, help="of CPU time")
    parser.add_argument("--until", type=datetime.fromisoformat, help="a date and time at which to have finished anyway")
    parser.add_argument("--rate", type=float, default=rate)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(args.seed)
    cv2.setNumThreads(1)
    return args


def fit(
    net: nn.Module, loss: Callable[[], torch.Tensor], minutes: float, rate: float, until: datetime | None = None
) -> Iterator[str]:
    """Trains for so many minutes of CPU, or `until` a time of day if that comes first. Yields a report now and then.

    The learning rate warms up, and then falls steadily to nothing at the end. A net that comes in evaluation mode
    keeps the statistics of its norms.
    """
    net.to(memory_format=torch.channels_last)
    hidden = [m.weight for m in net.modules() if isinstance(m, nn.Conv2d) and m.bias is None]
    others = [p for p in net.parameters() if not any(p is weights for weights in hidden)]
    optimisers = Muon(hidden, 0.05), torch.optim.Adam(others, betas=(0.9, 0.98), fused=True)
    started_cpu_s, started_s, training = time.process_time(), time.time(), net.training
    allowed_s = until.timestamp() - started_s if until else math.inf

    def progress() -> float:
        return max(
            (time.process_time() - started_cpu_s) / (60 * minutes), (time.time() - started_s) / max(allowed_s, 1)
        )

    steps, done = 0, 0.0
    while done < 1:
        net.train(training)
        losses, report_s = [], time.process_time() + REPORT_S
        while time.process_time() < report_s and (done := progress()) < 1:
            steps += 1
            net.zero_grad()
            value = loss()
            value.backward()
            nn.utils.clip_grad_norm_(net.parameters(), 2.0)
            for optimiser in optimisers:
                optimiser.param_groups[0]["lr"] = rate * min(steps / 100, 1 - done)
                optimiser.step()
            losses.append(value.item())
        net.eval()
        yield f"{min(done, 1):4.0%} step {steps} loss {math.fsum(losses) / max(1, len(losses)):.4f}"


@torch.no_grad()
def export(net: nn.Module, example: torch.Tensor, outputs: list[str], free_axes: tuple[int, ...], path: Path) -> None:
    axes = {"image": {axis: f"image{axis}" for axis in free_axes}}
    partial = path.with_suffix(".part")
    torch.onnx.export(
        net, (example,), partial, input_names=["image"], output_names=outputs, dynamic_axes=axes, dynamo=False
    )
    partial.replace(path)
