"""Turns an exported net back into one that can be trained."""

from functools import partial
from itertools import pairwise
from pathlib import Path

import onnx
import torch
from torch import nn

FILTER_SIZE = 0.1
"""This is the root mean square at which training leaves a filter that a norm follows."""


def _fit_norm(size: torch.Tensor, bias: torch.Tensor, norm: nn.BatchNorm2d, inputs: tuple[torch.Tensor]) -> None:
    variance, mean = torch.var_mean(inputs[0], (0, 2, 3))
    norm.running_mean, norm.running_var = mean, variance
    norm.weight.copy_(size * (variance + norm.eps).sqrt())
    norm.bias.copy_(bias + size * mean)


@torch.no_grad()
def unfold(net: nn.Module, model: Path, images: torch.Tensor) -> None:
    """Export folds each norm into its convolution. This splits them again, with the statistics of `images`.

    The net is left in evaluation mode, and gives what the exported one gives.
    """
    graph = onnx.load(model).graph
    values = {value.name: torch.tensor(onnx.numpy_helper.to_array(value)).float() for value in graph.initializer}
    values |= {node.output[0]: values.get(node.input[0]) for node in graph.node if node.op_type == "Cast"}
    exported = ([values[name] for name in node.input[1:]] for node in graph.node if node.op_type == "Conv")
    layers = [(layer, after) for layer, after in pairwise([*net.modules(), None]) if isinstance(layer, nn.Conv2d)]
    hooks = []
    for (layer, after), (weight, bias) in zip(layers, exported, strict=True):
        if isinstance(after, nn.BatchNorm2d):
            size = weight.square().mean((1, 2, 3)).sqrt() / FILTER_SIZE + 1e-9
            layer.weight.copy_(weight / size[:, None, None, None])
            hooks.append(after.register_forward_pre_hook(partial(_fit_norm, size, bias)))
        else:
            layer.weight.copy_(weight)
            layer.bias.copy_(bias)
    linear = [layer for layer in net.modules() if isinstance(layer, nn.Linear)]
    products = [node for node in graph.node if node.op_type == "MatMul"]
    for layer, product in zip(linear, products, strict=True):
        (addition,) = (node for node in graph.node if product.output[0] in node.input)
        layer.weight.copy_(values[product.input[1]].T)
        layer.bias.copy_(next(values[name] for name in addition.input if values.get(name) is not None))
    net.eval()(images)
    for hook in hooks:
        hook.remove()
