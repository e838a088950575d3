"""The formats that a camera expects, such as a country's plates. They choose among readings, and make none up."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain, combinations, islice

import regex

from streamsr.core.plates import MAX_TEXT, plate_formats
from streamsr.core.text import normalized_text
from streamsr.recognize.words import log_priors

FORMAT_NATS = 3.0
"""A text that fits is taken to be twenty times likelier than one that does not."""
MAX_CHARACTERS, MAX_MATCHES, MAX_GUESSES = 40, 600, 4
MATCH_TIMEOUT_S = 0.005
"""Anyone can show a camera the text on which a pattern backtracks for ever."""

Patterns = list["regex.Pattern[str]"]


def _both_ways(*pairs: str) -> dict[str, str]:
    table: dict[str, str] = {}
    for a, b in map(tuple, pairs):
        table[a], table[b] = table.get(a, "") + b, table.get(b, "") + a
    return table


_SAME = _both_ways("O0", "I1")
_ALIKE = _both_ways("O0", "I1", "B8", "S5", "Z2", "G6", "D0", "Q0", "A4", "T7", "L1")


def _edits(text: str, place: int, swaps: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Other ways to write the text at one place: all up to the end of the change, and the rest."""
    head, character, tail = text[:place], text[place], text[place + 1 :]
    if character in " -.":
        yield head, tail
    elif character.isascii() and character.isalnum():
        others = character + swaps.get(character.upper(), "")
        yield from ((head + other, tail) for other in dict.fromkeys(others + others.swapcase()) if other != character)
        if head[-1:].isalnum():
            yield from ((head + gap, character + tail) for gap in " -")


class Formats:
    """This fits texts to a camera's patterns and plates."""

    def __init__(self, patterns: Sequence[str] = (), plates: Sequence[str] = ()) -> None:
        """Each pattern is a regular expression for a whole line. `plates` are the codes of countries."""
        self._plates = plate_formats(*plates) if plates else None
        self._patterns = [regex.compile(pattern) for pattern in patterns]
        self._matches_left = 0
        self.spelling: Callable[[str], str | None] = lru_cache(maxsize=1024)(self._spelling)
        """The text as a format writes it, if one does with the same normalized text."""

    def guesses(self, text: str) -> list[str]:
        """Texts that fit, and differ from this by characters that look alike. The readers must still vouch for them."""
        return [*islice(self._fitting(text, _ALIKE), MAX_GUESSES), *islice(self._plates_like(text), MAX_GUESSES)]

    def _plates_like(self, text: str) -> Iterator[str]:
        """A text that is already a plate gets no guess, as the readers have weighed it against its own rivals."""
        plates = self._plates
        if not plates or len(text) > MAX_TEXT or not any(map(str.isdigit, text)) or plates.has_layout(text):
            return
        swaps = [(place, other) for place, one in enumerate(text) for other in _ALIKE.get(one.upper(), "")]
        for changes in chain(zip(swaps), combinations(swaps, 2)):
            changed = dict(changes)
            if plates.has_layout(guess := "".join(changed.get(place, one) for place, one in enumerate(text))):
                yield guess

    def _spelling(self, text: str) -> str | None:
        same = (spelt for spelt in self._fitting(text, _SAME) if normalized_text(spelt) == normalized_text(text))
        if (spelt := next(same, None)) or not (self._plates and self._plates.has_layout(text)):
            return spelt
        plate = None if self._plates.may_be_a_row(text) else self._plates.fit(text)
        return plate.text if plate and normalized_text(plate.text) == normalized_text(text) else text

    def _fitting(self, text: str, swaps: Mapping[str, str]) -> Iterator[str]:
        """Ways to write the text, each with other normalized text, fewest changes first. Words are left alone."""
        if not self._patterns or len(text) > MAX_CHARACTERS:
            return
        self._matches_left, normalized_texts = MAX_MATCHES, set()
        editable = any(map(str.isdigit, text)) or not any(log_priors(text))
        for spelt, patterns in chain([(text, self._patterns)], self._variants(text, swaps) if editable else ()):
            if self._matching(patterns, spelt, partial=False) and normalized_text(spelt) not in normalized_texts:
                normalized_texts.add(normalized_text(spelt))
                yield spelt

    def _variants(self, text: str, swaps: Mapping[str, str]) -> Iterator[tuple[str, Patterns]]:
        """A breadth-first search. Each variant comes with the patterns that its changed part can begin."""
        queue = deque([("", text, self._patterns)])
        while queue and self._matches_left > 0:
            settled, rest, patterns = queue.popleft()
            whole = settled + rest
            for place in range(len(settled), len(whole)):
                if not (patterns := self._matching(patterns, whole[:place], partial=True)):
                    break
                for head, tail in _edits(whole, place, swaps):
                    if possible := self._matching(patterns, head, partial=True):
                        queue.append((head, tail, possible))
                        yield head + tail, possible

    def _matching(self, patterns: Patterns, text: str, partial: bool) -> Patterns:
        self._matches_left -= len(patterns)
        if self._matches_left < 0:
            return []
        try:
            return [one for one in patterns if one.fullmatch(text, partial=partial, timeout=MATCH_TIMEOUT_S)]
        except (TimeoutError, MemoryError):
            self._matches_left = 0
            return []
