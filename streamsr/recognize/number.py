"""Reads the one number in a box. Each hypothesis of its row is read in several ways, and the readings vote."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

import cv2
import numpy as np

from streamsr.config.camera import ValueConfig
from streamsr.core.frame import Frame
from streamsr.core.geometry import Box, Image, Pixels, resizing, to_pixels
from streamsr.core.text import canonical
from streamsr.detect.net import DetectorNet
from streamsr.inference.ppocr import PPOCR
from streamsr.recognize.crop import CAP_ROWS, Framing, estimate_slant
from streamsr.recognize.lattice import Lattice
from streamsr.recognize.net import ReaderNet
from streamsr.recognize.ppocr import CAP_ROWS as SECOND_CAP_ROWS
from streamsr.recognize.ppocr import SecondReader
from streamsr.recognize.rows import (
    LEAST_CONTRAST,
    Row,
    cleaned,
    detected_rows,
    ink_of,
    inked_row,
    principal_greys,
    widened,
)
from streamsr.reconstruct.result import Reconstruction

SURE_FROM = 0.7
"""A number needs this share of the votes."""
CLARITY, NO_NUMBER_WEIGHT = 3.0, 0.25
"""A view weighs this power of its probability for each symbol. So much weight is always against any number."""
SECOND_WEIGHT, SECOND_ROWS = 3.0, 2
"""The second reader has seen more real displays than ours. It reads only the best rows, as it costs more."""
MARK_BIAS = 3.0
"""A reader overlooks a point or a minus this many times as often as it makes one up."""
STRETCHES = (1.0, 1.25)
MAX_DIGITS = 15

_AS_DIGITS = str.maketrans("OoDQIil|SsBbZzqg", "0000111155862299")
_LINE = re.compile(
    r"(?P<before>[^\d]*[=:] ?|(?![Ee][Rr][Rr])[^\W\d]{3,} |[$£€+] ?|)"
    r"(?P<number>(?:- ?)?[.,]?[\dOoDQIil|SsBbZzqg](?:[ .,]{0,2}[\dOoDQIil|SsBbZzqg])*?)"
    r"(?P<after>\.?| ?(?:[°%'\"*]|(?![OoDQIi|SBZz])[^\W\d]|(?<= )[^\W\d])[^\d]*[23]?)"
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

    def probability(self, number: str) -> float:
        """A label before the number and a unit after it are as this view reads them."""
        parts = _LINE.fullmatch(canonical(self.lattice.text))
        before, after = (parts["before"], parts["after"]) if parts else ("", "")
        nats = self.lattice.log_probabilities(f"{before}{number}{after}")
        first, beyond = (sum(map(str.isalnum, part)) for part in (before, after))
        whole = nats.sum() if len(nats) <= first + beyond else nats[first : len(nats) - beyond].sum()
        # Which letter a unit has matters little, but a digit that was taken for one does.
        return math.exp(min(whole + 0.25 * (nats.sum() - whole), 0.0))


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
        self._detector, self._net = DetectorNet(), ReaderNet()
        self._second = SecondReader(second_reader) if second_reader else None

    def read(self, bgr: Pixels, config: ValueConfig) -> Number | None:
        """Returns the likeliest number in a picture of a value's box, or None if nothing there is like one."""
        greys = principal_greys(bgr)
        inks = {dark: ink_of(greys, dark) for dark in (True, False)}
        rows = [*filter(None, (inked_row(ink, dark) for dark, ink in inks.items()))]
        rows += detected_rows(greys, self._detector) if max(map(np.max, inks.values())) >= LEAST_CONTRAST else ()
        trials = []
        for row, contrast in (widened(row, inks[row.dark]) for row in rows):
            if contrast >= LEAST_CONTRAST:
                clean = cleaned(inks[row.dark], row, contrast, SECOND_CAP_ROWS)
                views = [
                    *self._own_views(greys, row),
                    *self._own_views(clean[0].astype(np.float32), Row(clean[1], True)),
                ]
                trials.append((views, row, contrast, clean))
        if not trials:
            return None
        trials.sort(key=lambda trial: -sum(view.weight for view in trial[0]))
        views = [view._replace(weight=view.weight / 4) for trial in trials for view in trial[0]]
        for _, row, _, (picture, box) in trials[:SECOND_ROWS] if self._second else ():
            views += [self._second_view(to_pixels(greys), row.box), self._second_view(picture, box)]
        return _vote(views, config, trials[0][2])

    def _own_views(self, greys: Image, row: Row) -> Iterator[_View]:
        """Our reader knows reconstructions, so the picture is first averaged down to their scale."""
        scale = min(1.0, CAP_ROWS / row.box.height * 1.3)
        size = max(1, round(scale * greys.shape[1])), max(1, round(scale * len(greys)))
        small = np.asarray(cv2.resize(greys, size, interpolation=cv2.INTER_AREA), np.float32)
        box = row.box.mapped(resizing(size[0] / greys.shape[1], size[1] / len(greys)))
        framing = Framing(box, row.dark, estimate_slant(small, box))
        for stretch in STRETCHES:
            yield _view(self._net.read(Reconstruction.alone(small), framing, stretch), 1.0)
            framing = framing._replace(slant=framing.slant / 2)

    def _second_view(self, picture: Pixels, box: Box) -> _View:
        assert self._second
        return _view(self._second.read_frame(Frame(picture, 0, 0.0), box, 0.0), SECOND_WEIGHT / SECOND_ROWS / 2)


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
    votes: dict[str, dict[str, float]] = defaultdict(dict)
    for text in filter(None, texts):
        votes[_digits(text)][text] = sum(view.weight * view.probability(text) for view in views)
    if not votes:
        return None
    totals = {digits: sum(spellings.values()) for digits, spellings in votes.items()}
    if config.counter:  # A drum that stands between two digits has not yet reached the higher.
        higher = {digits: totals.get(str(int(digits) + 1).zfill(len(digits)), 0.0) for digits in totals}
        totals = {one: total + higher[one] * (total > higher[one] / 4) for one, total in totals.items()}
    digits = max(totals, key=totals.__getitem__)
    values: dict[float | None, dict[str, float]] = defaultdict(dict)
    for text, vote in votes[digits].items():
        bias = MARK_BIAS ** ((text[0] == "-") + (config.decimals is None and not text.lstrip("-").isdigit()))
        values[value_of(text, config.decimals)][text] = vote * bias + 1e-9
    shares = {value: sum(spellings.values()) for value, spellings in values.items()}
    if (value := max(shares, key=shares.__getitem__)) is None:
        return None
    share = totals[digits] / (sum(view.weight for view in views) + NO_NUMBER_WEIGHT)
    confidence = min(share, shares[value] / sum(shares.values()), 1.0)
    text = max(values[value], key=values[value].__getitem__)
    return Number(
        text if config.decimals is None else f"{value:.{config.decimals}f}", digits, value, confidence, contrast
    )
