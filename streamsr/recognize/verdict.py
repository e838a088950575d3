"""Combines a line's readings into one text and a calibrated confidence."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import numpy as np

from streamsr.core.geometry import Matrix
from streamsr.core.text import normalized_text
from streamsr.inference.net import MODELS
from streamsr.recognize.contest import Contest
from streamsr.recognize.formats import Formats
from streamsr.recognize.reading import Reading

LONG = 7
"""What is no text seldom reads as this many characters."""
PLAIN_SHAPES = frozenset("10LT")
"""Symbols that bars, rings and corners also make."""


@dataclass(frozen=True, slots=True)
class Verdict:
    text: str
    confidence: float
    features: dict[str, float] = field(default_factory=dict, compare=False)
    """What the confidence was computed from, for tools/training/calibrate.py."""


NO_TEXT = Verdict("", 0.0)


class Seen(NamedTuple):
    """How well the line was seen."""

    height_px: float
    found: float
    """The detector's score for the reconstruction."""
    offsets: int
    """How many subpixel offsets were fused."""


@cache
def _weights(table: str) -> dict[str, float]:
    return dict(json.loads((MODELS / "calibration.json").read_text())[table])


def calibrated(table: str, features: dict[str, float]) -> float:
    """The probability that a line is right."""
    weights = _weights(table)
    return 1 / (1 + math.exp(-sum(weights.get(name, 0.0) * value for name, value in features.items())))


def circumstances(text: str, view: Seen) -> dict[str, float]:
    """The features that owes nothing to a reader's own confidence."""
    symbols = normalized_text(text)
    return {
        "constant": 1.0,
        "size": min(math.log(view.height_px / 4.5), 0.8),
        "shortness": 1 / len(symbols),
        "short and small": min(1.0, 6 / view.height_px) ** 2 / len(symbols),
        "plain shapes": (set(symbols) <= PLAIN_SHAPES) / len(symbols),
        "found": float(_odds(np.log(view.found))),
        "offsets": math.log(min(view.offsets, 8) / 8) * min(1.0, 4.5 / view.height_px) ** 2,
    }


def _odds(log_probabilities: Matrix) -> Matrix:
    """The log odds, bounded, so that no reader has a veto."""
    probabilities = np.minimum(np.exp(log_probabilities), 1.0)
    return np.asarray(np.log((probabilities + 1e-3) / (1 - probabilities + 1e-3)))


def _all_right(odds: Matrix, lead: float) -> float:
    """The log odds that every run is right, from those of each, and the leader's log probability against its rivals."""
    return float(_odds(lead - np.logaddexp(0, -odds).sum()))


def _best_spelling(text: str, readings: Sequence[Reading]) -> str:
    """Readings that agree on the normalized text may still differ in case, spaces and marks."""
    spellings = dict.fromkeys(
        [text, *(reading.text for reading in readings if normalized_text(reading.text) == normalized_text(text))]
    )
    return max(spellings, key=lambda spelling: sum(reading.log_probability_as_spelt(spelling) for reading in readings))


def judge(ours: Sequence[Reading], second: Reading | None, view: Seen, formats: Formats) -> Verdict:
    """`ours` are the last readings, oldest first."""
    if not ours[-1].text:
        return NO_TEXT
    contest = Contest(ours, second, view.height_px, formats)
    leader = contest.leader
    text = _best_spelling(leader.text, [*ours, second] if second else ours)
    lead = contest.log_share()
    own, other, log_prior = contest.by_run()
    own_odds, other_odds = _odds(own), _odds(other)
    features = circumstances(text, view) | {
        "read twice": float(len(ours) > 1),
        "lead": float(_odds(np.array(lead))),
        "words": float(np.mean(log_prior > 0)),
        "own": _all_right(own_odds, 0.0),
        "own, favoured": _all_right(own_odds + log_prior, lead),
    }
    if second:
        features["second"] = _all_right(other_odds + log_prior, lead) * contest.trust
        features["both"] = _all_right(own_odds + contest.trust * (other_odds - own_odds / 2) + log_prior, lead)
    # A lost point or sign is the worst mistake, and too rare for the fit to learn.
    confidence = min(calibrated("with_second" if second else "alone", features), contest.marks_right())
    return Verdict(formats.spelling(text) or text, confidence, features)
