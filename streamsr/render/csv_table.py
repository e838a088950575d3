"""Writes CSV that is safe to open in a spreadsheet: text stays text, and numbers stay numbers."""

import csv
import re
from collections.abc import Mapping, Sequence
from typing import TextIO

from streamsr.core.redact import printable

_FORMULA = re.compile(r"(?:^|(?<=[;,]))(?=[\s\"]*[-=+@\uff1d\uff0b\uff20\uff0d])")
"""A formula may also begin after a separator, since spreadsheets in some countries split cells at semicolons."""


class CsvTable:
    """This writes a header, and then each row as it is added."""

    def __init__(self, file: TextIO, columns: Sequence[str]) -> None:
        self._writer, self._columns = csv.writer(file), columns
        self._writer.writerow(map(_cell, columns))

    def add(self, row: Mapping[str, object]) -> None:
        """A column that the row lacks is left empty, as is None. The items of a list are joined by ` | `."""
        self._writer.writerow(_cell(row.get(column)) for column in self._columns)


def _cell(value: object) -> object:
    if isinstance(value, list | tuple):
        value = " | ".join(map(str, value))
    return _FORMULA.sub("'", printable(value)) if isinstance(value, str) else value
