"""Reads a line with our own net, and has the second reader check it."""

import math
import re
from collections import deque
from dataclasses import replace
from functools import partial

from streamsr.core.geometry import Box, similarity
from streamsr.core.text import normalized_text, unmarked
from streamsr.inference.ppocr import PPOCR
from streamsr.recognize.contest import POINTS_FROM_PX
from streamsr.recognize.net import ReaderNet
from streamsr.recognize.ppocr import SecondReader
from streamsr.recognize.reading import Reading
from streamsr.recognize.verdict import LONG, NO_TEXT, Seen, Verdict, judge
from streamsr.recognize.words import log_priors
from streamsr.reconstruct.result import Reconstruction
from streamsr.sightings.examine import DOUBT_SCORE, TEXT_SCORE, Examiner, Reader, Shared
from streamsr.track.track import NEARNESS, Track

MAX_LOOKS = 16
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
BAD, GARBLED = -0.6, -1.0
"""Log probabilities for each character. Few lines that read so are ever read right, so less is spent on them."""
SPARSE = 0.35
"""Fewer characters than this to a capital's height of length are a grille or a fence."""
LIKELY = math.log(0.4)
CHECKED_SCORE = 0.77
"""As TEXT_SCORE, for a line that is worth a second opinion."""
UNCHECKED = 0.98
"""A line that our reader alone is this sure of needs no second opinion."""
SECOND_READER_PX = 2.9
SECOND_OPINION_GAIN = 2.5
"""The second reader costs twenty times ours. It looks again when so many times more has been seen."""


def builtin_reader(second_reader: PPOCR | None) -> Reader:
    log_priors("load")  # the word list, or the first line would wait for it
    return Reader(
        partial(_BuiltinExaminer, ReaderNet(), SecondReader(second_reader) if second_reader else None), 0.0, MAX_LOOKS
    )


class _BuiltinExaminer(Examiner):
    def __init__(
        self, net: ReaderNet, second_reader: SecondReader | None, track: Track, dark: bool, shared: Shared
    ) -> None:
        super().__init__(track, dark, shared)
        self._net, self._second_reader = net, second_reader
        self._readings: deque[Reading] = deque(maxlen=2)
        self._marked: Reading | None = None
        self._tallness = self._right_way_up = 1.0
        self._second: Reading | None = None
        self._second_at = 0.0
        self._second_asked: deque[str] = deque(maxlen=2)

    def look(self, last: bool = False) -> Verdict:
        if not (found := self._locate(self._tallness)):
            self._readings.clear()
            return NO_TEXT
        reading = self._with_sign(found.image, self._read_best_way(found.image))
        doubt = min(-reading.log_probability(reading.text) / len(reading.text), 1.0) if reading.text else 1.0
        score = found.score - DOUBT_SCORE * doubt
        if score < TEXT_SCORE:
            self._readings.clear()
            return NO_TEXT
        self._readings.append(reading)
        view = Seen(self.track.best_height_px, found.score, self.track.window.offsets)
        witnesses, formats = self._witnesses(view.height_px), self._shared.formats
        checked = (
            view.height_px >= SECOND_READER_PX and score > CHECKED_SCORE and self._is_worth_checking(reading, last)
        )
        verdict = None
        if checked and not self._second and reading.log_probability(reading.text) > LIKELY:
            verdict = judge(witnesses, None, view, formats)
        if not verdict or verdict.confidence < UNCHECKED:
            if checked:
                self._ask_second_reader(found.image, reading)
            verdict = judge(witnesses, self._second, view, formats)
        self.seconded = bool(self._second and normalized_text(self._second.text) == normalized_text(reading.text))
        self._regrid()
        return replace(verdict, confidence=verdict.confidence * self._right_way_up)

    def _witnesses(self, height_px: float) -> list[Reading]:
        """The last readings. In large text a point is far more often missed than made up, so one that saw it stays."""
        latest, marked = self._readings[-1], self._marked
        if height_px >= POINTS_FROM_PX and normalized_text(latest.text) != unmarked(latest.text):
            self._marked = latest
        elif marked and marked not in self._readings and unmarked(marked.text) == unmarked(latest.text):
            return [marked, *self._readings]
        return list(self._readings)

    def _read(self, image: Reconstruction, box: Box, dark: bool) -> tuple[Reading, float]:
        """A reading, and how well it goes as text: its log probability for each character, with words favoured."""
        self._shared.stats.readings += 1
        reading = self._net.read(image, box, dark, STRETCHES[self.looks % 2])
        length = len(normalized_text(reading.text))
        nats = reading.log_probability(reading.text) + sum(log_priors(reading.text))
        return reading, (nats - 0.5) / length if length else -math.inf

    def _weigh_both_ways(self, image: Reconstruction, reading: Reading, merit: float) -> tuple[Reading, float]:
        """Turn the line over if it reads better so. Some codes read both ways, and then the upright way wins."""
        track = self.track
        other, other_merit = self._read(image, track.line.turned(), self.dark)
        if not other.text or normalized_text(other.text) == normalized_text(reading.text):
            self._right_way_up = 1.0
            return reading, merit
        length = min(max(len(normalized_text(reading.text)), 1), MAX_COMPARED)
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
        elif (reading.text or not upright) and (self.looks % 4 == 1 or (self._right_way_up < 1 and merit > BAD)):
            reading, merit = self._weigh_both_ways(image, reading, merit)
        if merit < BAD and self.looks > 3 and len(reading.text) < LONG:
            return reading
        if merit < -0.45 and track.line.length < MAX_BADGE_CAPS * track.line.height:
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

    @property
    def _seen(self) -> float:
        return float(self.track.window.added * max(self.track.growth, 1) ** NEARNESS)

    def _is_worth_checking(self, ours: Reading, last: bool) -> bool:
        """Once ours has a text to check, and again when it has a new one or has seen much more."""
        if not self._second_reader or not ours.text or (len(self._readings) < 2 and not last):
            return False
        if len(ours.text) < SPARSE * self.track.line.length / self.track.line.height:
            return False
        if (merit := ours.log_probability(ours.text) / len(ours.text)) < BAD:
            return merit > GARBLED and not self._second
        news = ours.log_probability(ours.text) > LIKELY and normalized_text(ours.text) not in self._second_asked
        return news or self._seen >= (1.1 if last else SECOND_OPINION_GAIN) * self._second_at

    def _ask_second_reader(self, image: Reconstruction, ours: Reading) -> None:
        assert self._second_reader
        self._shared.stats.readings += 1
        self._second, self._second_at = self._second_reader.read(image, self.track.line), self._seen
        self._second_asked.append(normalized_text(ours.text))
