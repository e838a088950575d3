"""Reads a line with our own net and, where that is unsure, with the second reader."""

import math
from collections import deque
from functools import lru_cache, partial

from streamsr.core.text import normalized_text, unmarked
from streamsr.inference.ppocr import PPOCR
from streamsr.recognize.candidates import LEGIBLE_PX, MARKS_FROM_PX
from streamsr.recognize.column import as_row
from streamsr.recognize.crop import Framing, Laid
from streamsr.recognize.framings import FramingSearch, View
from streamsr.recognize.lattice import BAD_FIT, GARBLED_FIT, Lattice
from streamsr.recognize.net import LEGIBLE_MODEL, ReaderNet
from streamsr.recognize.ppocr import SecondReader
from streamsr.recognize.reader import DOUBT_SCORE, TEXT_SCORE, LineReader, Recognizer, Shared
from streamsr.recognize.reading import NO_TEXT, Conditions, Reading, decode
from streamsr.recognize.second_opinions import SecondOpinions
from streamsr.recognize.stack import shows_pair, unstacked
from streamsr.recognize.words import log_priors
from streamsr.track.track import Track

MAX_READS = 16
STRETCHES = (0.98, 1.09)
"""Reads take turns, so that the last two do not share a mistake that hangs on where the samples fall."""
UNCHECKED, CHECKED = 0.98, 0.95
"""A line that our reader alone is this sure of needs no second reader, which costs twenty times as much. Once
that has read a line, CHECKED is enough."""
CHARACTER_CAPS = 0.7
"""This is the usual width of a character."""
CHECKED_SCORE = 0.77
"""The second reader is not asked about a line that only our detector finds, with a lower score than this."""

_second_reader = lru_cache(maxsize=1)(SecondReader)


def builtin_recognizer(second_reader: PPOCR | None) -> Recognizer:
    log_priors("load")  # This loads the word list, or the first line would wait for it.
    second = _second_reader(second_reader) if second_reader else None
    return Recognizer(partial(BuiltinReader, (ReaderNet(), ReaderNet(LEGIBLE_MODEL)), second), 0.0, MAX_READS)


class BuiltinReader(LineReader):
    """This keeps the latest lattices of one line, and decodes them together."""

    def __init__(
        self, nets: tuple[ReaderNet, ReaderNet], second: SecondReader | None, track: Track, dark: bool, shared: Shared
    ) -> None:
        """`nets` are ours, for small text and for legible text."""
        super().__init__(track, dark, shared)
        self._nets, self._framings = nets, FramingSearch(self._read_framed)
        self._second = SecondOpinions(second, track) if second else None
        self._ours: deque[Lattice] = deque(maxlen=2)
        self._marked: Lattice | None = None
        """The last lattice that saw a number's point or sign. In large text these are missed, and seldom made up."""
        self._laid: tuple[Lattice, Laid] | None = None
        """The last view that showed a stacked pair. A box that is a little off hides one."""

    def read(self, cut: bool, last: bool) -> Reading:
        ours, predecessor = self._best_framed() if self.looks_like_text else None, self.predecessor
        self.predecessor = None
        doubt = min(-ours.log_probability(ours.text) / len(ours.text), 1.0) if ours and ours.text else 1.0
        score = self.score - DOUBT_SCORE * doubt
        if not ours or (score < TEXT_SCORE and not self.seconded):
            self._ours.clear()
            return NO_TEXT
        if isinstance(predecessor, BuiltinReader) and predecessor._has_read(ours):
            self.adopt(predecessor)
        if self._second and (box := self.framing.box.mapped(self._track.pose)).height >= LEGIBLE_PX:
            self._second.forget(box.length - CHARACTER_CAPS * box.height)
        ours, laid = self._in_one_row(ours)
        self._ours.append(ours)
        seen = self._conditions(cut)._replace(way_up=self._framings.way_up)
        lattices, formats = self._own_lattices(seen), self._shared.formats
        entering = cut and not last and (self.reads == 1 or self._track.motion.speed > self._track.box.height)
        credible = self.seconded or (score >= CHECKED_SCORE and (last or len(self._ours) > 1))
        if self._second and self._straight and credible and not entering and self._second.is_due(ours, seen, last):
            likely = ours.log_probability(ours.text) > GARBLED_FIT
            known = decode(lattices, self._seconds, seen, formats) if likely or self._seconds else NO_TEXT
            if known.confidence >= (CHECKED if self._seconds else UNCHECKED):
                return known
            self._second.ask(self._straight, self.framing, ours, seen, laid)
            self._shared.stats.readings += 1
        return decode(lattices, self._seconds, seen, formats)

    def adopt(self, earlier: LineReader) -> None:
        if isinstance(earlier, BuiltinReader):
            self._ours = deque([*earlier._ours, *self._ours], maxlen=2)
            earlier._ours.clear()
            if self._second and earlier._second:
                self._second.adopt(earlier._second)

    @property
    def _seconds(self) -> list[Lattice]:
        return self._second.lattices if self._second else []

    def _has_read(self, lattice: Lattice) -> bool:
        """Whether this reader last read the same. A value that is read badly may have changed all the same."""
        text = normalized_text(lattice.text)
        telling = lattice.fit > BAD_FIT or not any(map(str.isdigit, lattice.text))
        return bool(text and telling and self._ours) and text == normalized_text(self._ours[-1].text)

    def _own_lattices(self, seen: Conditions) -> list[Lattice]:
        latest, marked = self._ours[-1], self._marked
        if seen.height_px >= MARKS_FROM_PX and normalized_text(latest.text) != unmarked(latest.text):
            self._marked = latest
        elif marked and marked not in self._ours and unmarked(marked.text) == unmarked(latest.text):
            return [marked, *self._ours]
        return list(self._ours)

    def _in_one_row(self, plain: Lattice) -> tuple[Lattice, Laid | None]:
        """If the line has a stacked pair, returns its reading and its picture with the pair set in line."""
        track, framing = self._track, self.framing
        if track.frame and track.box.height >= MARKS_FROM_PX and not framing.column:
            laid = unstacked(track.frame.plane(track.plane), framing.box.mapped(track.pose), framing.dark, plain.text)
            if laid and shows_pair(lattice := self._nets[1].read(*laid), plain):
                self._laid = lattice, laid
        return self._laid if self._laid and shows_pair(self._laid[0], plain) else (plain, None)

    def _read_framed(self, framing: Framing) -> Lattice:
        assert self._straight
        self._shared.stats.readings += 1
        net = self._nets[framing.column or self._track.best_height_px >= LEGIBLE_PX]
        return net.read(*as_row(self._straight, framing), STRETCHES[self.reads % 2])

    def _best_framed(self) -> Lattice:
        """What was read in the other polarity, or the other way up, no longer counts."""
        assert self._straight
        track, before = self._track, self.framing
        second_fit = max((lattice.fit for lattice in self._seconds), default=-math.inf)
        view = View(self._straight.sharp, track.best_height_px, track.box.angle, self.reads, self.seconded, second_fit)
        self.framing, lattice = self._framings.best(before, view)
        turned = math.cos(self.framing.box.angle - before.box.angle) < 0 or self.framing.column != before.column
        if turned or self.framing.dark != before.dark:
            self._ours.clear()
        if turned and self._second:
            self._second.forget()
        return lattice
