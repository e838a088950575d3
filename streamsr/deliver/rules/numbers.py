"""Finds the numbers in a line."""

import re
from collections.abc import Iterator

# A code, a date or a time holds none. Nor does 1O5, which is neither 1 nor 5. A unit may follow.
_NUMBER = re.compile(
    r"(?:(?<![\w.,-])-|^- |(?<![\w.,-])(?<!\d[:/]))[.,]?\d(?:[\d.,]*\d)?(?![Oo]\b|[.,:/-]?\d|[^\W\d]+\d(?<![mM][23]))"
)


def numbers(text: str, decimal_comma: bool) -> Iterator[float]:
    """Only a mark before exactly three digits is in doubt, and `decimal_comma` settles it."""
    groups = "." if decimal_comma else ","
    for found in _NUMBER.findall(text.replace("\N{MINUS SIGN}", "-").replace("\N{EN DASH}", "-")):
        number = found.replace(" ", "")
        if re.fullmatch(rf"-?[1-9]\d{{0,2}}([{groups}]\d{{3}})+((?![{groups}])[.,]\d+)?", number):
            number = number.replace(groups, "")
        number = number.replace(",", ".")
        if number.count(".") < 2 and len(number) < 100:
            yield float(number)
