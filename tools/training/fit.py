"""The training loop and the export that both nets share."""

import math
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from torch import nn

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

    The learning rate warms up, holds, and falls to nothing over the second half.
    """
    if checkpoint.exists():
        net.load_state_dict(torch.load(checkpoint))
    net.to(memory_format=torch.channels_last)
    filters = [p for p in net.parameters() if p.ndim > 1]
    others = [p for p in net.parameters() if p.ndim <= 1]
    groups = [{"params": filters, "weight_decay": 0.05}, {"params": others, "weight_decay": 0.0}]
    optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True)
    start, steps, done = time.process_time(), 0, 0.0
    while done < 1:
        net.train()
        losses, until = [], time.process_time() + REPORT_S
        while time.process_time() < until and (done := (time.process_time() - start) / (60 * minutes)) < 1:
            steps += 1
            for group in optimiser.param_groups:
                group["lr"] = rate * min(1, steps / 150, 2 * (1 - done))
            optimiser.zero_grad()
            value = loss()
            value.backward()
            nn.utils.clip_grad_norm_(net.parameters(), 2.0)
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
