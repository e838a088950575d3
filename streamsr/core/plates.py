"""The formats of number plates, which tell a plate from other lettering and say how it is written."""

import re
import string
import tomllib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from itertools import accumulate, product
from pathlib import Path
from typing import Any, NamedTuple

from streamsr.core.text import canonical, symbols

ANY = "ANY"
GENERAL = {
    # A plate has a digit and a letter that cannot be taken for one. It is not a word with a number, as GATE 2 is.
    ANY: re.compile(r"(?=.*[2-9]|.*\d\d)(?=.*[^\W\dOI])(?![A-Z]{4}\d\d?$)(?!.*[A-Z]{5}).{5,10}"),
    "US": re.compile(r"(?=.*\d)(?=.*[^\W\dOI])(?![A-Z]{4}\d$)(?!.*[A-Z]{5}).{5,8}|\d{5,6}"),
}
"""These rules stand in for layouts. The United States has hundreds of those."""
MAX_ROW, MAX_GROUPS, MAX_TEXT = 6, 4, 24
"""One row of a plate that has two is at most so long. A plate has at most so many groups of characters."""

_DATA = Path(__file__).parents[1] / "models" / "plates.toml"
_CLASSES = {
    "L": string.ascii_uppercase,
    "D": string.digits,
    "N": string.digits[1:],
    "X": string.ascii_uppercase + string.digits,
}
_PLACE = re.compile(r"([- ]?)([LDNX]|\[[^]]+\])(\?|\{\d(?:,\d)?\})?")
_GAP = re.compile(r"[-\s.:·•*|_]+")
_TWINS = str.maketrans("O0I1", "0O1I")


class Plate(NamedTuple):
    """A plate is a text as the format that it fits writes it."""

    text: str
    country: str | None
    """None if it fits only the rule for any country."""
    cost: float
    """This grows with each way in which what was read differs from the format, and with the format's rarity."""


class _Mask(NamedTuple):
    """A mask is a layout with each repeat settled."""

    places: tuple[str, ...]
    gaps: dict[int, str]
    """Each gap's mark, by the number of characters before it."""
    country: str
    rank: int
    is_current: bool


@cache
def countries() -> dict[str, dict[str, Any]]:
    """Each country that has layouts, by its ISO 3166 code."""
    return tomllib.loads(_DATA.read_text(encoding="utf-8"))


def _masks(country: str) -> Iterator[_Mask]:
    current, older = countries()[country]["layouts"], countries()[country].get("older", [])
    for rank, layout in enumerate([*current, *older]):
        marks, kinds, repeats = zip(*_PLACE.findall(layout), strict=True)
        allowed = [_CLASSES.get(kind) or kind[1:-1].replace("A-Z", _CLASSES["L"]) for kind in kinds]
        bounds = [[0, 1] if repeat == "?" else list(map(int, re.findall(r"\d", repeat))) or [1] for repeat in repeats]
        for counts in product(*(range(bound[0], bound[-1] + 1) for bound in bounds)):
            places = tuple(one for one, count in zip(allowed, counts, strict=True) for _ in range(count))
            gaps = {start: mark for start, mark in zip(accumulate(counts, initial=0), marks, strict=False) if mark}
            if len(places) <= countries()[country].get("longest", MAX_TEXT):
                yield _Mask(places, gaps, country, rank, layout in current)


def _split(rows: Sequence[str]) -> tuple[str, set[int]]:
    """Returns the characters, and how many come before each gap. There are none if it is not written as plates are."""
    text = canonical(" ".join(rows))
    groups = [group for group in _GAP.split(text.upper()) if group]
    # A few capitals, such as O, S and Z, look like their small letters.
    is_prose = sum(character in "abdefghmnqrt" for character in text) > 1
    if is_prose or len(text) > MAX_TEXT or not "".join(groups).isalnum():
        return "", set()
    return "".join(groups), set(accumulate(map(len, groups[:-1])))


def _spelt(characters: str, places: Sequence[str]) -> str | None:
    """Only O and 0, and I and 1, may be exchanged: they are the same text."""
    spelt = ""
    for character, allowed in zip(characters, places, strict=True):
        if character not in allowed and (character := character.translate(_TWINS)) not in allowed:
            return None
        spelt += character
    return spelt


def _written(characters: str, gaps: dict[int, str]) -> str:
    return "".join(gaps.get(place, "") + character for place, character in enumerate(characters))


class PlateFormats:
    """These are the formats of the plates that one camera expects."""

    def __init__(self, codes: Sequence[str]) -> None:
        """Each code is a country's, or ANY."""
        self._general = [code for code in codes if code in GENERAL]
        self._masks: dict[int, list[_Mask]] = defaultdict(list)
        self._rows: dict[int, set[tuple[tuple[str, ...], bool]]] = defaultdict(set)
        """Each row has its places, and whether its layout is current. They are by their lengths."""
        for mask in (mask for code in codes if code not in GENERAL for mask in _masks(code)):
            self._masks[len(mask.places)].append(mask)
            for row in (row for gap in mask.gaps for row in (mask.places[:gap], mask.places[gap:])):
                self._rows[len(row)].add((row, mask.is_current))
        self.fit = lru_cache(maxsize=1024)(self._fit)

    def may_be_a_row(self, text: str) -> bool:
        """Whether the text could be one row of a plate that has two."""
        characters, _ = _split([text])
        return 0 < len(characters) <= MAX_ROW and (bool(self._general) or self._is_row(characters))

    def has_layout(self, text: str) -> bool:
        """Whether the text is a plate by a country's current layout, or the greater part of one."""
        characters, _ = _split([text])
        is_plate = any(
            _spelt(characters, mask.places) for mask in self._masks.get(len(characters), ()) if mask.is_current
        )
        return is_plate or (3 <= len(characters) <= MAX_ROW and self._is_row(characters, only_current=True))

    def _is_row(self, characters: str, only_current: bool = False) -> bool:
        rows = self._rows.get(len(characters), ())
        return any(_spelt(characters, row) for row, is_current in rows if is_current or not only_current)

    def _fit(self, *rows: str) -> Plate | None:
        """Returns the plate that these rows make, if any. A gap that is in doubt is left out."""
        characters, gaps = _split(rows)
        if len(gaps) >= MAX_GROUPS + len(rows) - 1 or not any(map(str.isdigit, symbols(characters))):
            return None
        fits = []
        for mask in self._masks.get(len(characters), ()):
            if spelt := _spelt(characters, mask.places):
                changes = sum(old != new for old, new in zip(characters, spelt, strict=True))
                misplaced, unseen = len(gaps - mask.gaps.keys()), len(mask.gaps.keys() - gaps)
                fits.append((misplaced + 0.5 * unseen + 0.3 * changes + 0.1 * mask.rank, spelt, mask))
        # A word such as OIL becomes a plate only by exchanges, which need a real digit beside them.
        if fits and any(map(str.isdigit, characters)):
            cost, spelt, best = min(fits, key=lambda fit: fit[0])
            tied = [mask for other, same, mask in fits if (other, same, mask.country) == (cost, spelt, best.country)]
            agreed = {gap: mark for gap, mark in best.gaps.items() if all(gap in mask.gaps for mask in tied)}
            return Plate(_written(spelt, agreed), best.country, cost)
        if len(rows) == 1 or all(map(self.may_be_a_row, rows)):
            for code in (code for code in self._general if GENERAL[code].fullmatch(characters)):
                return Plate(_written(characters, dict.fromkeys(gaps, " ")), None if code == ANY else code, 2.0)
        return None


@lru_cache(maxsize=64)
def plate_formats(*codes: str) -> PlateFormats:
    return PlateFormats(codes)


def differ_by_a_gap(plate: str, country: str | None, other: str) -> bool:
    """Whether another text with a plate's characters is another plate of its country, as GN Z 696 is to G NZ 696."""
    if not country or country in GENERAL or not (fitted := plate_formats(country).fit(other.upper())):
        return False
    first, second = _split([plate])[1], _split([fitted.text])[1]
    return bool(first - second and second - first)
