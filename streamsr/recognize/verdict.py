"""Combines a line's readings into one text and a calibrated confidence."""

import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from rapidfuzz.distance import Levenshtein

from streamsr.nets import MODELS
from streamsr.recognize.formats import FORMAT_NATS, Formats
from streamsr.recognize.gist import gist
from streamsr.recognize.reading import Reading
from streamsr.recognize.words import favours, respellings

MAX_MIXES, MAX_RESPELT = 8, 5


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
    changes = [change for change in Levenshtein.opcodes(ours, theirs).as_list() if change[0] != "equal"]
    return [
        mixed
        for _, a, b, c, d in changes[:MAX_MIXES]
        for mixed in (ours[:a] + theirs[c:d] + ours[b:], theirs[:c] + ours[a:b] + theirs[d:])
    ]


class _Contest:
    """The texts that a line might be, each with its log chance by our reader and by the second."""

    def __init__(self, ours: Sequence[Reading], second: Reading | None, trust: float, formats: Formats) -> None:
        self._ours, self._second, self._trust, self._formats = ours, second, trust, formats
        self._shares = np.log([2.0**k / (2 ** len(ours) - 1) for k in range(len(ours))])
        self._gists: set[str] = set()
        self.texts: list[str] = []
        self._rows: list[tuple[float, float, float]] = []

    def enter(self, texts: Iterable[str]) -> None:
        """Of two texts with one gist, the first stays."""
        for text in texts:
            if (key := gist(text)) not in self._gists and any(map(str.isalnum, text)):
                own = np.logaddexp.reduce(self._shares + [reading.log_chance(text) for reading in self._ours])
                favour = sum(favours(text)) + FORMAT_NATS * bool(self._formats.spelling(text))
                self._rows.append((own, self._second.log_chance(text) if self._second else 0.0, favour))
                self.texts.append(" ".join(text.split()))
                self._gists.add(key)

    @property
    def leader(self) -> int:
        return int(self._joint().argmax())

    def odds(self, reader: int) -> tuple[float, float]:
        """The leader's log odds by one reader: as it gave them, and with words favoured."""
        table, leader = np.array(self._rows), self.leader
        chances, favour = table[:, reader], table[:, 2]
        # Each text that was not entered spoils at least one of the leader's words, if it has only words.
        rest = math.log(max(1 - np.exp(chances).sum(), 1e-9)) + favour[leader] - min(favours(self.texts[leader]))
        total = np.logaddexp(np.logaddexp.reduce(chances + favour), rest)
        return _odds(chances[leader]), _odds(chances[leader] + favour[leader] - total)

    def lead(self) -> float:
        """Its log odds against the other texts entered."""
        joint = self._joint()
        return _odds(joint.max() - np.logaddexp.reduce(joint))

    def _joint(self) -> np.ndarray:
        return np.array([own + self._trust * other + favour for own, other, favour in self._rows])


def _best_spelling(text: str, readings: Sequence[Reading]) -> str:
    """Readings that agree on the gist may still differ in case, spaces and marks."""
    spellings = dict.fromkeys([text, *(reading.text for reading in readings if gist(reading.text) == gist(text))])
    return max(spellings, key=lambda spelling: sum(reading.log_chance_as_spelt(spelling) for reading in readings))


def judge(ours: Sequence[Reading], second: Reading | None, height_px: float, found: float, formats: Formats) -> Verdict:
    """`ours` are the last readings, oldest first, and `found` is the detector's score for the reconstruction."""
    latest = ours[-1]
    if not latest.text:
        return NO_TEXT
    trust = min(max((height_px - 2.5) / 3, 0.1), 1.2)  # the second reader never saw text as small as ours did
    contest = _Contest(ours, second, trust, formats)
    contest.enter([reading.text for reading in reversed(ours)] + latest.alternatives())
    if second:
        contest.enter([second.text, *second.alternatives(), *_mixes(latest.text, second.text)])
    contest.enter(formats.guesses(contest.texts[contest.leader]))
    runs = favours(contest.texts[contest.leader])
    for position in sorted(range(len(runs)), key=lambda k: runs[k] > 0)[:MAX_RESPELT]:
        contest.enter(respellings(contest.texts[contest.leader], position))

    text = _best_spelling(contest.texts[contest.leader], [*ours, second] if second else ours)
    text = formats.spelling(text) or text
    size, length = min(math.log(height_px / 4.5), 0.8), len(gist(text))
    plain, favoured = contest.odds(0)
    evidence = [1.0, size, math.log(length), 1 / length, found, float(len(ours) > 1), contest.lead()]
    evidence += [plain, favoured, favoured * size]
    if second:
        plain, favoured = contest.odds(1)
        evidence += [plain, favoured, favoured * size]
    log_odds = float(np.dot(evidence, _weights()[len(evidence)]))
    return Verdict(text, 1 / (1 + math.exp(-log_odds)), tuple(evidence))
