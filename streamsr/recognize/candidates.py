"""Searches for the text that is most probable under the readers, the word list and the known formats together."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

from streamsr.core.geometry import Matrix
from streamsr.core.text import normalized_text, unmarked
from streamsr.recognize.formats import FORMAT_NATS, Formats
from streamsr.recognize.lattice import GARBLED_FIT, Lattice
from streamsr.recognize.words import log_priors, respellings, runs

MAX_MIXES, MAX_RESPELT, MAX_ROUNDS = 8, 5, 4
CLEAR_NATS = -0.05
"""A word in a line with a higher log probability than this need not be tried against other words."""
LEGIBLE_PX = 7.0
"""Capitals of this height can be read in one frame. From here up, the second reader leads."""
OWN_FLOOR, SECOND_FLOOR = -2.5, -7.0
"""The most that one edit of its own text can cost a reader, on a legible line. Either may not know the face."""
CLARITY = 4
"""A second lattice weighs this power of its probability for each symbol, so that a spoilt view has little say."""
OVERLOOKED_MARK, MARKS_FROM_PX = 0.5, 9
"""The second reader misses the point or the minus of a display about this often, even in text of this height."""
_OTHER_MARK = re.compile(r"\d[^\w .]\d")
_SMALL_MARK = re.compile(r"(?<=\d)\.(?=\d)|^-(?= *\d)")


class Candidate(NamedTuple):
    """A candidate is a text, with its log probability under each reader and its log prior."""

    text: str
    own: float
    second: float
    log_prior: float


def _mixes(text: str, other: str) -> list[str]:
    """The text with each of its differences from the other, in turn, settled the other's way."""
    changes = [change for change in Levenshtein.opcodes(text, other).as_list() if change[0] != "equal"]
    return [text[:a] + other[c:d] + text[b:] for _, a, b, c, d in changes[:MAX_MIXES]]


def _unpunctuated(text: str) -> str:
    """A point or a comma with a space after it is no part of a number."""
    return normalized_text(re.sub("[.,] ", " ", text))


class CandidateSearch:
    """This is a hill-climbing search over the texts of one line. Each reader's lattices come oldest first."""

    def __init__(self, ours: Sequence[Lattice], seconds: Sequence[Lattice], height_px: float, formats: Formats) -> None:
        self._ours, self._seconds, self._formats = ours, seconds, formats
        self.trust = min(max((height_px - 2.5) / 3, 0.1), 1.0) if seconds else 0.0
        """The second reader's weight. It never saw text as small as ours did."""
        self.second_leads = bool(seconds) and height_px >= LEGIBLE_PX
        self._may_overlook = height_px >= MARKS_FROM_PX and not any(_OTHER_MARK.search(one.text) for one in seconds)
        self._shares = np.log([2.0**k / (2 ** len(ours) - 1) for k in range(len(ours))])
        clarity = np.exp([CLARITY * np.clip(lattice.fit, 2 * GARBLED_FIT, 0) for lattice in seconds])
        self._second_shares = clarity / (clarity.sum() or 1)
        self._candidates: dict[str, Candidate] = {}
        self._tried: set[str] = set()
        self._best = -math.inf
        self._search()

    @property
    def best(self) -> Candidate:
        return max(self._candidates.values(), key=self._joint)

    def log_posterior(self) -> float:
        """The best text's log probability among the candidates."""
        joint = [self._joint(candidate) for candidate in self._candidates.values()]
        return float(max(joint) - np.logaddexp.reduce(joint))

    def log_posterior_of_marks(self) -> float:
        """The log probability of its numbers' points and signs, if its letters and digits are right."""
        best = self.best.text
        rivals = [one for one in self._candidates.values() if unmarked(one.text) == unmarked(best)]
        joint = np.array([self._joint(one) for one in rivals])
        alike = [_unpunctuated(one.text) == _unpunctuated(best) for one in rivals]
        return float(np.logaddexp.reduce(joint[alike]) - np.logaddexp.reduce(joint))

    def by_symbol(self) -> Matrix:
        """The log probability of each of the best text's symbols, under the reader that leads."""
        return self._by_second(self.best.text) if self.second_leads else self._by_own(self.best.text)[-1]

    def by_run(self) -> tuple[Matrix, Matrix, Matrix]:
        """For each run of letters and digits in the best text: each reader's log probability, and the log prior."""
        text = self.best.text
        lengths = [len(run) for run in runs(text)]
        letters = np.cumsum([symbol.isalnum() for symbol in normalized_text(text)])
        owners = np.repeat(range(len(lengths)), lengths)[np.clip(letters - 1, 0, sum(lengths) - 1)]
        ours = [np.bincount(owners, symbols, len(lengths)) for symbols in self._by_own(text)]
        second = np.bincount(owners, self._by_second(text), len(lengths)).astype(np.float64)
        return np.logaddexp.reduce(self._shares[:, None] + ours), second, np.array(log_priors(text))

    def _by_own(self, text: str) -> list[Matrix]:
        return [self._floored(one.log_probabilities(text), one, text, OWN_FLOOR) for one in self._ours]

    def _floored(self, symbols: Matrix, lattice: Lattice, text: str, floor: float) -> Matrix:
        # To read the same digits as a lattice, less the point that it saw, has nothing to do with the face.
        if not self.second_leads or normalized_text(text) == unmarked(lattice.text):
            return symbols
        edits = Levenshtein.distance(normalized_text(text), normalized_text(lattice.text))
        least = lattice.log_probability(lattice.text) + floor * edits
        return symbols * least / total if (total := symbols.sum()) < least else symbols

    def _by_second(self, text: str) -> Matrix:
        """The weighted mean over its lattices of the log probability of each symbol."""
        total = np.zeros(len(normalized_text(text)))
        for lattice, share in zip(self._seconds, self._second_shares, strict=True):
            total += share * self._floored(self._overlooking(lattice, text), lattice, text, SECOND_FLOOR)
        return total

    def _overlooking(self, lattice: Lattice, text: str) -> Matrix:
        symbols = lattice.log_probabilities(text)
        for mark in _SMALL_MARK.finditer(text) if self._may_overlook else ():
            without = self._overlooking(lattice, text[: mark.start()] + text[mark.end() :])
            overlooked = np.insert(without, len(normalized_text(text[: mark.start()])), math.log(OVERLOOKED_MARK))
            return overlooked if len(overlooked) == len(symbols) and overlooked.sum() > symbols.sum() else symbols
        return symbols

    def _joint(self, candidate: Candidate) -> float:
        return candidate.own + self.trust * (candidate.second - candidate.own / 2) + candidate.log_prior

    def _add(self, texts: Iterable[str]) -> None:
        """Of two texts that normalize alike, the likelier stays, or else the first."""
        for text in (" ".join(text.split()) for text in texts):
            if text in self._tried or not any(map(str.isalnum, text)):
                continue
            self._tried.add(text)
            own = np.logaddexp.reduce(self._shares + [symbols.sum() for symbols in self._by_own(text)])
            candidate = Candidate(text, own, float(self._by_second(text).sum()), sum(log_priors(text)))
            if self._joint(candidate) > self._best - FORMAT_NATS and self._formats.spelling(text):
                candidate = candidate._replace(log_prior=candidate.log_prior + FORMAT_NATS)
            known = self._candidates.get(normalized_text(text))
            if not known or self._joint(candidate) > self._joint(known) + 0.01:
                self._candidates[normalized_text(text)] = candidate
                self._best = max(self._best, self._joint(candidate))

    def _search(self) -> None:
        """Climbs from the best of what was read, a change at a time."""
        latest = [self._ours[-1], *self._seconds[-1:]]
        read = [lattice.text for lattice in (*latest, *self._seconds, *self._ours)]
        garbled = max(lattice.fit for lattice in latest) < GARBLED_FIT
        read += [] if garbled else [text for lattice in latest for text in lattice.alternatives()]
        self._add(read)
        for _ in range(0 if garbled else MAX_ROUNDS):
            text, nats = self.best.text, log_priors(self.best.text)
            self._add(mixed for other in dict.fromkeys(read) for mixed in _mixes(text, other))
            self._add(self._formats.guesses(text))
            for position in sorted(range(len(nats)), key=lambda k: nats[k] > 0)[:MAX_RESPELT]:
                if not (nats[position] > 0 and self.best.own > CLEAR_NATS):
                    self._add(respellings(self.best.text, position))
            best = self.best
            if best.text == text or max(best.own, best.second or -math.inf) < GARBLED_FIT * len(text):
                return
