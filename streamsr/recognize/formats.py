"""The formats that a camera expects, such as a country's plates. They choose among readings, and make none up."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import islice

import regex

from streamsr.recognize.gist import gist

FORMAT_NATS = 3.0
"""A text that fits is taken to be twenty times likelier than one that does not."""
MAX_CHARACTERS, MAX_STEPS, MAX_GUESSES = 40, 400, 4
MATCH_TIMEOUT_S = 0.02
"""Anyone can show a camera the text on which a pattern backtracks for ever."""


def _both_ways(*pairs: str) -> dict[str, str]:
    table: dict[str, str] = {}
    for a, b in map(tuple, pairs):
        table[a], table[b] = table.get(a, "") + b, table.get(b, "") + a
    return table


_SAME = _both_ways("O0", "I1")
_ALIKE = _both_ways("O0", "I1", "B8", "S5", "Z2", "G6", "D0", "Q0", "A4", "T7", "L1")


class Formats:
    def __init__(self, patterns: Sequence[str] = ()) -> None:
        """Each is a regular expression for a whole line."""
        self._patterns = [regex.compile(pattern) for pattern in patterns]
        self.spelling: Callable[[str], str | None] = lru_cache(maxsize=1024)(self._spelling)
        """The text as a format writes it, if one does with the same gist."""

    def guesses(self, text: str) -> list[str]:
        """Texts that fit, and differ from this by characters that look alike. The readers must still vouch for them."""
        return self._fitting(text, _ALIKE)

    def _spelling(self, text: str) -> str | None:
        return next((spelt for spelt in self._fitting(text, _SAME) if gist(spelt) == gist(text)), None)

    def _fitting(self, text: str, swaps: Mapping[str, str]) -> list[str]:
        try:
            return list(islice(self._search(text, swaps), MAX_GUESSES))
        except TimeoutError:
            return []

    def _search(self, text: str, swaps: Mapping[str, str]) -> Iterator[str]:
        """A depth-first search of the ways to write the text, the nearest to it first."""
        stack = [("", text)] if self._patterns and len(text) <= MAX_CHARACTERS else []
        for _ in range(MAX_STEPS):
            if not stack:
                return
            written, rest = stack.pop()
            if not rest and self._matches(written, partial=False):
                yield written
            elif rest:
                first = rest[0]
                if first.isalnum():
                    letters = dict.fromkeys(first + swaps.get(first.upper(), "") + first.swapcase())
                    gaps = ("", " ", "-") if written[-1:].isalnum() else ("",)
                    ways = [gap + letter for gap in gaps for letter in letters]
                else:
                    ways = [first, ""]
                stack += [(written + way, rest[1:]) for way in reversed(ways) if self._matches(written + way, True)]

    def _matches(self, text: str, partial: bool) -> bool:
        return any(one.fullmatch(text, partial=partial, timeout=MATCH_TIMEOUT_S) for one in self._patterns)
