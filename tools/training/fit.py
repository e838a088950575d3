"""The training loop and the export that the nets share."""

import argparse
import copy
import io
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import nn

from streamsr.inference.net import MODELS
from tools.training.muon import Muon
from tools.training.stores import DEVICE
from tools.training.unfold import unfold

REPORT_S = 90
FROZEN_FROM = 0.8
"""From this share of the time the norms keep their statistics, as they do in use. A batch of lines has one width, so
its own statistics say what kind of text it holds, and a net learns to lean on that."""
LEAST_HALVED = 1000
"""A tensor with this many weights is stored at half precision. It is widened again when the net is loaded."""


def conv(
    inputs: int,
    outputs: int,
    size: int | tuple[int, int] = 3,
    stride: int = 1,
    padding: int | tuple[int, int] = 1,
    dilation: int = 1,
) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, size, stride, padding, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs, momentum=0.01), nn.ReLU(inplace=True))


def arguments(description: str, batch: int, rate: float) -> argparse.Namespace:
    """Parses a trainer's command line. `batch` is the size that suits a GPU."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("model", type=Path, help="the net to write, in the folder of the examples")
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--from-nothing", action="store_true", help="and not from the shipped net of that name")
    parser.add_argument("--rate", type=float, default=rate)
    parser.add_argument("--batch", type=int, default=batch if DEVICE.type == "cuda" else batch // 8)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.set_float32_matmul_precision("high")
    return parser.parse_args()


def half_precision() -> torch.autocast:
    """A CPU without these instructions would only emulate them."""
    native = DEVICE.type == "cuda" or torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(DEVICE.type, torch.bfloat16, enabled=native)


def fit(net: nn.Module, loss: Callable[[], torch.Tensor], minutes: float, rate: float) -> Iterator[str]:
    """Trains for so many minutes, and yields a report now and then.

    The learning rate warms up, and then falls steadily to nothing at the end.
    """
    net.to(memory_format=torch.channels_last)
    hidden = [m.weight for m in net.modules() if isinstance(m, nn.Conv2d) and m.bias is None]
    others = [p for p in net.parameters() if not any(p is weights for weights in hidden)]
    optimisers = Muon(hidden, 0.05), torch.optim.Adam(others, betas=(0.9, 0.98))
    started_s, steps, done = time.monotonic(), 0, 0.0
    while done < 1:
        total, first, report_s = 0.0, steps, time.monotonic() + REPORT_S
        while time.monotonic() < report_s and (done := (time.monotonic() - started_s) / (60 * minutes)) < 1:
            steps += 1
            net.train(done < FROZEN_FROM).zero_grad()
            value = loss()
            value.backward()
            nn.utils.clip_grad_norm_(net.parameters(), 2.0)
            for optimiser in optimisers:
                optimiser.param_groups[0]["lr"] = rate * min(steps / 200, 1.25 * (1 - done), 1)
                with half_precision():
                    optimiser.step()
            total = total + value.detach()
        net.eval()
        yield f"{min(done, 1):4.0%} step {steps} loss {total / max(1, steps - first):.4f}"


def train(
    net: nn.Module,
    loss: Callable[[], torch.Tensor],
    images: torch.Tensor,
    args: argparse.Namespace,
    save: Callable[[nn.Module], None],
) -> None:
    """Goes on from the checkpoint beside the model, or else from the shipped net, whose norms are fitted to `images`.

    `save` is given a copy of the net at each report.
    """
    checkpoint = args.model.with_suffix(".pt")
    if checkpoint.exists():
        net.load_state_dict(torch.load(checkpoint, "cpu"))
    elif not args.from_nothing:
        unfold(net, MODELS / args.model.name, images.cpu())
    for report in fit(net.to(DEVICE), loss, args.minutes, args.rate):
        torch.save(net.state_dict(), checkpoint)
        save(copy.deepcopy(net).cpu())
        print(report, flush=True)


@torch.no_grad()
def export(net: nn.Module, example: torch.Tensor, outputs: list[str], free_axes: tuple[int, ...], path: Path) -> None:
    axes, exported = {"image": {axis: f"image{axis}" for axis in free_axes}}, io.BytesIO()
    torch.onnx.export(
        net, (example,), exported, input_names=["image"], output_names=outputs, dynamic_axes=axes, dynamo=False
    )
    model = onnx.load_from_string(exported.getvalue())
    for tensor in model.graph.initializer:
        if (weights := onnx.numpy_helper.to_array(tensor)).size >= LEAST_HALVED:
            name, halved = tensor.name, f"{tensor.name}, halved"
            tensor.CopyFrom(onnx.numpy_helper.from_array(weights.astype(np.float16), halved))
            model.graph.node.insert(0, onnx.helper.make_node("Cast", [halved], [name], to=onnx.TensorProto.FLOAT))
    onnx.save(model, path)
