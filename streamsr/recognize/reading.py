"""Decodes a line's lattices into one text, with a calibrated confidence."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from streamsr.core.geometry import Matrix
from streamsr.core.text import normalized_text, unmarked
from streamsr.inference.net import MODELS
from streamsr.recognize.candidates import CLARITY, LEGIBLE_PX, CandidateSearch
from streamsr.recognize.formats import Formats
from streamsr.recognize.lattice import Lattice
from streamsr.recognize.words import spaced

PLAIN_SHAPES = frozenset("10LT一二十口")
"""Bars, rings and corners also make these symbols."""
JOINED_NATS = 2.0
"""A word and a number are written with no space between them this much less often than with one."""
CERTAIN_NATS = 4.0
"""A hypothesis with better log odds than this lowers no confidence."""


@dataclass(frozen=True, slots=True)
class Reading:
    """A reading is a line's most probable text, and the probability that it is whole and right."""

    text: str
    confidence: float
    support: float = 0.0
    """The expected number of its symbols that are right, less that of those that are wrong."""
    model: str = ""
    features: dict[str, float] = field(default_factory=dict, compare=False)
    """The calibrated model that gave the confidence, and its input. tools/training/calibrate.py fits it to these."""


NO_TEXT = Reading("", 0.0)


class Conditions(NamedTuple):
    """The conditions say how well a line was seen, whatever was read of it."""

    height_px: float
    found: float
    """Our detector's score for the reconstruction."""
    offsets: int
    """How many subpixel offsets were fused."""
    seconded: bool | None = None
    """Whether the second detector found the same line, or None if it was not asked."""
    cut: bool = False
    """Whether the line may go on, out of sight or beyond its box."""
    way_up: float = math.inf
    """The log odds that it is being read the right way up."""


@cache
def _weights(model: str) -> dict[str, float]:
    return dict(json.loads((MODELS / "calibration.json").read_text())[model])


def calibrated(text: str, support: float, model: str, features: dict[str, float]) -> Reading:
    """The reading whose confidence a logistic model gives."""
    weights = _weights(model)
    log_odds = sum(weights.get(name, 0.0) * value for name, value in features.items())
    log_odds = min(log_odds, 0.0) if features.get("cut") else log_odds  # However clear, it is as likely to be a piece.
    return Reading(text, 1 / (1 + math.exp(min(-log_odds, 50))), support, model, features)


def circumstances(text: str, seen: Conditions) -> dict[str, float]:
    """The features that owe nothing to a reader's own probabilities."""
    symbols = normalized_text(text)
    return {
        "constant": 1.0,
        "size": min(math.log(seen.height_px / 4.5), 1.2),
        "shortness": 1 / len(symbols),
        "lone": float(len(symbols) == 1),
        "number": float(unmarked(text).isdigit()),
        "short and small": min(1.0, 6 / seen.height_px) ** 2 / len(symbols),
        "plain shapes": (set(symbols) <= PLAIN_SHAPES) / len(symbols),
        "found": float(_odds(np.log(seen.found))),
        "offsets": math.log(min(seen.offsets, 8) / 8) * min(1.0, 4.5 / seen.height_px) ** 2,
        "not seconded": -float(seen.seconded is False),
        "cut": -float(seen.cut),
        "way up": min(seen.way_up - CERTAIN_NATS, 0.0),
    }


def _odds(log_probabilities: Matrix | float) -> Matrix:
    """The log odds, bounded, so that no reader has a veto."""
    probabilities = np.minimum(np.exp(log_probabilities), 1.0)
    return np.asarray(np.log((probabilities + 1e-3) / (1 - probabilities + 1e-3)))


def _all_right(odds: Matrix, log_posterior: float) -> float:
    """The log odds that every run is right, from those of each, and the text's log probability among its rivals."""
    return float(_odds(log_posterior - np.logaddexp(0, -odds).sum()))


def _best_spelling(text: str, lattices: Sequence[Lattice]) -> str:
    """Lattices that agree on the normalized text may still differ in case, spaces and marks."""
    agreeing = [lattice for lattice in lattices if normalized_text(lattice.text) == normalized_text(text)]
    spellings = dict.fromkeys([text, *(lattice.text for lattice in agreeing), spaced(text)])
    judges = agreeing or lattices

    def log_probability(spelling: str) -> float:
        joined = JOINED_NATS * (spaced(spelling) != spelling)
        return sum(lattice.log_probability_as_spelt(spelling) - joined for lattice in judges)

    return max(spellings, key=log_probability)


def decode(ours: Sequence[Lattice], seconds: Sequence[Lattice], seen: Conditions, formats: Formats) -> Reading:
    """Each reader's latest lattices come oldest first."""
    if not ours[-1].text and not (seen.seconded and any(lattice.text for lattice in seconds)):
        return NO_TEXT
    search = CandidateSearch(ours, seconds, seen.height_px, formats)
    text = _best_spelling(search.best.text, seconds if search.second_leads else [*ours, *seconds])
    lead, symbols = search.log_posterior(), normalized_text(text)
    own, second, log_prior = search.by_run()
    own_odds, second_odds = _odds(own), _odds(second)
    # In a face that it does not know, our reader's doubt says little. Its preference for another text says more.
    least = -1.0 if search.second_leads else -math.inf
    features = circumstances(text, seen) | {
        "read twice": float(len(ours) > 1),
        "lead": float(_odds(lead)),
        "words": float(np.mean(log_prior > 0)),
        "own": max(_all_right(own_odds, 0.0), least),
        "own, with priors": max(_all_right(own_odds + log_prior, lead), least),
    }
    if seconds:
        # The second reader overlooks points and signs, so to lack one is not to differ.
        differing = [lattice for lattice in seconds if normalized_text(lattice.text) not in (symbols, unmarked(text))]
        features |= {
            "second": _all_right(second_odds, 0.0) * search.trust,
            "second, with priors": _all_right(second_odds + log_prior, lead) * search.trust,
            "both": _all_right(own_odds + search.trust * (second_odds - own_odds / 2) + log_prior, lead),
            "seconded": float(seen.seconded is True),
            "own differs": -math.exp(CLARITY * ours[-1].log_probability(ours[-1].text))
            * (normalized_text(ours[-1].text) not in (symbols, "")),
            "second agrees": math.log1p(len(seconds) - len(differing)),
            "second differs": -math.log1p(sum(math.exp(CLARITY * min(one.fit, 0)) for one in differing)),
            "own agrees": float(any(normalized_text(lattice.text) == symbols for lattice in ours)),
        }
    model = ("legible" if seen.height_px >= LEGIBLE_PX else "small") + (", with second" if seconds else ", alone")
    support = float((2 * np.exp(search.by_symbol()) - 1).sum())
    reading = calibrated(formats.spelling(text) or text, support, model, features)
    # The model judges letters and digits. A number is right only if its point and its sign are right too.
    return replace(reading, confidence=reading.confidence * math.exp(search.log_posterior_of_marks()))
