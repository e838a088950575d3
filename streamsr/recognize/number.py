"""Reads the one number in a box. Each hypothesis of its row is read in several ways, and the readings vote."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import NamedTuple

import cv2
import numpy as np

from streamsr.config.camera import ValueConfig
from streamsr.core.frame import Frame
from streamsr.core.geometry import Box, Image, Pixels, resizing, to_pixels
from streamsr.core.text import canonical
from streamsr.detect.net import LEGIBLE_MODEL as LEGIBLE_DETECTOR
from streamsr.detect.net import DetectorNet
from streamsr.inference.ppocr import PPOCR
from streamsr.recognize.crop import Framing
from streamsr.recognize.lattice import Lattice
from streamsr.recognize.net import LEGIBLE_MODEL, ReaderNet
from streamsr.recognize.ppocr import CAP_ROWS as SECOND_CAP_ROWS
from streamsr.recognize.ppocr import SecondReader
from streamsr.recognize.rows import (
    LEAST_CONTRAST,
    Row,
    cleaned,
    detected_rows,
    digits_slant,
    ink_of,
    inked_row,
    is_turning,
    joined,
    principal_greys,
    widened,
)
from streamsr.reconstruct.result import Reconstruction
from streamsr.track.grid import CAP_CELLS

SURE_FROM, UNLISTED_SHARE = 0.75, 0.25
"""A number's confidence is its share of the squared votes, since views that err seldom agree. One rival is always
taken to have this share of the votes.
"""
UNCHECKED = 0.9
"""Our own views are all but unanimous from this confidence, and the second reader is not asked."""
CLARITY, NO_NUMBER_WEIGHT = 3.0, 0.25
"""A view weighs this power of its probability for each symbol. So much weight is always against any number."""
BEST_ROWS, OWN_WEIGHT, SECOND_WEIGHTS = 3, 0.25, (1.5, 0.75)
"""So many rows vote. The second reader has seen more real displays than ours, and reads only the best of them."""
OWN_MARK_WEIGHT, SECOND_MARK_WEIGHT = 0.2, 0.05
"""A reader often overlooks a point or a minus, and seldom makes one up. A view that lacks one counts for this share."""
STRETCHES = (1.0, 1.25)
MAX_DIGITS = 15

_AS_DIGITS = str.maketrans("OoDQIil|SsBbZzqg", "0000111155862299")
_LINE = re.compile(
    r"(?P<before>[^\d]*[=:] ?|(?![Ee][Rr][Rr])[^\W\d]{3,} |[$£€+] ?|)"
    r"(?P<number>(?:- ?)?[.,]?[\dOoDQIil|SsBbZzqg](?:[ .,]{0,2}[\dOoDQIil|SsBbZzqg])*?)"
    r"(?P<after>\.?| ?(?:[°%'\"*]|[^\w\s]{1,2}[^\W\d]|(?![OoDQIi|SBZz])[^\W\d]|(?<= )[^\W\d])[^\d]*[23]?)"
)


@dataclass(frozen=True, slots=True)
class Number:
    """A number is the best reading of a box, which may be too doubtful to be a value."""

    text: str
    digits: str
    """These are all that are shown, with any zeros in front."""
    value: float
    confidence: float
    contrast: float
    """How far its ink stands out, in grey levels."""


class _View(NamedTuple):
    """A view is one reader's lattice for one hypothesis of the row."""

    lattice: Lattice
    weight: float
    mark_weight: float = OWN_MARK_WEIGHT

    def probability(self, number: str) -> float:
        """A label before the number and a unit after it are as this view reads them."""
        parts = _LINE.fullmatch(canonical(self.lattice.text))
        before, after = (parts["before"], parts["after"]) if parts else ("", "")
        nats = self.lattice.log_probabilities(f"{before}{number}{after}")
        first, beyond = (sum(map(str.isalnum, part)) for part in (before, after))
        whole = nats.sum() if len(nats) <= first + beyond else nats[first : len(nats) - beyond].sum()
        # Which letter a unit has matters little, but a digit that was taken for one does.
        return math.exp(min(whole + 0.25 * (nats.sum() - whole), 0.0))


class _Trial(NamedTuple):
    """A trial is one hypothesis of the row, with our reader's views of it as it is, and as its ink alone."""

    row: Row
    contrast: float
    clean: tuple[Pixels, Box]
    views: list[_View]

    @property
    def merit(self) -> float:
        """A row that reads well as more digits is less likely to be a part of the number, or an accident."""
        return sum(view.weight * math.sqrt(1 + len(_digits(view.lattice.text))) for view in self.views)


def _digits(text: str) -> str:
    return "".join(filter(str.isdigit, text))


def _number_in(text: str) -> str | None:
    """Letters that look like digits are proposed as those. A word, such as OFF or Err, holds no number."""
    parts = _LINE.fullmatch(canonical(text))
    if not parts or not (_digits(parts["number"]) or text in "OoIl"):
        return None
    number = parts["number"].translate(_AS_DIGITS).replace(" ", "")
    return number if len(_digits(number)) <= MAX_DIGITS else None


def value_of(text: str, decimals: int | None) -> float | None:
    """Returns None for what could be read two ways, as 1,234 could."""
    if decimals is not None:
        return float(Decimal(_digits(text)).scaleb(-decimals) * (-1 if text[0] == "-" else 1)) + 0.0
    if re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", text):
        return None
    if grouped := re.fullmatch(r"-?[1-9]\d{0,2}([.,])\d{3}(?:(?:\1\d{3})+|(?:\1\d{3})*(?!\1)[.,]\d+)", text):
        text = text.replace(grouped[1], "")
    text = text.replace(",", ".")
    return float(text) + 0.0 if text.count(".") < 2 else None


class NumberReader:
    """This reads pictures of displays, and keeps nothing of them."""

    def __init__(self, second_reader: PPOCR | None) -> None:
        self._detector, self._nets = DetectorNet(LEGIBLE_DETECTOR), (ReaderNet(LEGIBLE_MODEL), ReaderNet())
        self._second = SecondReader(second_reader) if second_reader else None

    def read(self, bgr: Pixels, config: ValueConfig) -> Number | None:
        """Returns the likeliest number in a picture of a value's box, or None if nothing there is like one."""
        greys = principal_greys(bgr)
        inks = {dark: ink_of(greys, dark) for dark in (True, False)}
        rows = [*filter(None, (inked_row(ink, dark) for dark, ink in inks.items()))]
        rows += detected_rows(greys, self._detector) if max(map(np.max, inks.values())) >= LEAST_CONTRAST else ()
        widths = (widened(row, inks[row.dark]) for row in joined(rows))
        trials = [
            self._try(greys, inks[row.dark], row, contrast) for row, contrast in widths if contrast >= LEAST_CONTRAST
        ]
        if not (trials := sorted(trials, key=lambda trial: -trial.merit)[:BEST_ROWS]):
            return None
        views = [view for trial in trials for view in trial.views]
        number = _vote(views, config, trials[0].contrast)
        if self._second and not (number and number.confidence >= UNCHECKED):
            for trial, weight in zip(trials, SECOND_WEIGHTS, strict=False):
                views.append(self._second_view(to_pixels(greys), trial.row.box, weight))
                views.append(self._second_view(*trial.clean, weight, STRETCHES[1]))
            number = _vote(views, config, trials[0].contrast)
        # Halves of two digits may read clearly as a third.
        return replace(number, confidence=0.0) if number and config.counter and is_turning(*trials[0].clean) else number

    def _try(self, greys: Image, ink: Image, row: Row, contrast: float) -> _Trial:
        picture, box = cleaned(ink, row, contrast, SECOND_CAP_ROWS)
        views = [*self._own_views(greys, row), *self._own_views(picture.astype(np.float32), Row(box, True))]
        return _Trial(row, contrast, (picture, box), views)

    def _own_views(self, greys: Image, row: Row) -> Iterator[_View]:
        """Our reader knows reconstructions, so the picture is first averaged down to their scale."""
        scale = min(1.0, CAP_CELLS / row.box.height)
        size = max(1, round(scale * greys.shape[1])), max(1, round(scale * len(greys)))
        small = np.asarray(cv2.resize(greys, size, interpolation=cv2.INTER_AREA), np.float32)
        box = row.box.mapped(resizing(size[0] / greys.shape[1], size[1] / len(greys)))
        framing = Framing(box, row.dark, digits_slant(small, box))
        for net, stretch in zip(self._nets, STRETCHES, strict=True):
            yield _view(net.read(Reconstruction.alone(small), framing, stretch), OWN_WEIGHT)
            framing = framing._replace(slant=framing.slant / 2)

    def _second_view(self, picture: Pixels, box: Box, weight: float, stretch: float = 1.0) -> _View:
        assert self._second
        wider = Frame(np.asarray(cv2.resize(picture, None, fx=stretch, fy=1), np.uint8), 0, 0.0)
        lattice = self._second.read_frame(wider, box.mapped(resizing(stretch, 1)), 0.0)
        return _view(lattice, weight)._replace(mark_weight=SECOND_MARK_WEIGHT)


def _view(lattice: Lattice, weight: float) -> _View:
    if not (text := lattice.text):
        return _View(lattice, 0.0)
    return _View(lattice, weight * math.exp(CLARITY * lattice.log_probability(text) / sum(map(str.isalnum, text))))


def _vote(views: list[_View], config: ValueConfig, contrast: float) -> Number | None:
    """The digits are chosen first, and then the point and the sign among the views that have those digits."""
    views = [view for view in views if view.weight > 0.002]
    texts = dict.fromkeys(
        _number_in(text) for view in views for text in (view.lattice.text, *view.lattice.alternatives())
    )
    votes: dict[int, dict[str, list[float]]] = defaultdict(dict)
    for text in (text for text in texts if text and (text.count(".") < 2 or value_of(text, config.decimals))):
        votes[int(_digits(text))][text] = [view.weight * view.probability(text) for view in views]
    if not votes:
        return None
    totals = {digits: sum(map(sum, spellings.values())) for digits, spellings in votes.items()}
    if config.counter:  # A drum that stands between two digits has not yet reached the higher.
        higher = {digits: totals.get(digits + 1, 0.0) for digits in totals}
        totals = {one: total + higher[one] * (total > higher[one] / 4) for one, total in totals.items()}
    digits = max(totals, key=totals.__getitem__)
    values: dict[float | None, dict[str, float]] = defaultdict(dict)
    for text, each in votes[digits].items():
        lacking = (text[0] != "-") + (config.decimals is not None or text.lstrip("-").isdigit())
        weights = (vote * view.mark_weight**lacking for vote, view in zip(each, views, strict=True))
        values[value_of(text, config.decimals)][text] = sum(weights) + 1e-9
    shares = {value: sum(spellings.values()) for value, spellings in values.items()}
    if (value := max(shares, key=shares.__getitem__)) is None:
        return None
    # A view that reads no number at all has mostly missed the row, and says less against this one than a rival does.
    against = sum(view.weight * (1 if _number_in(view.lattice.text) else 0.5) for view in views) + NO_NUMBER_WEIGHT
    rivals = sum(total**2 for total in totals.values()) + (UNLISTED_SHARE * against) ** 2
    confidence = min(totals[digits] ** 2 / rivals, shares[value] / sum(shares.values()))
    read = max(values[value], key=values[value].__getitem__)
    text = read if config.decimals is None else f"{value:.{config.decimals}f}"
    return Number(text, _digits(read), value, confidence, contrast)
