"""What one reader makes of one image: a chance for each character at each step along the line (CTC)."""

import math
import re
from functools import cached_property
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from streamsr.geometry import Image
from streamsr.kernel import kernel
from streamsr.recognize.alphabet import ALPHABET

_LOOKALIKES = str.maketrans("OI", "01")
_MAX_UNIT_LETTERS = 3


def _symbol(character: str) -> str:
    return character if character == "ß" else character.upper().translate(_LOOKALIKES)


def _is_number(text: str) -> bool:
    return sum(map(str.isdigit, text)) >= max(1, sum(map(str.isalpha, text))) <= _MAX_UNIT_LETTERS


def _counts(character: str, number: bool) -> bool:
    return character.isalnum() or (number and character in ".-")


_GISTS = {
    number: str.maketrans({c: _symbol(c) if _counts(c, number) else None for c in ALPHABET}) for number in (False, True)
}


def gist(text: str) -> str:
    """What must match for two readings to be the same, and for a confidence to come true.

    Tiny text cannot show case, spaces, O against 0, or I against 1. Marks count only as a number's point or sign.
    """
    symbols = text.translate(_GISTS[_is_number(text)])
    return symbols[:1] + symbols[1:].replace("-", "")


_SYMBOLS = ["", *sorted({_symbol(c) for c in ALPHABET if _counts(c, True)})]
_FOLDS = {
    number: np.eye(len(_SYMBOLS), dtype=np.float32)[
        [0] + [_SYMBOLS.index(_symbol(c)) if _counts(c, number) else 0 for c in ALPHABET]
    ]
    for number in (False, True)
}
"""[character, symbol]: 1 where the character is written so in a gist. Those left out of it join the blank."""


@kernel("f8(f4[:, ::1], i8[::1])")
def log_chance(chances: Image, labels: NDArray[np.int64]) -> float:
    """The CTC forward pass: the log of the summed chances of every alignment of the labels. 0 is the blank."""
    states = 2 * len(labels) + 1
    alpha = np.zeros(states)
    alpha[0], total = 1.0, 0.0
    for step in range(chances.shape[0]):
        mass = 1e-300
        for state in range(states - 1, -1, -1):
            label = labels[state // 2] if state % 2 else 0
            reach = alpha[state] + (alpha[state - 1] if state else 0.0)
            if state % 2 and state > 1 and label != labels[state // 2 - 1]:
                reach += alpha[state - 2]
            alpha[state] = reach * (chances[step, label] + 1e-9)
            mass += alpha[state]
        for state in range(states):
            alpha[state] /= mass
        total += math.log(mass)
    return total + math.log(alpha[states - 1] + (alpha[states - 2] if states > 1 else 0.0) + 1e-300)


class Reading:
    def __init__(self, chances: Image) -> None:
        """`chances` is [step, character], with the blank before the alphabet."""
        self._chances = np.ascontiguousarray(chances)
        self._folded = {number: np.ascontiguousarray(chances @ fold) for number, fold in _FOLDS.items()}
        # Once the line has begun, a dash is no sign.
        begun, dash = self._folded[True][int((self._folded[False][:, 0] < 0.5).argmax()) :], _SYMBOLS.index("-")
        begun[:, 0] += begun[:, dash]
        begun[:, dash] = 0

    def log_chance(self, text: str) -> float:
        """Of any text with the same gist."""
        labels = np.array([_SYMBOLS.index(symbol) for symbol in gist(text)], np.int64)
        return log_chance(self._folded[_is_number(text)], labels)

    def log_chance_as_spelt(self, text: str) -> float:
        labels = np.array([ALPHABET.index(character) + 1 for character in text], np.int64)
        return log_chance(self._chances, labels)

    @cached_property
    def text(self) -> str:
        """The likeliest path, or nothing if it has no letter or digit."""
        return self._spell(self._folded[False].argmax(axis=1))

    def alternatives(self, most: int = 4) -> list[str]:
        """The text again, each time with the second choice at one of its least certain steps."""
        folded = self._folded[False]
        ranked = np.argsort(folded, axis=1)
        best, second = ranked[:, -1], ranked[:, -2]
        doubt = folded[np.arange(len(folded)), second]
        texts = []
        for step in np.argsort(-doubt)[:most]:
            if doubt[step] > 0.05:
                path = best.copy()
                path[step] = second[step]
                texts.append(self._spell(path))
        return texts

    def _spell(self, path: NDArray[np.intp]) -> str:
        """Write out a path of symbols, choosing each one's case, and the spaces and marks between them."""
        allowed = self._chances * _FOLDS[False].T[path]
        written, start = [], 0
        for symbol, run in groupby(path.tolist()):
            steps = allowed[start : (start := start + len(list(run)))]
            picks = [int(steps.sum(axis=0).argmax())] if symbol else [k for k, _ in groupby(steps.argmax(axis=1))]
            written += [ALPHABET[k - 1] for k in picks if k]
        text = re.sub(" +", " ", "".join(written)).strip()
        return text if any(map(str.isalnum, text)) else ""
