"""Tries the hypotheses of how a line lies in its image, and keeps the one that our reader reads best."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

from streamsr.core.geometry import Image
from streamsr.core.text import normalized_text, unmarked
from streamsr.recognize.candidates import LEGIBLE_PX, MARKS_FROM_PX
from streamsr.recognize.crop import Framing, estimate_slant
from streamsr.recognize.lattice import BAD_FIT, GARBLED_FIT, GOOD_FIT, Lattice

BETTER_FIT = 0.7
"""Another framing wins if it leaves only this share of the doubt."""
TRYING_READS = 3
"""After so many reads, only a line that reads fairly is still tried in other framings."""
TALLER, MAX_TALLNESS = 1.25, 1.6
"""The detector can take small letters for capitals."""
MAX_BADGE_CAPS = 4
"""It can also take a small plate for the ink, when the text is the other shade inside it."""
LEAST_SLANT = 0.15
COLUMN_PX, MAX_LEAN = 5, 0.3
"""A column is tried from this width, within this cosine of the vertical."""
UPRIGHT_NATS, MAX_COMPARED = 4.0, 20
"""The log odds that a level line is upright. The two ways are compared over at most so many characters."""
STEP_CAPS, MAX_STEPS, AS_SURE = 1.0, 2, 0.7
"""A line is lengthened by about a character at a time, while its text keeps this share of its probability."""
SIGN_CAPS = (0.7, 1.5)
"""A display's minus lies in the cell before its digits, or in the one before that. The detector may leave it out."""
_NUMBER = re.compile(r"\d[\d.,]*")


class Trial(NamedTuple):
    """A trial is one framing, and our reader's lattice for it."""

    framing: Framing
    lattice: Lattice


class View(NamedTuple):
    """A view is what one read knows of its line, apart from the framing."""

    image: Image
    height_px: float
    angle: float
    """The line's direction in the picture."""
    reads: int
    seconded: bool | None
    second_fit: float
    """How well the second reader reads the present framing. One that it reads well is right, however ours does."""


class FramingSearch:
    """This searches the framings of one line, a few at each read."""

    def __init__(self, read: Callable[[Framing], Lattice]) -> None:
        self._read = read
        self.way_up = math.inf
        """The log odds that the line is the right way up."""

    def best(self, framing: Framing, view: View) -> Trial:
        best = self._try(framing)
        if framing.column:
            return best
        best = self._right_way_up(best, view)
        if (
            view.reads <= TRYING_READS
            and view.height_px >= COLUMN_PX
            and (column := self._as_column(framing, best, view))
        ):
            return column
        fit = best.lattice.fit
        could_be_text = view.seconded or (best.lattice.text and (view.seconded is None or fit > GARBLED_FIT))
        if max(fit, view.second_fit) < GOOD_FIT and could_be_text and (view.reads <= TRYING_READS or fit > BAD_FIT):
            rival = max(map(self._try, self._others(best, view)), key=lambda one: one.lattice.fit, default=best)
            best = rival if rival.lattice.fit > BETTER_FIT * max(fit, GARBLED_FIT) else best
        if view.height_px >= LEGIBLE_PX:
            best = self._lengthened(best)
        return self._signed(best) if view.height_px >= MARKS_FROM_PX else best

    def _try(self, framing: Framing) -> Trial:
        return Trial(framing, self._read(framing))

    def _others(self, best: Trial, view: View) -> Iterator[Framing]:
        """Reads take turns at the two heights."""
        framing, box, bad = best.framing, best.framing.box, best.lattice.fit < BAD_FIT
        factor = 1 / TALLER if view.reads % 3 == 0 else TALLER
        if 1 / MAX_TALLNESS < factor * framing.tallness < MAX_TALLNESS:
            yield framing._replace(box=box.taller(factor), tallness=factor * framing.tallness)
        if bad and box.length < MAX_BADGE_CAPS * box.height:
            yield Framing(replace(box, length=0.8 * box.length, height=0.65 * box.height), not framing.dark)
        if bad and view.seconded and view.reads == 1:  # The second detector does not tell the polarity.
            yield framing._replace(dark=not framing.dark)
        if view.height_px >= LEGIBLE_PX and view.reads <= TRYING_READS:
            slant = estimate_slant(view.image, box)
            if abs(slant - framing.slant) > LEAST_SLANT:
                yield framing._replace(slant=slant)

    def _right_way_up(self, trial: Trial, view: View) -> Trial:
        """Some codes read both ways, and then the upright way wins."""
        upright, fit, text = math.cos(view.angle) > 0.7, max(trial.lattice.fit, view.second_fit), trial.lattice.text
        if upright and fit > GOOD_FIT / 2:
            self.way_up = math.inf
            return trial
        undecided = self.way_up < UPRIGHT_NATS and fit > BAD_FIT
        if not (view.reads % 4 == 1 or undecided) or (upright and not text):
            return trial
        turned = self._try(trial.framing._replace(box=trial.framing.box.turned(), tallness=1.0))
        if turned.lattice.fit < (GOOD_FIT if view.seconded and upright else GARBLED_FIT):
            self.way_up = math.inf
            return trial
        length = min(max(len(normalized_text(text)), 1), MAX_COMPARED)
        odds = length * (max(fit, 2 * GARBLED_FIT) - turned.lattice.fit) + UPRIGHT_NATS * math.cos(view.angle)
        self.way_up = math.inf if normalized_text(turned.lattice.text) == normalized_text(text) else abs(odds)
        return trial if odds >= 0 else turned

    def _as_column(self, framing: Framing, best: Trial, view: View) -> Trial | None:
        """A line that runs up or down the picture may be turned on its side, or be a column of upright characters."""
        if abs(math.cos(view.angle)) > MAX_LEAN or best.lattice.fit > GOOD_FIT / 2:
            return None
        downward = framing.box if math.sin(view.angle) > 0 else framing.box.turned()
        column = self._try(Framing(downward, framing.dark, column=True))
        if len(column.lattice.text) < 3 or column.lattice.fit < max(BETTER_FIT * best.lattice.fit, 2 * GOOD_FIT):
            return None
        self.way_up = math.inf
        return column

    def _lengthened(self, trial: Trial) -> Trial:
        """A detector can leave out a character at either end. It belongs if the line reads as surely with it."""
        for _ in range(MAX_STEPS):
            framing, lattice = trial
            if lattice.fit < BAD_FIT:
                break
            wider = self._read(framing._replace(box=framing.box.lengthened(STEP_CAPS, STEP_CAPS)))
            start, found, end = normalized_text(wider.text).partition(normalized_text(lattice.text))
            if not (found and (start + end).strip("1")):  # An edge or a border looks like a bar.
                break
            longer = self._try(
                framing._replace(box=framing.box.lengthened(STEP_CAPS * bool(start), STEP_CAPS * bool(end)))
            )
            sure = longer.lattice.log_probability(start + found + end) > lattice.log_probability(found) + math.log(
                AS_SURE
            )
            if not sure:
                break
            trial = longer
        return trial

    def _signed(self, trial: Trial) -> Trial:
        framing, text = trial.framing, trial.lattice.text
        for caps in SIGN_CAPS if _NUMBER.fullmatch(text) else ():
            wider = self._try(framing._replace(box=framing.box.lengthened(caps, 0)))
            if wider.lattice.text.startswith("-") and unmarked(wider.lattice.text) == unmarked(text):
                return wider
        return trial
