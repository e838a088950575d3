"""Muon (Jordan et al., 2024): momentum descent whose steps are made orthogonal.

Torch's own takes no convolution filters, and works in bfloat16, which most CPUs only emulate.
"""

from collections.abc import Iterable

import torch

MOMENTUM = 0.92
QUINTIC, ROUNDS = (3.4445, -4.7750, 2.0315), 4
ADAM_SIZE = 0.2
"""Steps get this root mean square, as Adam's have, so that one learning rate serves both."""


def orthogonal(matrix: torch.Tensor) -> torch.Tensor:
    """Returns the matrix with its singular values brought near 1, by Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonal(matrix.T).T
    first, third, fifth = QUINTIC
    x = matrix / (matrix.norm() + 1e-9)
    for _ in range(ROUNDS):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=third, alpha=fifth), x, beta=first)
    return x


class Muon(torch.optim.Optimizer):
    def __init__(self, filters: Iterable[torch.Tensor], weight_decay: float) -> None:
        super().__init__(filters, {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:
        for group in self.param_groups:
            for weights in group["params"]:
                momentum = self.state[weights].setdefault("momentum", torch.zeros_like(weights))
                momentum.lerp_(weights.grad, 1 - MOMENTUM)
                move = orthogonal(weights.grad.lerp(momentum, MOMENTUM).flatten(1))
                size = group["lr"] * ADAM_SIZE * max(move.shape) ** 0.5
                weights.mul_(1 - group["lr"] * group["weight_decay"]).sub_(move.reshape(weights.shape), alpha=size)
