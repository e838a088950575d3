"""A track's recent observations, and their running sum on its grid."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

import cv2
import numpy as np

from streamsr.core.geometry import Box, Image, Matrix, Pixels, apply, inverse, magnification
from streamsr.track.grid import STRAIGHT, Grid, moved_bend, splat
from streamsr.track.register import Fit, register

CAPACITY = 48
REALIGN_AT = (6, 20)
PHASES = 4
"""Subpixel offsets are counted on a PHASES x PHASES lattice."""


def _phase(to_grid: Matrix, u: float, v: float) -> tuple[int, int]:
    """Where a place on the grid lies within its pixel."""
    (a, b, x), (c, d, y), _ = to_grid.tolist()
    u, v, k = u - x, v - y, PHASES / (a * d - b * c)
    return round(k * (d * u - b * v)) % PHASES, round(k * (a * v - c * u)) % PHASES


@dataclass(slots=True)
class Observation:
    """An observation is the pixels around a line in one frame, with their fit to the grid."""

    pixels: Pixels
    fit: Fit
    weight: float
    phase: tuple[int, int]
    """Its subpixel offset, on the lattice."""
    number: int = 0
    """How many were added to the window before it."""

    def moved(self, to_new: Matrix) -> "Observation":
        """The same observation on another grid."""
        fit = replace(self.fit, to_grid=to_new @ self.fit.to_grid, bend=moved_bend(self.fit.bend, to_new))
        return replace(self, fit=fit)

    def shows(self, line: Box, caps: float) -> bool:
        """Whether it has the whole of a box on the grid, and so many heights beyond each end."""
        corners = Box(line.x, line.y, line.length + 2 * caps * line.height, 0.8 * line.height, line.angle).corners()
        points, (rows, columns) = apply(inverse(self.fit.to_grid), corners), self.pixels.shape
        return bool(points.min() >= -0.5 and (points <= (columns - 0.5, rows - 0.5)).all())

    def enlarged(self, grid: Grid, interpolation: int = cv2.INTER_CUBIC) -> Image:
        greys = (self.pixels.astype(np.float32) - self.fit.offset) / self.fit.gain
        to_grid, size = self.fit.to_grid[:2], grid.shape[::-1]
        return np.asarray(cv2.warpAffine(greys, to_grid, size, None, interpolation, cv2.BORDER_REPLICATE), np.float32)


class Window:
    """A window holds a track's most useful observations, and their weighted sum on the grid.

    Adding or evicting an observation costs its own pixels, and a solve costs the same however many there are.
    """

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        self.observations: list[Observation] = []
        self.total = np.zeros(grid.shape)
        """The weighted sum of the samples near each cell."""
        self.weights = np.zeros(grid.shape)
        """The sum of their weights."""
        self.added = 0
        self.offsets_gained = 0
        """How many of those added had a subpixel offset that the window lacked."""
        self.step_cells = 0.0
        """How far the line last moved along itself between two observations, which bounds its smear."""
        self._phases: Counter[tuple[int, int]] = Counter()
        self._sizes = self._density = 0.0
        """Sums over the observations: of a pixel's width times its samples in a cell, and of those samples."""
        self._mean: Image | None = None
        self._mean_at = 0

    @staticmethod
    def of(grid: Grid, observations: Iterable[Observation]) -> "Window":
        window = Window(grid)
        window.observations = list(observations)
        window._phases.update(seen.phase for seen in window.observations)
        window._rebuild()
        return window

    def copied(self, grid: Grid, to_new: Matrix) -> "Window":
        """The same observations on another grid."""
        return Window.of(grid, (seen.moved(to_new) for seen in self.observations))

    def __len__(self) -> int:
        return len(self.observations)

    @property
    def offsets(self) -> int:
        return len(self._phases)

    @property
    def best(self) -> Observation:
        """The oldest of those that weigh about the most."""
        most = max(seen.weight for seen in self.observations)
        return next(seen for seen in self.observations if seen.weight >= 0.9 * most)

    @property
    def pixel_cells(self) -> float:
        """The width on the grid of a typical pixel."""
        return self._sizes / self._density

    @property
    def pitch_cells(self) -> float:
        """The same for a pixel of the sensor. A field's pixels stand for two of those each."""
        sides = np.linalg.norm(self.observations[-1].fit.to_grid[:2, :2], axis=0)
        return self.pixel_cells * math.sqrt(sides.min() / sides.max())

    @property
    def noise(self) -> float:
        """The typical variance of a pixel about the mean, over that of the line."""
        return sorted(seen.fit.residual for seen in self.observations)[len(self) // 2]

    def add(self, pixels: Pixels, fit: Fit, weight: float) -> None:
        """A codec repeats the pixels of what does not move, and a repeat counts once."""
        if self.observations and np.array_equal(pixels, self.observations[-1].pixels):
            return
        seen = Observation(pixels, fit, weight, _phase(fit.to_grid, self.grid.box.x, self.grid.box.y), self.added)
        self.added += 1
        self.offsets_gained += seen.phase not in self._phases
        self._phases[seen.phase] += 1
        self.observations.append(seen)
        self._splat(seen, 1)
        if len(self) > CAPACITY:
            self._evict()
        if self.added in REALIGN_AT:
            self._realign()

    def discount(self, share: float) -> None:
        """Makes what has been seen so far weigh this share as much."""
        for seen in self.observations:
            seen.weight *= share
        self._rebuild()

    def mean(self, stale: float = 0.0) -> Image:
        """The aligned mean. It may leave out the newest observations, up to the share `stale` of them."""
        if self._mean is None or self.added - self._mean_at > stale * len(self):
            self._mean, self._mean_at = self._interpolate(), self.added
        return self._mean

    def _realign(self) -> None:
        """Register every observation again, now that the mean is better than the one that it met."""
        template = self.mean()
        for seen in self.observations:
            fit = register(template, seen.pixels, seen.fit.to_grid, seen.fit.bend, seen.fit.gain, seen.fit.offset)
            if fit and fit.gain > seen.fit.gain / 2:
                seen.fit = fit
        self._rebuild()

    def within_sight(self, box: Box) -> Box:
        """A level box on the grid, less the ends that no picture has covered."""
        seen = np.flatnonzero(self.weights[self.grid.core[0]].max(axis=0) > 1e-6)
        if not seen.size:
            return box
        slack = self.pixel_cells / 2
        first, last = max(box.x - box.length / 2, seen[0] - slack), min(box.x + box.length / 2, seen[-1] + slack)
        return replace(box, x=float(first + last) / 2, length=float(last - first)) if last - first > 1 else box

    def move(self, grid: Grid, to_new: Matrix) -> None:
        self.grid, self.observations = grid, [seen.moved(to_new) for seen in self.observations]
        self._rebuild()
        if any(seen.fit.bend != STRAIGHT for seen in self.observations):  # they bent about the old centre
            self._realign()

    def _evict(self) -> None:
        """Drop the observation that adds least: a poor one, at a crowded offset, and of those the oldest."""
        worth = [
            seen.weight / self._phases[seen.phase] * (1 + rank / CAPACITY)
            for rank, seen in enumerate(self.observations)
        ]
        seen = self.observations.pop(worth.index(min(worth)))
        self._phases[seen.phase] -= 1
        if not self._phases[seen.phase]:
            del self._phases[seen.phase]
        self._splat(seen, -1)

    def _splat(self, seen: Observation, sign: int) -> None:
        fit = seen.fit
        splat(seen.pixels, fit.to_grid, fit.bend, fit.gain, fit.offset, sign * seen.weight, self.total, self.weights)
        size = magnification(fit.to_grid)
        self._sizes += sign * seen.weight / size
        self._density += sign * seen.weight / size**2

    def _rebuild(self) -> None:
        self.total, self.weights, self._mean = np.zeros(self.grid.shape), np.zeros(self.grid.shape), None
        self._sizes = self._density = 0.0
        for seen in self.observations:
            self._splat(seen, 1)

    def _interpolate(self) -> Image:
        """Enlarge the newest observation, then correct it wherever there are samples, so that no cell is empty."""
        newest = self.observations[-1]
        base, weights = newest.enlarged(self.grid), self.weights.astype(np.float32)
        spread = max(0.5, 0.6 * magnification(newest.fit.to_grid) / math.sqrt(min(self.offsets, 9)))
        correction = cv2.GaussianBlur(self.total.astype(np.float32) - weights * base, (0, 0), spread)
        return np.asarray(
            base + correction / (cv2.GaussianBlur(weights, (0, 0), spread) + 0.02 * weights.mean() + 1e-9)
        )
