"""Normalized text, which is the one idea of the same text that confidence, lists, cooldowns and search share.

Tiny text cannot show case, spaces, O against 0, or I against 1. Punctuation counts only as a number's point or sign.
"""

import re
import string
import unicodedata
from enum import IntEnum
from functools import lru_cache

import regex

MAX_JOINED = 4
"""Up to this many neighbouring lines of a block are also compared as one text."""

_LOOKALIKES = str.maketrans("OI", "01")
_CHARACTER = regex.compile(r"([^\p{L}\p{M}\p{N}]*)([\p{L}\p{M}\p{N}])")
"""The vowel signs of Indian scripts are marks to Unicode, and count as letters here."""
_NUMBER = re.compile(r"(?<![^\W_])(?=[OoI.,]*\d)[\dOoI.,]+")
_DASH = regex.compile(r"[\p{Pd}\N{MINUS SIGN}]")
_INVISIBLE = regex.compile(r"\p{Default_Ignorable_Code_Point}")
_PLAIN = re.compile(r"[^-.,\x80-\U0010ffff]*")
_PLAIN_SYMBOLS = str.maketrans(
    "OI", "01", "".join(set(map(chr, range(128))) - set(string.ascii_letters + string.digits))
)


class Gap(IntEnum):
    """A gap is the kind of place between two symbols, which decides the marks that count there."""

    ANY = 0
    DIGITS = 1
    BEFORE_NUMBER = 2
    NUMBERS = 3


COUNTED = {Gap.ANY: "", Gap.DIGITS: ".,", Gap.BEFORE_NUMBER: "-.", Gap.NUMBERS: "-."}
"""The marks that change the meaning in each kind of gap."""


def symbols(characters: str) -> str:
    """Returns one symbol for each character, so ß does not become SS."""
    return characters.replace("ß", "ẞ").upper().translate(_LOOKALIKES)


def _gap_before_digit(between: str, first: bool, after_digit: bool) -> Gap:
    head, space, tail = between.rpartition(" ")
    if after_digit:
        return Gap.NUMBERS if space else Gap.DIGITS
    marks = set(COUNTED[Gap.BEFORE_NUMBER])
    # A dash that touches a letter is part of a code, and a mark with a space after it is punctuation.
    apart = bool(space or set(between) & set(":=(")) and not (marks & set(head) and not marks & set(tail))
    return Gap.BEFORE_NUMBER if first or apart else Gap.ANY


@lru_cache(maxsize=4096)
def parse(text: str) -> tuple[str, tuple[Gap, ...]]:
    """The normalized text, and the gap before each of its symbols and after the last."""
    written, gaps, after_digit = "", [], False
    for between, character in _CHARACTER.findall(_NUMBER.sub(lambda number: symbols(number[0]), text)):
        gap = _gap_before_digit(between, not written, after_digit) if character.isdigit() else Gap.ANY
        marks = "".join(mark for mark in between if mark in COUNTED[gap])
        written += marks + symbols(character)
        gaps += [gap] * (len(marks) + len(symbols(character)))
        after_digit = character.isdigit()
    return written, (*gaps, Gap.ANY)


def canonical(text: str) -> str:
    """Spells each character in one way: accents composed, full-width forms narrow, and every dash a hyphen."""
    return text if text.isascii() else _DASH.sub("-", unicodedata.normalize("NFKC", _INVISIBLE.sub("", text)))


@lru_cache(maxsize=4096)
def normalized_text(text: str) -> str:
    """Two texts are the same if this is. It is empty for a text with no letter or digit."""
    if _PLAIN.fullmatch(text):  # No mark can count, and a long list or journal is mostly such texts.
        return text.upper().translate(_PLAIN_SYMBOLS)
    return parse(canonical(text))[0]


def unmarked(text: str) -> str:
    """The normalized text without its points and signs."""
    return "".join(filter(str.isalnum, normalized_text(text)))
