"""Finds the numbers in a line. What could be read two ways gives none."""

import re
from collections.abc import Iterator

import regex

from streamsr.core.text import canonical

_TIDYING = (
    (regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}]"), "_ "),
    (regex.compile(r"(?<=\pL\d*):"), ": "),
    # A colon ends a label, as in ZONE 1:85, unless it is part of a time. The label's own number is not a value.
    (regex.compile(r"(?<![\w.,:/-])\d+ ?:(?![0-5]\d(?![.,]?\d)|\d\d:)(?=.*\d)"), "_: "),
    (regex.compile(r"(?<=(^|[:=(]) *-) +|(?<=\d) (?=\.\d)|(?<=(?<![\d.,])\d+\.) (?=\d)"), ""),
    (regex.compile(r"(?<=(?<![\w.,]|\d[:/-])[1-9]\d{0,2}([ '\u2019]\d{3})*)[ '\u2019](?=\d{3}(?!\d))"), ""),
)
_NUMBER = re.compile(
    r"(?<![\w.,-])(?<!\d[:/])(?<!- )"  # It is not in a code, date or time, or after a doubtful dash.
    r"-?[.,]?\d(?:[\d.,]*\d)?"
    r"(?![.,:/-]?\d|[^\W\d]+\d(?<![mM][23])|O(?![zZhH])|[oI]\b)"  # A unit may follow, but 1O5 is neither 1 nor 5.
)


def numbers(text: str, decimal_comma: bool) -> Iterator[float]:
    """Only a lone mark before exactly three digits is in doubt, and `decimal_comma` settles it."""
    text = canonical(regex.sub(r"\p{No}", "°", text))  # NFKC would turn ² and ½ into digits.
    for pattern, replacement in _TIDYING:
        text = pattern.sub(replacement, text)
    for number in _NUMBER.findall(text):
        marks = re.findall("[.,]", number)
        groups = marks[0] if len(marks) > 1 else "." if decimal_comma else ","
        if re.fullmatch(rf"-?[1-9]\d{{0,2}}([{groups}]\d{{3}})+((?![{groups}])[.,]\d+)?", number):
            number = number.replace(groups, "")
        number = number.replace(",", ".")
        if number.count(".") < 2 and len(number) < 100:
            yield float(number)
