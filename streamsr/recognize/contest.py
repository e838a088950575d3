"""Searches for the text that the readers, the word list and the known formats together like best."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

from streamsr.core.geometry import Matrix
from streamsr.core.text import normalized_text, unmarked
from streamsr.recognize.formats import FORMAT_NATS, Formats
from streamsr.recognize.reading import Reading
from streamsr.recognize.words import log_priors, respellings, runs

MAX_MIXES, MAX_RESPELT, MAX_ROUNDS = 8, 5, 4
HOPELESS_NATS = -1.0
"""Below this log probability for each character, one round of search is all that a line is worth."""
CLEAR_NATS = -0.05
"""A word in a line with a higher log probability than this need not be tried against other words."""
OVERLOOKED_POINT, POINTS_FROM_PX = 0.5, 9
_OTHER_MARK = re.compile(r"\d[^\w .]\d")
_POINT = re.compile(r"(?<=\d)\.(?=\d)")


class Entry(NamedTuple):
    """A text, its log probability by each reader, and the log of how much it is favoured beforehand."""

    text: str
    own: float
    second: float
    log_prior: float


def _mixes(text: str, other: str) -> list[str]:
    """The text with each of its differences from the other, in turn, settled the other's way."""
    changes = [change for change in Levenshtein.opcodes(text, other).as_list() if change[0] != "equal"]
    return [text[:a] + other[c:d] + text[b:] for _, a, b, c, d in changes[:MAX_MIXES]]


class Contest:
    """`ours` are our reader's last readings, oldest first."""

    def __init__(self, ours: Sequence[Reading], second: Reading | None, height_px: float, formats: Formats) -> None:
        self._ours, self._second, self._formats = ours, second, formats
        self.trust = min(max((height_px - 2.5) / 3, 0.1), 1.0) if second else 0.0
        """How much say the second reader has. It never saw text as small as ours did."""
        self._may_overlook = height_px >= POINTS_FROM_PX and not (second and _OTHER_MARK.search(second.text))
        self._shares = np.log([2.0**k / (2 ** len(ours) - 1) for k in range(len(ours))])
        self._entries: dict[str, Entry] = {}
        self._tried: set[str] = set()
        self._best = -math.inf
        self._search()

    @property
    def leader(self) -> Entry:
        return max(self._entries.values(), key=self._joint)

    def log_share(self) -> float:
        """The leader's log probability against the other texts entered."""
        joint = [self._joint(entry) for entry in self._entries.values()]
        return float(max(joint) - np.logaddexp.reduce(joint))

    def marks_right(self) -> float:
        """The leader's probability against the texts that differ from it only in a number's point or sign."""
        leader = self.leader
        bare = unmarked(leader.text)
        rivals = [self._joint(entry) for entry in self._entries.values() if unmarked(entry.text) == bare]
        return math.exp(self._joint(leader) - np.logaddexp.reduce(rivals))

    def by_run(self) -> tuple[Matrix, Matrix, Matrix]:
        """For each of the leader's runs of letters and digits: each reader's log probability, and the log prior."""
        text = self.leader.text
        lengths = [len(run) for run in runs(text)]
        letters = np.cumsum([symbol.isalnum() for symbol in normalized_text(text)])
        owners = np.repeat(range(len(lengths)), lengths)[np.maximum(letters - 1, 0)]
        ours = [np.bincount(owners, reading.log_probabilities(text)) for reading in self._ours]
        second = np.bincount(owners, self._by_second(text)).astype(np.float64)
        return np.logaddexp.reduce(self._shares[:, None] + ours), second, np.array(log_priors(text))

    def _by_second(self, text: str) -> Matrix:
        """Its log probability for each symbol. It overlooks the tiny point of a display, even in large text."""
        symbols = normalized_text(text)
        if not self._second:
            return np.zeros(len(symbols))
        probabilities, point = self._second.log_probabilities(text), _POINT.search(text)
        if not (point and self._may_overlook):
            return probabilities
        without = self._second.log_probabilities(text[: point.start()] + text[point.end() :])
        overlooked = np.insert(without, len(normalized_text(text[: point.start()])), math.log(OVERLOOKED_POINT))
        return overlooked if overlooked.sum() > probabilities.sum() else probabilities

    def _joint(self, entry: Entry) -> float:
        return entry.own + self.trust * (entry.second - entry.own / 2) + entry.log_prior

    def _enter(self, texts: Iterable[str]) -> None:
        """Of two texts with one normalized text, the likelier stays, or else the first."""
        for text in (" ".join(text.split()) for text in texts):
            if text in self._tried or not any(map(str.isalnum, text)):
                continue
            self._tried.add(text)
            own = np.logaddexp.reduce(self._shares + [reading.log_probability(text) for reading in self._ours])
            entry = Entry(text, own, float(self._by_second(text).sum()), sum(log_priors(text)))
            if self._joint(entry) > self._best - FORMAT_NATS and self._formats.spelling(text):
                entry = entry._replace(log_prior=entry.log_prior + FORMAT_NATS)
            known = self._entries.get(normalized_text(text))
            if not known or self._joint(entry) > self._joint(known) + 0.01:
                self._entries[normalized_text(text)], self._best = entry, max(self._best, self._joint(entry))

    def _search(self) -> None:
        """Climb from the best of what was read, a change at a time."""
        readings = [self._ours[-1], *([self._second] if self._second else [])]
        read = [reading.text for reading in (*readings, *self._ours)]
        read += [text for reading in readings for text in reading.alternatives()]
        self._enter(read)
        for _ in range(MAX_ROUNDS):
            text, nats = self.leader.text, log_priors(self.leader.text)
            self._enter(mixed for other in read for mixed in _mixes(text, other))
            self._enter(self._formats.guesses(text))
            for position in sorted(range(len(nats)), key=lambda k: nats[k] > 0)[:MAX_RESPELT]:
                if not (nats[position] > 0 and self.leader.own > CLEAR_NATS):
                    self._enter(respellings(self.leader.text, position))
            leader = self.leader
            if leader.text == text or max(leader.own, leader.second or -math.inf) < HOPELESS_NATS * len(text):
                return
