"""The training loop and the export that both nets share."""

import math
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from torch import nn

from tools.training.muon import Muon

REPORT_S = 120


def conv(
    inputs: int, outputs: int, size: int | tuple[int, int] = 3, stride: int = 1, padding: int | tuple[int, int] = 1
):
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, padding, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)
    )


def fit(
    net: nn.Module, loss: Callable[[], torch.Tensor], minutes: float, rate: float, checkpoint: Path
) -> Iterator[str]:
    """Train for so many minutes of CPU, from the checkpoint if there is one. Yields a report after each save.

    The learning rate warms up, and then falls steadily to nothing.
    """
    if checkpoint.exists():
        net.load_state_dict(torch.load(checkpoint))
    net.to(memory_format=torch.channels_last)
    hidden = [m.weight for m in net.modules() if isinstance(m, nn.Conv2d) and m.bias is None]
    others = [p for p in net.parameters() if not any(p is weights for weights in hidden)]
    optimisers = Muon(hidden, 0.05), torch.optim.Adam(others, betas=(0.9, 0.98), fused=True)
    start, steps, done = time.process_time(), 0, 0.0
    while done < 1:
        net.train()
        losses, until = [], time.process_time() + REPORT_S
        while time.process_time() < until and (done := (time.process_time() - start) / (60 * minutes)) < 1:
            steps += 1
            net.zero_grad()
            value = loss()
            value.backward()
            nn.utils.clip_grad_norm_(net.parameters(), 2.0)
            for optimiser in optimisers:
                optimiser.param_groups[0]["lr"] = rate * min(steps / 100, 1 - done)
                optimiser.step()
            losses.append(value.item())
        torch.save(net.state_dict(), checkpoint)
        net.eval()
        yield f"{min(done, 1):4.0%} step {steps} loss {math.fsum(losses) / max(1, len(losses)):.4f}"


def export(net: nn.Module, example: torch.Tensor, outputs: list[str], free_axes: tuple[int, ...], path: Path) -> None:
    axes = {"image": {axis: f"image{axis}" for axis in free_axes}}
    partial = path.with_suffix(".part")
    torch.onnx.export(
        net, (example,), partial, input_names=["image"], output_names=outputs, dynamic_axes=axes, dynamo=False
    )
    partial.replace(path)
