"""What one reader makes of one image: a probability for each character at each step along the line (CTC)."""

import math
import re
from functools import cached_property
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from streamsr.core.geometry import Image, Matrix
from streamsr.core.kernel import kernel
from streamsr.core.text import COUNTED, Gap, parse, symbols
from streamsr.recognize.alphabet import ALPHABET

DOUBT = 0.04
"""A second choice with this probability is worth a text of its own."""
_MARK_PLACES = (
    ("", re.compile(r"[-.,](?=[\dOI])")),
    (".", re.compile(r"(?<=[\dOI])[ ,:]?(?=[\dOI])")),
    ("-", re.compile(r"(?<![\w.,-])(?=[OI]?\.?\d)")),
    ("-", re.compile(r"(?<=\w) (?=\d)")),
)

_SYMBOLS = sorted({symbols(c) for c in ALPHABET if c.isalnum()}) + sorted(set("".join(COUNTED.values())))
_COLUMNS = {name: len(Gap) + k for k, name in enumerate(_SYMBOLS)}
_FOLD = np.array(
    [
        [not c or not (c.isalnum() or c in COUNTED[gap]) for gap in Gap] + [symbols(c) == name for name in _SYMBOLS]
        for c in ("", *ALPHABET)
    ],
    np.float32,
)
"""[character, column]: 1 where the character may fill a kind of gap, or is written as a symbol."""
_PATH_FOLD = np.ascontiguousarray(_FOLD[:, [Gap.ANY, *(_COLUMNS[name] for name in _SYMBOLS if name.isalnum())]])
"""The same for letters and digits alone, with all else in the first column."""


@kernel("f8[::1](f4[:, ::1], i8[::1], i8[::1])")
def forward_pass(probabilities: Image, labels: NDArray[np.int64], blanks: NDArray[np.int64]) -> Matrix:
    """The log of the summed probabilities of every alignment of the labels, split by the label at which it was lost.

    `blanks` has the column that stands for nothing before each label, and after the last.
    """
    states = 2 * len(labels) + 1
    alpha = np.zeros(states)
    alpha[0], likeliest, lost = 1.0, 0, np.zeros(max(1, len(labels)))
    for step in range(probabilities.shape[0]):
        mass = 1e-300
        for state in range(states - 1, -1, -1):
            label = labels[state // 2] if state % 2 else blanks[state // 2]
            reach = alpha[state] + (alpha[state - 1] if state else 0.0)
            if state % 2 and state > 1 and label != labels[state // 2 - 1]:
                reach += alpha[state - 2]
            alpha[state] = reach * (probabilities[step, label] + 1e-9)
            mass += alpha[state]
        for state in range(states):
            alpha[state] /= mass
        likeliest = max(0, int(alpha.argmax()) - 1) // 2
        lost[likeliest] += math.log(mass)
    ending = math.log(alpha[states - 1] + (alpha[states - 2] if states > 1 else 0.0) + 1e-300)
    lost[likeliest:] += ending / (len(lost) - likeliest)
    return lost


class Reading:
    def __init__(self, probabilities: Image) -> None:
        """`probabilities` is [step, character], with the blank before the alphabet."""
        self._chances = np.ascontiguousarray(probabilities)
        self._folded, self._paths = self._chances @ _FOLD, self._chances @ _PATH_FOLD

    def log_probability(self, text: str) -> float:
        """Of any text with the same normalized text."""
        return float(self.log_probabilities(text).sum())

    def log_probabilities(self, text: str) -> Matrix:
        """The same, split among the normalized text's symbols."""
        written, gaps = parse(text)
        labels = np.array([_COLUMNS[name] for name in written], np.int64)
        return forward_pass(self._folded, labels, np.array(gaps, np.int64))

    def log_probability_as_spelt(self, text: str) -> float:
        labels = np.array([ALPHABET.index(character) + 1 for character in text], np.int64)
        return float(forward_pass(self._chances, labels, np.zeros(len(labels) + 1, np.int64)).sum())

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
            if not mark or self._folded[:, _COLUMNS[mark]].max() > DOUBT
            for place in places.finditer(text)
        ]
        least = self.log_probability_as_spelt(text) + math.log(DOUBT) if texts else 0
        return [other for other in texts if self.log_probability_as_spelt(other) > least]

    def _spell(self, path: NDArray[np.intp]) -> str:
        """Write out a path of symbols, choosing each one's case, and the spaces and marks between them."""
        allowed = self._chances * _PATH_FOLD.T[path]
        written, start = [], 0
        for column, run in groupby(path.tolist()):
            steps = allowed[start : (start := start + len(list(run)))]
            picks = [int(steps.sum(axis=0).argmax())] if column else [k for k, _ in groupby(steps.argmax(axis=1))]
            written += [ALPHABET[k - 1] for k in picks if k]
        text = re.sub(" +", " ", "".join(written)).strip()
        return text if any(map(str.isalnum, text)) else ""
