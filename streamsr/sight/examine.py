"""One look at a track: reconstruct its line, find the line's true extent, and read it."""

import math
import re
from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from streamsr.detect.locate import locate
from streamsr.detect.net import DetectorNet
from streamsr.geometry import Box, similarity
from streamsr.recognize.contest import POINTS_FROM_PX
from streamsr.recognize.formats import Formats
from streamsr.recognize.gist import gist, unmarked
from streamsr.recognize.net import ReaderNet
from streamsr.recognize.ppocr import PPOCR
from streamsr.recognize.reading import Reading
from streamsr.recognize.verdict import NO_TEXT, Verdict, View, judge
from streamsr.recognize.words import favours
from streamsr.reconstruct.estimate import Reconstruction, reconstruct
from streamsr.track.grid import CAP_CELLS
from streamsr.track.track import NEARNESS, Track

TALLER, MAX_TALLNESS = 1.25, 1.6
"""The detector can take small letters for capitals, so a line that reads badly is tried at other heights."""
MAX_BADGE_CAPS = 4
"""It can also take a small plate for the ink, when the text is the other shade inside it."""
UPRIGHT_NATS, MAX_COMPARED = 4.0, 20
"""The log odds that a level line is upright. The two ways are compared over at most so many characters."""
STRETCHES = (0.98, 1.09)
"""Looks take turns, so that the last two readings do not share a mistake that hangs on where the samples fall."""
SIGN_CAPS = 0.7
_NUMBER = re.compile(r"-?\d[\d.,]*")
LIKELY = math.log(0.4)
TEXT_SCORE, CHECKED_SCORE, DOUBT_SCORE = 0.72, 0.77, 0.12
"""The detector's score for a reconstruction that is text, and for one worth a second opinion.

Each is up to DOUBT_SCORE higher for a line that reads badly.
"""
SECOND_READER_PX = 2.9
SECOND_OPINION_GAIN = 2.5
"""The second reader costs twenty times ours. It looks again when so many times more has been seen."""


@dataclass(slots=True)
class Stats:
    """Running totals, but for `tracks`, which is how many there are now."""

    detections: int = 0
    solves: int = 0
    readings: int = 0
    tracks: int = 0


@dataclass(frozen=True, slots=True)
class Nets:
    detector: DetectorNet
    reader: ReaderNet
    second_reader: PPOCR | None
    formats: Formats


def _needs_new_grid(line: Box, grid: Box) -> bool:
    return (
        abs(math.log(line.height / grid.height)) > 0.2
        or float(np.abs(line.corners() - grid.corners()).max()) > 0.45 * CAP_CELLS
    )


class Examiner:
    """Keeps what one track's looks have in common: its last image, and its last readings."""

    def __init__(self, track: Track, dark: bool, nets: Nets, stats: Stats) -> None:
        self.track = track
        self.image: Reconstruction | None = None
        self.looks = 0
        self.growing = False
        """Whether the last look found more of the line, in which case there may be more still."""
        self.dark, self._nets, self._stats = dark, nets, stats
        self._readings: deque[Reading] = deque(maxlen=2)
        self._marked: Reading | None = None
        self._tallness = self._right_way_up = 1.0
        self._second: Reading | None = None
        self._second_at = 0.0
        self._second_asked: deque[str] = deque(maxlen=2)

    def look(self, last: bool = False) -> Verdict:
        """`last` says that no more observations are coming."""
        track, window = self.track, self.track.window
        self.looks += 1
        self.image = reconstruct(window, self.image.sharp if self.image else None)
        self._stats.solves += 1
        found = locate(self._nets.detector, (self.image.sharp + self.image.mean) / 2, track.line)
        if not found or found.score < TEXT_SCORE:
            self._readings.clear()
            return NO_TEXT

        before, track.line, self.dark = track.line, window.within_sight(found.box).taller(self._tallness), found.dark
        self.growing = before.joined(track.line).length > before.length + 0.6 * track.line.height
        straight = self.image.straightened(found.box, found.sag)
        reading = self._with_sign(straight, self._read_best_way(straight))
        doubt = min(-reading.log_chance(reading.text) / len(reading.text), 1.0) if reading.text else 1.0
        score = found.score - DOUBT_SCORE * doubt
        if score < TEXT_SCORE:
            self._readings.clear()
            return NO_TEXT
        self._readings.append(reading)
        height_px = track.best_height_px
        if height_px >= SECOND_READER_PX and score > CHECKED_SCORE:
            self._ask_second_reader(straight, reading, last)
        if _needs_new_grid(track.line, window.grid.box):
            self.image = self.image.moved(track.reframe(track.line), window.grid.shape)
        verdict = judge(
            self._witnesses(height_px), self._second, View(height_px, found.score, window.offsets), self._nets.formats
        )
        return replace(verdict, confidence=verdict.confidence * self._right_way_up)

    def _witnesses(self, height_px: float) -> list[Reading]:
        """The last readings. In large text a point is far more often missed than made up, so one that saw it stays."""
        latest, marked = self._readings[-1], self._marked
        if height_px >= POINTS_FROM_PX and gist(latest.text) != unmarked(latest.text):
            self._marked = latest
        elif marked and marked not in self._readings and unmarked(marked.text) == unmarked(latest.text):
            return [marked, *self._readings]
        return list(self._readings)

    def _read(self, image: Reconstruction, box: Box, dark: bool) -> tuple[Reading, float]:
        """A reading, and how well it goes as text: its log chance for each character, with words favoured."""
        self._stats.readings += 1
        reading = self._nets.reader.read(image, box, dark, STRETCHES[self.looks % 2])
        length = len(gist(reading.text))
        nats = reading.log_chance(reading.text) + sum(favours(reading.text))
        return reading, (nats - 0.5) / length if length else -math.inf

    def _weigh_both_ways(self, image: Reconstruction, reading: Reading, merit: float) -> tuple[Reading, float]:
        """Turn the line over if it reads better so. Some codes read both ways, and then the upright way wins."""
        track = self.track
        other, other_merit = self._read(image, track.line.turned(), self.dark)
        if not other.text or gist(other.text) == gist(reading.text):
            self._right_way_up = 1.0
            return reading, merit
        length = min(max(len(gist(reading.text)), 1), MAX_COMPARED)
        odds = length * (max(merit, -2) - max(other_merit, -2)) + UPRIGHT_NATS * math.cos(track.box.angle)
        self._right_way_up = min(1.0, 1.05 / (1 + math.exp(-abs(odds))))
        if odds >= 0 or other_merit < -1:
            return reading, merit
        track.line, self._tallness = track.line.turned(), 1.0
        self._readings.clear()
        self._second, self._second_at = None, 0
        return other, other_merit

    def _read_best_way(self, image: Reconstruction) -> Reading:
        """Read the line as it lies. If that goes badly, try the ways in which its box may be wrong."""
        track = self.track
        reading, merit = self._read(image, track.line, self.dark)
        upright = math.cos(track.box.angle) > 0.7
        if upright and merit > -0.15:
            self._right_way_up = 1.0
        elif self.looks < 3 or self.looks % 3 == 0 or self._right_way_up < 1:
            reading, merit = self._weigh_both_ways(image, reading, merit)
        if merit < -0.3 and track.line.length < MAX_BADGE_CAPS * track.line.height:
            inside = replace(track.line, length=0.8 * track.line.length, height=0.65 * track.line.height)
            other, other_merit = self._read(image, inside, not self.dark)
            if other_merit > 0.7 * merit:
                track.line, self.dark, self._tallness = inside, not self.dark, 1.0
                self._readings.clear()
                return other
        factor = 1 / TALLER if self.looks % 3 == 0 else TALLER
        if reading.text and merit < -0.2 and 1 / MAX_TALLNESS < factor * self._tallness < MAX_TALLNESS:
            other, other_merit = self._read(image, track.line.taller(factor), self.dark)
            if other_merit > 0.7 * merit:
                track.line, self._tallness = track.line.taller(factor), factor * self._tallness
                return other
        return reading

    def _with_sign(self, image: Reconstruction, reading: Reading) -> Reading:
        """A display's minus has a whole cell, and the detector may leave it out of the box."""
        line = self.track.line
        if not _NUMBER.fullmatch(reading.text) or self.track.best_height_px < POINTS_FROM_PX:
            return reading
        wider = line.joined(
            Box(-line.length / 2, 0, 2 * SIGN_CAPS * line.height, 1).mapped(similarity(line.x, line.y, 1, line.angle))
        )
        other, _ = self._read(image, wider, self.dark)
        if unmarked(other.text) != unmarked(reading.text) or not other.text.startswith("-"):
            return reading
        self.track.line = wider
        return other

    def _ask_second_reader(self, image: Reconstruction, ours: Reading, last: bool) -> None:
        """Ask once ours has a text to check, and again when it has a new one or has seen much more."""
        reader, seen = self._nets.second_reader, self.track.window.added * max(self.track.growth, 1) ** NEARNESS
        if not reader or not ours.text or (len(self._readings) < 2 and not last):
            return
        news = ours.log_chance(ours.text) > LIKELY and gist(ours.text) not in self._second_asked
        if news or seen >= (1.1 if last else SECOND_OPINION_GAIN) * self._second_at:
            self._stats.readings += 1
            self._second = reader.read(image, self.track.line)
            self._second_at = seen
            self._second_asked.append(gist(ours.text))
