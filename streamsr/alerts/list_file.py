"""Reads a list file, which is plain text or CSV. Every row is an entry, is reported as skipped, or is an error.

1. The delimiter is the one that is in most rows.
2. The header is the first row that names the text's column, as `Plate` or `Text` does. Rows above it are titles.
3. With no header, every row is an entry, and the text is the first column.
4. Where the file could mean two things, it is refused, and the message names the key that settles it.
"""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from streamsr.core.text import normalized_text
from streamsr.errors import InputError

MAX_CHARACTERS, MAX_COLUMNS, MAX_CELL = 50_000_000, 100, 2000
MAX_TITLE_ROWS, SAMPLE_ROWS = 18, 200

_SUFFIX = r"([ _.]*(num(bers?)?|no|nr|#|text|id))?[.:]?"
_TEXT_HEADING = re.compile(
    r"((licen[cs]e|number|vehicle|car|reg(istration)?|kfz)[ _.-]*)*"
    r"(plates?|reg(istrations?)?|vr[mn]|licen[cs]es?|texts?|watchlist"
    rf"|kennzeichen|kenteken|immatriculation|plaque|matr[ií]cula|placa|targa){_SUFFIX}",
    re.IGNORECASE,
)
"""Such a cell heads the text's column, wherever it stands."""
_OTHER_HEADING = re.compile(
    r"((vehicle|car|container|serial)[ _.]*)?"
    rf"(tags?|num(bers?)?|no|codes?|ids?|names?|words?|signs?|entry|values?|vehicles?|containers?){_SUFFIX}",
    re.IGNORECASE,
)
"""Such a cell shows a header only if it is the first cell of the table."""
_ROUNDED = re.compile(r"\d[.,]\d+E\+\d\d")


class Row(NamedTuple):
    """A row is the cells that start on one line of the file, which counts from 1."""

    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    @property
    def filled(self) -> list[int]:
        return [column for column, cell in enumerate(self.cells) if cell]


@dataclass(eq=False)
class ListFile:
    """A list file holds the entries of one list, and an account of the rows that are not entries."""

    column: int
    headings: list[str]
    skipped: list[Row]
    """These are the titles, the header, and the rows with no text in the column."""
    entries: dict[str, list[list[str]]] = field(default_factory=dict)
    """Each normalized text has the cells of every row that lists it."""

    def describe(self, rows: list[list[str]]) -> tuple[str, dict[str, str]]:
        """Returns an entry as it is written, and its other columns. Where its rows differ, their cells are joined."""
        others: dict[str, str] = {}
        for column in range(max(map(len, rows))):
            heading = self.headings[column] if column < len(self.headings) else ""
            cell = "; ".join(dict.fromkeys(cells[column] for cells in rows if cells[column:] and cells[column]))
            if column != self.column and (cell or heading):
                others[heading if heading and heading not in others else str(column + 1)] = cell
        return rows[0][self.column], others

    def summary(self) -> str:
        """Accounts for every row, for `streamsr check`."""
        parts = [f"entries: {len(self.entries)}"]
        parts += [f"the first is {self.describe(first)[0]!r}" for first in islice(self.entries.values(), 1)]
        if repeats := sum(map(len, self.entries.values())) - len(self.entries):
            parts.append(f"rows merged with an earlier one of the same text: {repeats}")
        if self.skipped:
            shown = ", ".join(f"line {row.line} ({row.cells[row.filled[0]]!r})" for row in self.skipped[:8])
            parts.append(f"rows that are not entries: {len(self.skipped)}, from {shown}")
        return "; ".join(parts)


def read_list(path: Path, column: str | int | None = None, header_row: int | None = None) -> ListFile:
    """Raises InputError."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            return _parse(file.read(MAX_CHARACTERS + 1), column, header_row)
    except OSError as error:
        cause = str(error.strerror)
    except UnicodeDecodeError:
        cause = "not UTF-8 text; save it as CSV UTF-8"
    except ValueError as error:
        cause = str(error)
    raise InputError(f"{path}: {cause}")


def _parse(text: str, column: str | int | None, header_row: int | None) -> ListFile:
    if len(text) > MAX_CHARACTERS:
        raise ValueError("too large; the limit is 50 MB")
    if "\0" in text:
        raise ValueError("not UTF-8 text; save it as CSV UTF-8")
    if not (rows := _rows(text, _delimiter(text))):
        raise ValueError("nothing in it; to have a list with no entries, leave a heading such as: text")
    start = _first_entry(rows, column) if header_row is None else sum(row.line <= header_row for row in rows)
    header = rows[start - 1] if start else Row(0, [])
    index = _text_column(header, rows[start : start + SAMPLE_ROWS], column)
    if header_row is None and not isinstance(column, str):
        _require_clear_start(rows[:SAMPLE_ROWS], start, index)
    found = ListFile(index, header.cells if len(header.filled) > 1 else [], rows[:start])
    for row in rows[start:]:
        if _ROUNDED.fullmatch(cell := row.cell(index)):
            raise ValueError(f"line {row.line}: a spreadsheet has rounded {cell}; format that column as text")
        if "\n" in cell or "\r" in cell:
            raise ValueError(f"line {row.line}: an entry runs over several lines; is a quotation mark missing?")
        if normalized := normalized_text(cell):
            found.entries.setdefault(normalized, []).append(row.cells)
        elif len(row.filled) == 1 and not cell and _is_code(row.cells[row.filled[0]]):
            raise ValueError(
                f"line {row.line}: an entry seems to be in the wrong column; move it to column {index + 1}"
            )
        else:
            found.skipped.append(row)
    if not found.entries and any(len(row.filled) > 1 or not row.cell(index) for row in rows[start:]):
        raise ValueError(f"no row has a text in column {index + 1}; name the right one in the rule's column")
    return found


def _first_entry(rows: list[Row], column: str | int | None) -> int:
    """Returns the index of the row below the header, or 0 if there is no header."""
    top = rows[:MAX_TITLE_ROWS]
    if isinstance(column, str):
        for index, row in enumerate(top):
            if column.strip().casefold() in map(str.casefold, row.cells):
                return index + 1
        raise ValueError(f"no column is headed {column!r}")
    is_table = 2 * sum(len(row.filled) > 1 for row in top) >= len(top) or len(top[-1].filled) > 1
    for index, row in enumerate(top):
        if is_table and len(row.filled) == 1:  # This is a title, if a header follows.
            continue
        if any(map(_is_code, row.cells)):
            break
        is_first = is_table or index == 0
        if any(map(_TEXT_HEADING.fullmatch, row.cells)) or (
            is_first and _OTHER_HEADING.fullmatch(row.cells[row.filled[0]])
        ):
            below = rows[index + 1].cells if rows[index + 1 :] else []
            if not any(map(_TEXT_HEADING.fullmatch, below)):  # In `Vehicles` above `Plate`, the first is a title.
                return index + 1
        elif is_table:
            break
    return 0


def _text_column(header: Row, rows: list[Row], column: str | int | None) -> int:
    if isinstance(column, str):
        if column.strip().casefold() not in (headings := [cell.casefold() for cell in header.cells]):
            raise ValueError(f"no column is headed {column!r}")
        return headings.index(column.strip().casefold())
    if column is not None:
        if not 0 < column <= max(len(row.cells) for row in (header, *rows)):
            raise ValueError(f"it has no column {column}; they count from 1")
        return column - 1
    first = header.filled[0] if len(header.filled) > 1 or not rows else min(row.filled[0] for row in rows)
    named = [index for index, cell in enumerate(header.cells) if _TEXT_HEADING.fullmatch(cell)]
    if first in named or len(named) == 1:
        return named[0]
    if named:
        raise ValueError(f"line {header.line}: two headings could be the text's; name one in the rule's column")
    numbered = all(row.cell(first).rstrip(".") == str(number) for number, row in enumerate(rows, 1))
    if numbered and any(len(row.filled) > 1 for row in rows):
        raise ValueError("its first column seems to number the rows; name the text's column in the rule's column")
    if not header.cells and len(rows) == 1 and sum(map(_is_code, rows[0].cells)) == len(rows[0].filled) > 1:
        raise ValueError("its only line seems to hold several entries; put each on its own line, or set column = 1")
    return first


def _require_clear_start(rows: list[Row], start: int, column: int) -> None:
    """Refuses a title that could be an entry, and a first entry that could be a header."""
    for title in rows[: max(0, start - 1)]:
        if _is_code(title.cell(column)):
            raise ValueError(
                f"line {title.line} could be a title or an entry; move it below the headings,"
                f" or set header_row = {rows[start - 1].line}"
            )
    table = [row for row in rows if len(row.filled) > 1]
    if start or not table[1:] or any(map(str.isdigit, "".join(table[0].cells))):
        return
    if all(any(map(str.isdigit, row.cell(column))) for row in table[1:]):
        raise ValueError(
            f"line {table[0].line} could be headings or an entry;"
            f" set header_row = {table[0].line}, or 0 if it is an entry"
        )


def _is_code(cell: str) -> bool:
    """Returns whether a cell looks like a plate: short, with letters and digits, and with no long word."""
    return len(cell) <= 12 and not re.search(r"[^\W\d]{4}", cell) and bool(re.match(r"(?=.*\d)(?=.*[^\W\d])", cell))


def _delimiter(text: str) -> str:
    """Of two that are in as many rows, the one that more often comes first is chosen."""
    if named := re.match(r"sep=([,;\t|])\s*[\r\n]", text):
        return named[1]
    lines = [line for line in islice(io.StringIO(text, newline=None), SAMPLE_ROWS) if not _is_comment(line)]
    lines = [re.sub(r'"[^"]*"', "x", line.strip()) for line in lines]
    firsts = Counter(found[0] for line in lines if (found := re.search(r"[,;\t|]", line)))
    return max(",;\t|", key=lambda delimiter: (sum(delimiter in line for line in lines), firsts[delimiter]))


def _is_comment(line: str) -> bool:
    return re.match(r"\s*#( |#)|sep=", line) is not None


def _rows(text: str, delimiter: str) -> list[Row]:
    text = re.sub(rf'" +(?=[{delimiter}\r\n]|$)', '"', text)  # People type a space after a closing quotation mark.
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True)
    rows, line = [], 1
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            cells = [re.split(r"\s#\s", cells[0])[0].strip()] if len(cells) == 1 else cells
            if any(cells[MAX_COLUMNS:]) or max(map(len, cells), default=0) > MAX_CELL:
                raise ValueError(f"line {line}: the limit is {MAX_COLUMNS} columns of {MAX_CELL} characters")
            if any(cells) and not _is_comment(cells[0]):
                rows.append(Row(line, cells[:MAX_COLUMNS]))
            line = reader.line_num + 1
    except csv.Error:
        raise ValueError(f"line {line}: a quotation mark is missing or out of place") from None
    return rows
