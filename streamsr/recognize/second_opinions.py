"""Decides when a line is worth the second reader's time, and keeps what that has read of it."""

import math
from collections import deque

from streamsr.core.text import normalized_text
from streamsr.recognize.candidates import LEGIBLE_PX
from streamsr.recognize.column import as_row
from streamsr.recognize.crop import Framing, Laid
from streamsr.recognize.lattice import BAD_FIT, GARBLED_FIT, Lattice
from streamsr.recognize.ppocr import SecondReader
from streamsr.recognize.reading import Conditions
from streamsr.reconstruct.result import Reconstruction
from streamsr.track.track import Track

LEAST_PX, EVIDENCE_GAIN = 2.9, 2.5
"""It reads small text from this height, and again when so many times more has been seen."""
SPARSE = 0.35
"""It is not shown what has fewer characters than this to a capital's length, as a fence has."""
MAX_LATTICES, EVERY_S, NEARER = 4, 0.4, 1.15
"""So many of its lattices are kept of a legible line. It reads that twice at first, and again after this long or when
the line has grown by this factor, since views that are further apart share fewer mistakes."""


class SecondOpinions:
    """This holds the second reader's latest lattices of one line."""

    def __init__(self, reader: SecondReader, track: Track) -> None:
        self._reader, self._track = reader, track
        self._views: deque[tuple[Lattice, float]] = deque(maxlen=MAX_LATTICES)
        """Each lattice, and the length in pixels of what was shown."""
        self._count, self._evidence, self._growth, self._asked_s = 0, 0.0, 1.0, 0.0
        self._ours: deque[str] = deque(maxlen=2)
        """What our reader had read, the last times that this one was asked."""

    @property
    def lattices(self) -> list[Lattice]:
        """The oldest comes first."""
        return [lattice for lattice, _ in self._views]

    def forget(self, shorter_than_px: float = math.inf) -> None:
        """Drops the views of less than the line now is, which may lack a character."""
        self._views = deque((view for view in self._views if view[1] >= shorter_than_px), maxlen=MAX_LATTICES)

    def is_due(self, ours: Lattice, seen: Conditions, last: bool) -> bool:
        """It reads a line that its own detector found, or that ours can make something of, as new evidence comes."""
        track = self._track
        if seen.height_px < LEAST_PX:
            return False
        if seen.seconded:
            later = last or track.seen_s - self._asked_s >= EVERY_S or track.growth > NEARER * self._growth
            return self._count < 2 or not self.lattices or (track.evidence > self._evidence and later)
        if not ours.text or len(ours.text) < SPARSE * track.line.length / track.line.height:
            return False
        log_probability = ours.log_probability(ours.text)
        if (fit := log_probability / len(ours.text)) < BAD_FIT:
            return fit > GARBLED_FIT and not self.lattices and seen.seconded is None
        news = log_probability > GARBLED_FIT and normalized_text(ours.text) not in self._ours
        return news or track.evidence >= (1.1 if last else EVIDENCE_GAIN) * self._evidence

    def ask(self, image: Reconstruction, framing: Framing, ours: Lattice, seen: Conditions, laid: Laid | None) -> None:
        """A legible line is mostly shown in a frame, and now and then fused, so that its views share fewer mistakes.

        `laid` is shown instead, if the line's characters had to be set in one row.
        """
        track, legible = self._track, seen.height_px >= LEGIBLE_PX
        in_frame = legible and not (framing.column or image.smeared) and self._count % 3 != 1
        if laid:
            lattice = self._reader.read_fused(*laid)
        elif in_frame and track.frame and track.frame.step == (1, 1):
            lattice = self._reader.read_frame(track.frame, framing.box.mapped(track.pose), framing.slant)
        else:
            lattice = self._reader.read_fused(*as_row(image, framing))
        if not legible:  # Each reconstruction holds the frames of the one before.
            self.forget()
        self._views.append((lattice, framing.box.mapped(track.pose).length))
        self._count, self._evidence = self._count + 1, track.evidence
        self._growth, self._asked_s = track.growth, track.seen_s
        self._ours.append(normalized_text(ours.text))

    def adopt(self, earlier: "SecondOpinions") -> None:
        self._views = deque([*earlier._views, *self._views], maxlen=MAX_LATTICES)
        self._count, self._evidence = self._count + earlier._count, max(self._evidence, self._track.evidence)
        earlier.forget()
