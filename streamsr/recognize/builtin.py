"""Reads a line with our own net and, where that is unsure, with the second reader."""

import math
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, partial
from typing import NamedTuple

from streamsr.core.text import normalized_text, unmarked
from streamsr.inference.ppocr import PPOCR
from streamsr.recognize.candidates import LEGIBLE_PX, MARKS_FROM_PX
from streamsr.recognize.crop import Framing, estimate_slant
from streamsr.recognize.lattice import Lattice
from streamsr.recognize.net import ReaderNet
from streamsr.recognize.ppocr import SecondReader
from streamsr.recognize.reader import DOUBT_SCORE, TEXT_SCORE, LineReader, Recognizer, Shared
from streamsr.recognize.reading import NO_TEXT, Conditions, Reading, decode
from streamsr.recognize.words import log_priors
from streamsr.track.track import Track

MAX_READS = 16
STRETCHES = (0.98, 1.09)
"""Reads take turns, so that the last two do not share a mistake that hangs on where the samples fall."""
GOOD_FIT, BAD_FIT, GARBLED_FIT = -0.2, -0.6, -1.0
"""A fit is the log probability of each character. Other framings are tried below the first of these."""
BETTER_FIT = 0.7
"""Another framing wins if it leaves only this share of the doubt."""
TALLER, MAX_TALLNESS = 1.25, 1.6
"""The detector can take small letters for capitals."""
MAX_BADGE_CAPS = 4
"""It can also take a small plate for the ink, when the text is the other shade inside it."""
LEAST_SLANT = 0.15
UPRIGHT_NATS, MAX_COMPARED = 4.0, 20
"""The log odds that a level line is upright. The two ways are compared over at most so many characters."""
SIGN_CAPS = (0.7, 1.5)
"""A display's minus lies in the cell before its digits, or in the one before that. The detector may leave it out."""
_NUMBER = re.compile(r"\d[\d.,]*")

UNCHECKED, CHECKED = 0.98, 0.95
"""A line that our reader alone is this sure of needs no second reader, which costs twenty times as much. Nor
is that asked again about a line that has the second confidence."""
CHECKED_SCORE, SPARSE = 0.77, 0.35
"""Nor does one with a lower detector's score, or with fewer characters to a capital's length, as a fence has."""
SECOND_READER_PX, SECOND_READER_GAIN = 2.9, 2.5
"""It reads small text from this height, and again when so many times more has been seen."""
MAX_SECONDS, NEARER = 3, 1.15
"""So many of its lattices are kept of a legible line. It reads that again when it has grown by this factor."""


_second_reader = lru_cache(maxsize=1)(SecondReader)


def builtin_recognizer(second_reader: PPOCR | None) -> Recognizer:
    log_priors("load")  # This loads the word list, or the first line would wait for it.
    second = _second_reader(second_reader) if second_reader else None
    return Recognizer(partial(BuiltinReader, ReaderNet(), second), 0.0, MAX_READS)


class _Trial(NamedTuple):
    framing: Framing
    lattice: Lattice
    fit: float
    tallness: float


class BuiltinReader(LineReader):
    """This keeps one line's best framing, and the latest lattices of both readers."""

    def __init__(self, net: ReaderNet, second: SecondReader | None, track: Track, dark: bool, shared: Shared) -> None:
        super().__init__(track, dark, shared)
        self._net, self._second = net, second
        self._ours: deque[Lattice] = deque(maxlen=2)
        self._marked: Lattice | None = None
        """The last lattice that saw a number's point or sign. In large text these are missed, and seldom made up."""
        self._seconds: deque[Lattice] = deque(maxlen=MAX_SECONDS)
        self._asked, self._asked_at, self._asked_size = 0, 0.0, 1.0
        self._asked_about: deque[str] = deque(maxlen=2)
        self._way_up = math.inf

    def read(self, cut: bool, last: bool) -> Reading:
        if not self.looks_like_text:
            self._ours.clear()
            return NO_TEXT
        ours = self._best_framed()
        doubt = min(-ours.log_probability(ours.text) / len(ours.text), 1.0) if ours.text else 1.0
        score = self.score - DOUBT_SCORE * doubt
        if score < TEXT_SCORE and not self.seconded:
            self._ours.clear()
            return NO_TEXT
        if (earlier := self.predecessor) and isinstance(earlier, BuiltinReader) and earlier._ours:
            same = ours.text and normalized_text(ours.text) == normalized_text(earlier._ours[-1].text)
            if same and (ours.fit > BAD_FIT or not any(map(str.isdigit, ours.text))):
                self.adopt(earlier)
        self.predecessor = None
        self._ours.append(ours)
        seen = self._conditions(cut)._replace(way_up=self._way_up)
        lattices, formats = self._own_lattices(seen), self._shared.formats
        entering = cut and not last and (self.reads == 1 or self._track.motion.speed > self._track.box.height)
        if not entering and self._is_second_due(ours, score, seen, last):
            likely = ours.log_probability(ours.text) > GARBLED_FIT
            known = decode(lattices, list(self._seconds), seen, formats) if likely or self._seconds else NO_TEXT
            if known.confidence >= (CHECKED if self._seconds else UNCHECKED):
                return known
            self._ask_second(ours, seen)
        return decode(lattices, list(self._seconds), seen, formats)

    def adopt(self, earlier: LineReader) -> None:
        if isinstance(earlier, BuiltinReader):
            self._asked, self._asked_at = self._asked + earlier._asked, max(self._asked_at, self._track.evidence)
            self._ours = deque([*earlier._ours, *self._ours], maxlen=2)
            self._seconds = deque([*earlier._seconds, *self._seconds], maxlen=MAX_SECONDS)
            earlier._ours.clear()
            earlier._seconds.clear()

    def _own_lattices(self, seen: Conditions) -> list[Lattice]:
        latest, marked = self._ours[-1], self._marked
        if seen.height_px >= MARKS_FROM_PX and normalized_text(latest.text) != unmarked(latest.text):
            self._marked = latest
        elif marked and marked not in self._ours and unmarked(marked.text) == unmarked(latest.text):
            return [marked, *self._ours]
        return list(self._ours)

    def _try(self, framing: Framing, tallness: float) -> _Trial:
        assert self._straight
        self._shared.stats.readings += 1
        lattice = self._net.read(self._straight, framing, STRETCHES[self.reads % 2])
        return _Trial(framing, lattice, lattice.fit, tallness)

    def _best_framed(self) -> Lattice:
        """Reads the line as it lies and, if that goes badly, in the ways in which its framing may be wrong."""
        best = self._right_way_up(self._try(self.framing, self._tallness))
        worth_it = self.seconded or best.fit > (GARBLED_FIT if self.seconded is False else 2 * GARBLED_FIT)
        # A framing that the second reader reads well is right, however badly ours does.
        if max([best.fit, *(one.fit for one in self._seconds)]) < GOOD_FIT and worth_it:
            rivals = (self._try(*other) for other in self._other_framings(best))
            if (rival := max(rivals, key=lambda one: one.fit, default=best)).fit > BETTER_FIT * max(best.fit, -1):
                best = rival
        best = self._signed(best)
        if best.framing.dark != self.framing.dark:
            self._ours.clear()
        self.framing, self._tallness = best.framing, best.tallness
        return best.lattice

    def _other_framings(self, best: _Trial) -> Iterator[tuple[Framing, float]]:
        """Each comes with its tallness. Reads take turns at the two heights."""
        assert self._straight
        framing, box = best.framing, best.framing.box
        factor = 1 / TALLER if self.reads % 3 == 0 else TALLER
        if 1 / MAX_TALLNESS < factor * best.tallness < MAX_TALLNESS:
            yield framing._replace(box=box.taller(factor)), factor * best.tallness
        if best.fit < BAD_FIT + 0.15 and box.length < MAX_BADGE_CAPS * box.height and self.reads <= 3:
            yield Framing(replace(box, length=0.8 * box.length, height=0.65 * box.height), not framing.dark), 1.0
        if self.seconded and self.reads <= 2:
            yield framing._replace(dark=not framing.dark), best.tallness
        if self._track.best_height_px >= LEGIBLE_PX and self.reads <= 3:
            slant = estimate_slant(self._straight.sharp, box)
            if abs(slant - framing.slant) > LEAST_SLANT:
                yield framing._replace(slant=slant), best.tallness

    def _right_way_up(self, trial: _Trial) -> _Trial:
        """Some codes read both ways, and then the upright way wins."""
        uprightness, fit = math.cos(self._track.box.angle), max([trial.fit, *(one.fit for one in self._seconds)])
        if uprightness > 0.7 and fit > GOOD_FIT:
            self._way_up = math.inf
            return trial
        undecided = self._way_up < UPRIGHT_NATS and fit > BAD_FIT
        if not (self.reads % 4 == 1 or undecided) or (uprightness > 0.7 and not trial.lattice.text):
            return trial
        turned, symbols = self._try(trial.framing._replace(box=trial.framing.box.turned()), 1.0), trial.lattice.text
        if turned.fit < (GOOD_FIT if self.seconded and uprightness > 0.7 else GARBLED_FIT):
            self._way_up = math.inf
            return trial
        length = min(max(len(normalized_text(symbols)), 1), MAX_COMPARED)
        odds = length * (max(fit, -2) - turned.fit) + UPRIGHT_NATS * uprightness
        self._way_up = math.inf if normalized_text(turned.lattice.text) == normalized_text(symbols) else abs(odds)
        if odds >= 0:
            return trial
        self._ours.clear()
        self._seconds.clear()
        return turned

    def _signed(self, trial: _Trial) -> _Trial:
        text = trial.lattice.text
        if not _NUMBER.fullmatch(text.lstrip("- ")) or self._track.best_height_px < MARKS_FROM_PX:
            return trial
        for caps in SIGN_CAPS if text[0] != "-" else ():
            wider = self._try(trial.framing._replace(box=trial.framing.box.lengthened(caps, 0)), trial.tallness)
            if wider.lattice.text.startswith("-") and unmarked(wider.lattice.text) == unmarked(text):
                return wider
        return trial

    def _is_second_due(self, ours: Lattice, score: float, seen: Conditions, last: bool) -> bool:
        """It reads a line that its own detector found, or that ours can make something of, as new evidence comes."""
        if not self._second or seen.height_px < SECOND_READER_PX:
            return False
        evidence = self._track.evidence
        if seen.seconded:
            few = self._asked < min(MAX_SECONDS, 1 + self._track.window.added)
            return (
                few
                or not self._seconds
                or self._track.growth > NEARER * self._asked_size
                or evidence >= 4 * SECOND_READER_GAIN * self._asked_at
            )
        box = self.framing.box
        if score < CHECKED_SCORE or len(ours.text) < SPARSE * box.length / box.height or not ours.text:
            return False
        log_probability = ours.log_probability(ours.text)
        if len(self._ours) < 2 and not last:
            return False
        if (fit := log_probability / len(ours.text)) < BAD_FIT:
            return fit > GARBLED_FIT and not self._seconds and seen.seconded is None
        news = log_probability > GARBLED_FIT and normalized_text(ours.text) not in self._asked_about
        return news or evidence >= (1.1 if last else SECOND_READER_GAIN) * self._asked_at

    def _ask_second(self, ours: Lattice, seen: Conditions) -> None:
        """A legible line is shown by turns in a frame and fused, so that the two share fewer mistakes."""
        assert self._second and self._straight
        track, legible = self._track, seen.height_px >= LEGIBLE_PX
        if legible and self._asked % 2 == 0 and track.frame and track.frame.step == (1, 1):
            lattice = self._second.read_frame(track.frame, self.framing.box.mapped(track.pose), self.framing.slant)
        else:
            lattice = self._second.read_fused(self._straight, self.framing)
        if not legible:  # Each reconstruction holds the frames of the one before.
            self._seconds.clear()
        self._seconds.append(lattice)
        self._shared.stats.readings += 1
        self._asked, self._asked_at, self._asked_size = self._asked + 1, track.evidence, track.growth
        self._asked_about.append(normalized_text(ours.text))
