"""What must match for two readings to be the same, and for a confidence to come true.

Tiny text cannot show case, spaces, O against 0, or I against 1. Marks count only as a number's point or sign.
"""

import re
from enum import IntEnum
from functools import lru_cache

_LOOKALIKES = str.maketrans("OI", "01")
_CHARACTER = re.compile(r"([\W_]*)([^\W_])")
_BEFORE_NUMBER = re.compile(r"(^[\W_]*|[^\W\d]{4}\W* |[:=] ?)[-+.$£€]*$")
"""After a short group of letters, a dash is as often part of a code."""


class Gap(IntEnum):
    """What lies between two symbols."""

    ANY = 0
    DIGITS = 1
    BEFORE_NUMBER = 2


COUNTED = {Gap.ANY: "", Gap.DIGITS: ".,", Gap.BEFORE_NUMBER: "-."}
"""The marks that change the meaning in each kind of gap."""


def symbols(characters: str) -> str:
    """One for each character. In capitals, ß would become two."""
    return characters.replace("ß", "ẞ").upper().translate(_LOOKALIKES)


@lru_cache(maxsize=4096)
def parse(text: str) -> tuple[str, tuple[Gap, ...]]:
    """The gist, and the gap before each of its symbols and after the last."""
    written, gaps, previous = "", [], ""
    for match in _CHARACTER.finditer(text):
        between, character = match.groups()
        gap = Gap.ANY
        if character.isdigit() and previous.isdigit():
            gap = Gap.DIGITS
        elif character.isdigit() and _BEFORE_NUMBER.search(text[max(0, match.start() - 4) : match.start(2)]):
            gap = Gap.BEFORE_NUMBER
        marks = "".join(mark for mark in between if mark in COUNTED[gap])
        written += marks + symbols(character)
        gaps += [gap] * (len(marks) + 1)
        previous = character
    return written, (*gaps, Gap.ANY)


def gist(text: str) -> str:
    return parse(text)[0]
