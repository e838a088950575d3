"""Combines a line's readings into one text and a calibrated confidence."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from rapidfuzz.distance import Levenshtein

from streamsr.nets import MODELS
from streamsr.recognize.reading import Reading, gist

MAX_MIXES = 8


@dataclass(frozen=True, slots=True)
class Verdict:
    text: str
    confidence: float
    evidence: tuple[float, ...] = ()
    """What the confidence was computed from, for tools/training/calibrate.py."""


NO_TEXT = Verdict("", 0.0)


@cache
def _weights() -> dict[int, list[float]]:
    """Logistic weights for each length of evidence: with the second reader, and without."""
    return {len(weights): weights for weights in json.loads((MODELS / "calibration.json").read_text()).values()}


def _odds(log_chance: float) -> float:
    """The log odds, bounded, so that no reader has a veto."""
    chance = min(math.exp(log_chance), 1.0)
    return math.log((chance + 2e-3) / (1 - chance + 2e-3))


def _mixes(ours: str, theirs: str) -> list[str]:
    """Each text with one of its differences settled the other's way."""
    changes = [change for change in Levenshtein.opcodes(ours, theirs) if change.tag != "equal"][:MAX_MIXES]
    return [
        mixed
        for _, a, b, c, d in changes
        for mixed in (ours[:a] + theirs[c:d] + ours[b:], theirs[:c] + ours[a:b] + theirs[d:])
    ]


def judge(ours: Sequence[Reading], second: Reading | None, height_px: float, found: float) -> Verdict:
    """`ours` are the last readings, oldest first, and `found` is the detector's score for the reconstruction."""
    latest = ours[-1]
    if not latest.text:
        return NO_TEXT
    shares = np.log([2.0**k / (2 ** len(ours) - 1) for k in range(len(ours))])
    trust = min(max((height_px - 2.5) / 3, 0.1), 1.2)  # the second reader never saw text as small as ours did

    def chances(text: str) -> tuple[float, float]:
        own = float(np.logaddexp.reduce(shares + [reading.log_chance(text) for reading in ours]))
        return own, second.log_chance(text) if second else 0.0

    texts = [reading.text for reading in reversed(ours)] + latest.alternatives()
    if second:
        # Of two texts with one gist the first is kept, and on larger text the second reader spells better.
        texts.insert(0 if trust > 0.6 else len(texts), second.text)
        texts += second.alternatives() + _mixes(latest.text, second.text)
    candidates = {gist(text): " ".join(text.split()) for text in reversed(texts) if any(map(str.isalnum, text))}
    scored = {text: chances(text) for text in candidates.values()}
    joint = {text: own + trust * other for text, (own, other) in scored.items()}
    text = max(joint, key=joint.__getitem__)

    size, length = min(math.log(height_px / 4.5), 0.8), len(gist(text))
    own = _odds(scored[text][0])
    evidence = [1.0, own, own * size, size, math.log(length), 1 / length, found, float(len(ours) > 1)]
    if second:
        other = _odds(scored[text][1])
        evidence += [other, other * size, _odds(joint[text] - float(np.logaddexp.reduce(list(joint.values()))))]
    log_odds = float(np.dot(evidence, _weights()[len(evidence)]))
    return Verdict(text, 1 / (1 + math.exp(-log_odds)), tuple(evidence))
