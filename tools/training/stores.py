"""Keeps the examples where the net is trained, so that they can be drawn and distorted there, a batch at a time."""

import numpy as np
import torch

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


class Pile:
    """A pile is a tensor that grows by rows."""

    def __init__(self) -> None:
        self._room, self.count = torch.empty(0), 0

    @property
    def rows(self) -> torch.Tensor:
        return self._room[: self.count]

    def extend(self, rows: np.ndarray) -> None:
        new = torch.from_numpy(rows).to(DEVICE)
        if self.count + len(new) > len(self._room):
            room = new.new_empty((3 * (self.count + len(new)) // 2, *new.shape[1:]))
            room[: self.count], self._room = self.rows if self.count else 0, room
        self._room[self.count : self.count + len(new)] = new
        self.count += len(new)


def drawn(kinds: torch.Tensor, shares: torch.Tensor, interest: torch.Tensor, count: int) -> torch.Tensor:
    """Returns the places of so many examples. Each kind gets its share, and within it they go by their interest."""
    totals = torch.zeros_like(shares).index_add_(0, kinds, interest)
    cumulative = ((shares / totals)[kinds] * interest).double().cumsum(0)
    return torch.searchsorted(cumulative, torch.rand(count, device=DEVICE).double() * cumulative[-1])


class Dice:
    """These throw one number for each example of a batch."""

    def __init__(self, count: int) -> None:
        self._count = count

    def uniform(self, low: float, high: float) -> torch.Tensor:
        return torch.empty(self._count, device=DEVICE).uniform_(low, high)

    def normal(self, deviation: float, mean: float = 0.0) -> torch.Tensor:
        return torch.empty(self._count, device=DEVICE).normal_(mean, deviation)

    def chance(self, probability: float) -> torch.Tensor:
        """Each is 1 with that probability, and otherwise 0."""
        return torch.empty(self._count, device=DEVICE).bernoulli_(probability)
