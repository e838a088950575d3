"""One look at a track: reconstruct its line, find the line's true extent, and have it read."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamsr.core.stats import Stats
from streamsr.detect.locate import locate
from streamsr.detect.net import DetectorNet
from streamsr.recognize.formats import Formats
from streamsr.recognize.verdict import Verdict
from streamsr.reconstruct.estimator import Estimator
from streamsr.reconstruct.result import Reconstruction
from streamsr.track.grid import CAP_CELLS
from streamsr.track.track import Track

TEXT_SCORE, DOUBT_SCORE = 0.72, 0.12
"""The detector's score for a reconstruction that is text. It is up to DOUBT_SCORE higher for one that reads badly."""


@dataclass(frozen=True, slots=True)
class Shared:
    """What the examiners of one source have in common."""

    locator: DetectorNet
    estimator: Estimator
    formats: Formats
    stats: Stats


class Located(NamedTuple):
    image: Reconstruction
    """As the readers are to see it."""
    score: float


class Examiner(ABC):
    """Keeps what one track's looks have in common. Each reader has its own kind."""

    def __init__(self, track: Track, dark: bool, shared: Shared) -> None:
        self.track, self.dark, self._shared = track, dark, shared
        self.image: Reconstruction | None = None
        self.looks = 0
        self.growing = False
        """Whether the last look found more of the line, in which case there may be more still."""
        self.seconded = False
        """Whether another reader has confirmed the last reading."""

    def prepare(self) -> None:  # noqa: B027
        """Called for all the lines that are due before any is looked at, so that a reader can take them together."""

    @abstractmethod
    def look(self, last: bool = False) -> Verdict:
        """`last` says that no more observations are coming."""

    def _locate(self, tallness: float = 1.0) -> Located | None:
        """Reconstruct the line, and correct its box and its shade. None if it is not text."""
        track, window, estimator = self.track, self.track.window, self._shared.estimator
        self.looks += 1
        self.image = estimator.reconstruct(window, self.image.sharp if self.image else None)
        self._shared.stats.solves += 1
        found = locate(self._shared.locator, (self.image.sharp + self.image.mean) / 2, track.line)
        self._shared.stats.lap("reconstruct")
        if not found or found.score < TEXT_SCORE:
            return None
        before, track.line, self.dark = track.line, window.within_sight(found.box).taller(tallness), found.dark
        self.growing = before.joined(track.line).length > before.length + 0.6 * track.line.height
        straight = estimator.finished(self.image.straightened(found.box, found.sag), window.grid)
        return Located(straight, found.score)

    def _regrid(self) -> None:
        """Lay a new grid if the line has turned out to lie elsewhere on this one."""
        track, line, expected = self.track, self.track.line, self.track.window.grid.box
        off_cells = float(np.abs(line.corners() - expected.corners()).max())
        if self.image and (abs(math.log(line.height / expected.height)) > 0.2 or off_cells > 0.45 * CAP_CELLS):
            self.image = self.image.moved(track.reframe(line), track.window.grid.shape)


class Reader(NamedTuple):
    """How a source's lines are read, and how often they may be."""

    examiner: Callable[[Track, bool, Shared], Examiner]
    looks_every_s: float
    max_looks: int
    """At one time. The rest wait for the next."""
