"""One read of a track: reconstruct its line, locate the line in that image, and recognize it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamsr.core.geometry import Box, Matrix
from streamsr.core.stats import Stats
from streamsr.detect.locate import locate
from streamsr.detect.net import DetectorNet
from streamsr.detect.second import SECOND_SLACK_CAPS
from streamsr.recognize.candidates import LEGIBLE_PX
from streamsr.recognize.crop import Framing
from streamsr.recognize.formats import Formats
from streamsr.recognize.reading import Conditions, Reading
from streamsr.reconstruct.estimator import Estimator
from streamsr.reconstruct.result import Reconstruction
from streamsr.track.track import Track

TEXT_SCORE, DOUBT_SCORE = 0.72, 0.12
"""The detector's score for a reconstruction that is text. It is up to DOUBT_SCORE higher for one that reads badly."""
UNLOCATED_SCORE = 0.5
"""This stands in for the score of a line that only the second detector finds."""


@dataclass(frozen=True, slots=True)
class Shared:
    """This holds what the readers of one source's lines have in common."""

    locator: DetectorNet
    legible_locator: DetectorNet
    estimator: Estimator
    formats: Formats
    stats: Stats


class LineReader(ABC):
    """A line reader gathers the evidence about one track's text. It never changes the track.

    A read is `prepare` and then `read`. All the lines that are due are prepared before any is read, so that a
    recognizer can take them together.
    """

    def __init__(self, track: Track, dark: bool, shared: Shared) -> None:
        self._track, self._shared = track, shared
        self.framing = Framing(track.line, dark)
        """The best hypothesis so far of how the line lies on the track's grid."""
        self.image: Reconstruction | None = None
        self.reads = 0
        self.score = 0.0
        """Our detector's score for the latest reconstruction."""
        self.seconded: bool | None = None
        """Whether the second detector finds the same line, or None if it has not been asked."""
        self.goes_on = False
        """Whether the second detector found it as part of a longer line."""
        self.predecessor: LineReader | None = None
        """The reader of the line that was lost at this place. If the text is the same, its evidence still holds."""
        self._straight: Reconstruction | None = None
        """The image as the recognizers see it."""

    def prepare(self) -> None:
        """Reconstructs the line, warm-started from its last image, and corrects its framing."""
        window, estimator = self._track.window, self._shared.estimator
        self.reads += 1
        self.image = image = estimator.reconstruct(window, self.image.sharp if self.image else None)
        self._shared.stats.solves += 1
        line = self._track.line
        legible = self._track.best_height_px >= LEGIBLE_PX
        locator = self._shared.legible_locator if legible else self._shared.locator
        found = locate(locator, (image.sharp + image.mean) / 2, line)
        self.score = found.score if found else 0.0
        if found and self.score >= TEXT_SCORE and not (self.seconded and found.box.cover(line) < 0.5):
            box = window.within_sight(found.box).taller(self.framing.tallness)
            if self.seconded:  # Our detector places an end more exactly, but can lose whole characters there.
                box = box.lengthened(*(caps * (abs(caps) > SECOND_SLACK_CAPS) for caps in box.overhang(line)))
            self.framing = self.framing._replace(box=box, dark=found.dark)
            image = image.straightened(found.box, found.sag)
        elif self.reads == 1:
            greys = image.mean[window.grid.core]
            self.framing = Framing(line, bool(np.mean((greys - greys.mean()) ** 3) < 0))  # Ink is the rarer grey.
        self._straight = estimator.finished(image, window.grid)
        self._shared.stats.lap("reconstruct")

    @property
    def looks_like_text(self) -> bool:
        return bool(self.seconded) or self.score >= TEXT_SCORE

    @abstractmethod
    def read(self, cut: bool, last: bool) -> Reading:
        """`cut` says that the line may go on out of sight, and `last` that no more observations are coming."""

    def adopt(self, earlier: "LineReader") -> None:  # noqa: B027
        """Takes over the evidence of an earlier track of the same text, where that is of use."""

    def move(self, to_new: Matrix, line: Box) -> None:
        """The track has a new grid, on which the line lies at `line`."""
        self.framing = self.framing._replace(box=line)
        if self.image:
            self.image = self.image.moved(to_new, self._track.window.grid.shape)

    def _conditions(self, cut: bool) -> Conditions:
        window = self._track.window
        height_px = self.framing.box.height / window.pixel_cells
        cut = cut or (self.goes_on and not self.seconded)
        return Conditions(height_px, max(self.score, UNLOCATED_SCORE), window.offsets, self.seconded, cut)


class Recognizer(NamedTuple):
    """A recognizer makes the readers of a source's lines, and says how often they may read."""

    line_reader: Callable[[Track, bool, Shared], LineReader]
    reads_every_s: float
    max_reads: int
    """The most reads at one time. The rest wait for the next."""
