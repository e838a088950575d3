"""A reader's output for one image, and the probability of any text under it (CTC)."""

import math
import re
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from streamsr.core.geometry import Image, Matrix
from streamsr.core.kernel import kernel
from streamsr.core.text import COUNTED, Gap, canonical, normalized_text, parse, symbols
from streamsr.recognize.alphabet import ALPHABET
from streamsr.recognize.words import log_priors

GOOD_FIT, BAD_FIT, GARBLED_FIT = -0.2, -0.6, -1.0
"""These grade `Lattice.fit`. Few lines below the second are ever read right, and almost none below the third."""
MAX_SCORED = 64
DOUBT = 0.04
"""A second choice with this probability is worth a text of its own."""
_MARK_PLACES = (
    ("", re.compile(r"[-.,](?=[\dOI])")),
    (".", re.compile(r"(?<=[\dOI])[ ,:]?(?=[\dOI])")),
    ("-", re.compile(r"(?<![\w.,-])(?=[OI]?\.?\d)")),
    ("-", re.compile(r"(?<=\w) (?=\d)")),
)


class Alphabet:
    """An alphabet names the classes of a reader after the blank, and groups those that normalize to one symbol.

    The groups are numbered as columns: one for each kind of gap, one for symbols that it lacks, and then its own.
    """

    UNKNOWN = len(Gap)

    def __init__(self, characters: str) -> None:
        self.characters = characters
        self.classes = {character: number for number, character in enumerate(characters, 1)}
        names = sorted({symbols(c) for c in characters if c.isalnum()}) + sorted(set("".join(COUNTED.values())))
        self.columns = {name: self.UNKNOWN + 1 + number for number, name in enumerate(names)}
        members = [(0, int(gap)) for gap in Gap]
        for character, number in self.classes.items():
            members += [(number, gap) for gap in Gap if not (character.isalnum() or character in COUNTED[gap])]
            members += [(number, self.columns[name]) for name in [symbols(character)] if name in self.columns]
        self.members = np.array(members, np.int64)
        """Each row is a class, and a column that it belongs to."""
        self.path_columns = np.array([0] + [self.columns[symbols(c)] if c.isalnum() else 0 for c in characters])
        """Each class's column when only letters and digits count."""
        self.on_path = np.isin(np.arange(self.UNKNOWN + 1 + len(names)), self.path_columns)


OWN_ALPHABET = Alphabet(ALPHABET)


@kernel("f4[:, ::1](f4[:, ::1], i8[:, ::1], i8)")
def _grouped(probabilities: Image, members: NDArray[np.int64], columns: int) -> Image:
    """A matrix product would do this too, but BLAS would start threads for it."""
    sums = np.zeros((len(probabilities), columns), np.float32)
    for step in range(len(probabilities)):
        for member in range(len(members)):
            sums[step, members[member, 1]] += probabilities[step, members[member, 0]]
    return sums


@kernel("f8[::1](f4[:, ::1], i8[::1], i8[::1])")
def forward_pass(probabilities: Image, labels: NDArray[np.int64], blanks: NDArray[np.int64]) -> Matrix:
    """The log of the summed probabilities of every alignment of the labels, split by the label at which it was lost.

    `blanks` has the column that stands for nothing before each label, and after the last.
    """
    states = 2 * len(labels) + 1
    alpha = np.zeros(states)
    alpha[0], likeliest, lost = 1.0, 0, np.zeros(max(1, len(labels)))
    for step in range(probabilities.shape[0]):
        total = 1e-300
        for state in range(states - 1, -1, -1):
            label = labels[state // 2] if state % 2 else blanks[state // 2]
            reach = alpha[state] + (alpha[state - 1] if state else 0.0)
            if state % 2 and state > 1 and label != labels[state // 2 - 1]:
                reach += alpha[state - 2]
            alpha[state] = reach * (probabilities[step, label] + 1e-9)
            total += alpha[state]
        for state in range(states):
            alpha[state] /= total
        likeliest = max(0, int(alpha.argmax()) - 1) // 2
        lost[likeliest] += math.log(total)
    ending = math.log(alpha[states - 1] + (alpha[states - 2] if states > 1 else 0.0) + 1e-300)
    lost[likeliest:] += ending / (len(lost) - likeliest)
    return lost


@kernel("i8[::1](f4[:, ::1], i8[::1], i8[::1])")
def _spelt(probabilities: Image, path_columns: NDArray[np.int64], path: NDArray[np.int64]) -> NDArray[np.int64]:
    """The likeliest classes along a path: one for each run of a symbol, and those of each step between the runs."""
    picks, count, start, before = np.empty(len(path), np.int64), 0, 0, 0
    while start < len(path):
        end = start + 1
        while path[start] > 0 and end < len(path) and path[end] == path[start]:
            end += 1
        pick, most = 0, -1.0
        for number in range(len(path_columns)):
            if path_columns[number] == path[start]:
                total = probabilities[start:end, number].sum()
                if total > most:
                    pick, most = number, total
        if pick > 0 and (path[start] > 0 or pick != before):
            picks[count], count = pick, count + 1
        start, before = end, pick
    return picks[:count].copy()


class Lattice:
    """A lattice holds a reader's probability for each character at each step along a line."""

    def __init__(self, probabilities: Image, alphabet: Alphabet = OWN_ALPHABET) -> None:
        """`probabilities` is [step, character], with the blank before the alphabet."""
        self._probabilities = np.ascontiguousarray(probabilities)
        self._alphabet = alphabet
        self._scored: dict[tuple[str, tuple[Gap, ...]], Matrix] = {}
        self._folded = _grouped(self._probabilities, alphabet.members, len(alphabet.on_path))
        self._paths = self._folded * alphabet.on_path
        """The same, with only the columns of letters and digits, and one for all else."""

    def log_probability(self, text: str) -> float:
        """The log probability of all texts that normalize as this one does."""
        return float(self.log_probabilities(text).sum())

    def log_probabilities(self, text: str) -> Matrix:
        """The same, split among the symbols of the normalized text."""
        written, gaps = key = parse(canonical(text))
        if (known := self._scored.get(key)) is None:
            if len(self._scored) >= MAX_SCORED:
                self._scored.clear()
            labels = np.array([self._alphabet.columns.get(name, Alphabet.UNKNOWN) for name in written], np.int64)
            known = self._scored[key] = forward_pass(self._folded, labels, np.array(gaps, np.int64))
        return known

    @cached_property
    def fit(self) -> float:
        """How well it goes as text: the log probability of each symbol of its likeliest path, with words favoured."""
        nats = self.log_probability(self.text) + sum(log_priors(self.text)) - 0.5
        return nats / len(normalized_text(self.text)) if self.text else -math.inf

    def log_probability_as_spelt(self, text: str) -> float:
        """A character that the reader lacks is left out."""
        classes = self._alphabet.classes
        labels = np.array([classes[character] for character in text if character in classes], np.int64)
        return float(forward_pass(self._probabilities, labels, np.zeros(len(labels) + 1, np.int64)).sum())

    @cached_property
    def text(self) -> str:
        """The likeliest path, or nothing if it has no letter or digit."""
        return self._spell(self._paths.argmax(axis=1))

    def alternatives(self, most: int = 4) -> list[str]:
        """The text again, each time with the second choice at one of its least certain steps or marks."""
        folded = self._paths
        ranked = np.argsort(folded, axis=1)
        best, second = ranked[:, -1], ranked[:, -2]
        doubt = folded[np.arange(len(folded)), second]
        texts = []
        for step in np.argsort(-doubt)[:most]:
            if doubt[step] > DOUBT:
                path = best.copy()
                path[step] = second[step]
                texts.append(self._spell(path))
        return texts + self._other_marks()

    def _other_marks(self) -> list[str]:
        """A number's point or sign left out or put in, and a code's dash in place of a space."""
        text = self.text
        texts = [
            text[: place.start()] + mark + text[place.end() :]
            for mark, places in _MARK_PLACES
            if not mark or self._folded[:, self._alphabet.columns[mark]].max() > DOUBT
            for place in places.finditer(text)
        ]
        least = self.log_probability_as_spelt(text) + math.log(DOUBT) if texts else 0
        return [other for other in texts if self.log_probability_as_spelt(other) > least]

    def _spell(self, path: NDArray[np.intp]) -> str:
        """Write out a path of symbols, choosing each one's case, and the spaces and marks between them."""
        picks = _spelt(self._probabilities, self._alphabet.path_columns, path)
        text = " ".join("".join(self._alphabet.characters[k - 1] for k in picks.tolist()).split())
        return text if any(map(str.isalnum, text)) else ""
