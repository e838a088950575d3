"""Reads a list as a spreadsheet or a person saved it."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from streamsr.core.folding import fold
from streamsr.errors import InputError

MAX_CHARACTERS, MAX_COLUMNS, MAX_CELL = 50_000_000, 100, 2000
MAX_HEAD_ROWS, SAMPLE_ROWS = 6, 200

_HEADING = re.compile(
    r"((licen[cs]e|number|vehicle|car|reg(istration)?|container|serial)[ _.]*)*"
    r"(plates?|reg(istrations?)?|vrm|licen[cs]es?|tags?|num(bers?)?|no|texts?|codes?|ids?|names?|words?|signs?|entry"
    r"|values?|vehicles?|watchlist|kennzeichen|kenteken|immatriculation|plaque|matr[ií]cula|placa|targa)"
    r"([ _]*(num(bers?)?|no|nr|#|text|id))?[.:]?",
    re.IGNORECASE,
)
_OTHER_HEADING = re.compile(r"plate|name|notes?|description|comments?", re.IGNORECASE)
_DATED = re.compile(r"\b\d{1,4}([-/.])\d\d?\1(19|20)\d\d\b|\b20\d\d-\d\d-\d\d|[^\W\d]{4} 20\d\d$")
_ROUNDED = re.compile(r"\d[.,]\d+E\+\d\d")


class Row(NamedTuple):
    line: int
    cells: list[str]


@dataclass(eq=False)
class Sheet:
    entries: dict[str, list[str]]
    """The cells of each row, by its folded text."""
    column: int
    names: list[str]
    skipped: list[str]
    """The titles and headings above the entries."""

    @cached_property
    def nearest(self) -> Callable[[str, int], str | None]:
        """The folded entry that is fewest edits from a folded text, up to so many."""
        texts = list(self.entries)
        lengths = set(map(len, texts))

        @lru_cache(maxsize=4096)
        def nearest(folded: str, edits: int) -> str | None:
            if not any(abs(length - len(folded)) <= edits for length in lengths):
                return None
            found = process.extractOne(folded, texts, scorer=Levenshtein.distance, score_cutoff=edits)
            return found[0] if found else None

        return nearest

    def describe(self, folded: str) -> tuple[str, dict[str, str]]:
        """An entry as it is written, and its other columns. One with no heading goes by its number."""
        cells, others = self.entries[folded], dict[str, str]()
        for place, cell in enumerate(cells):
            name = self.names[place] if place < len(self.names) else ""
            if place != self.column and (cell or name):
                others[name if name and name not in others else str(place + 1)] = cell
        return cells[self.column], others


def read_sheet(path: Path, column: str | int | None = None, header_row: int | None = None) -> Sheet:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            return _parsed(file.read(MAX_CHARACTERS + 1), column, header_row)
    except OSError as error:
        cause = str(error.strerror)
    except UnicodeDecodeError:
        cause = "not UTF-8 text; save it as CSV UTF-8"
    except ValueError as error:
        cause = str(error)
    raise InputError(f"{path}: {cause}")


def _parsed(text: str, column: str | int | None, header_row: int | None) -> Sheet:
    if len(text) > MAX_CHARACTERS:
        raise ValueError("too large; the limit is 50 MB")
    if "\0" in text:
        raise ValueError("not UTF-8 text; save it as CSV UTF-8")
    rows = _rows(text, _delimiter(text))
    if not rows:
        raise ValueError("nothing in it; to have a list with no entries, leave a heading such as: text")
    if isinstance(column, str):
        wanted = column.strip().casefold()
        named = (k for k, row in enumerate(rows[: MAX_HEAD_ROWS * 3]) if wanted in map(str.casefold, row.cells))
        if (heading := next(named, None)) is None:
            raise ValueError(f"no column is headed {column!r}")
        head, place = heading + 1, [cell.casefold() for cell in rows[heading].cells].index(wanted)
    else:
        place = _first_column(rows) if column is None else column - 1
        if not 0 <= place < max(len(row.cells) for row in rows):
            raise ValueError(f"it has no column {column}; they count from 1")
        head = _head_rows(rows, place) if header_row is None else sum(row.line <= header_row for row in rows)
    entries: dict[str, list[str]] = {}
    for line, cells in rows[head:]:
        if _ROUNDED.fullmatch(cell := _cell(cells, place)):
            raise ValueError(f"line {line}: a spreadsheet has rounded {cell}; format that column as text")
        if "\n" in cell or "\r" in cell:
            raise ValueError(f"line {line}: an entry runs over several lines; is a quotation mark missing?")
        if folded := fold(cell):
            entries.setdefault(folded, cells)
    names = rows[head - 1].cells if head and _filled(rows[head - 1]) > 1 else []
    return Sheet(entries, place, names, [next(filter(None, row.cells)) for row in rows[:head]])


def _delimiter(text: str) -> str:
    """The one that is in most rows, or else that most often comes first."""
    if named := re.match(r"sep=([,;\t|])\s*[\r\n]", text):
        return named[1]
    lines = [line for line in islice(io.StringIO(text, newline=None), SAMPLE_ROWS) if not _is_remark(line)]
    lines = [re.sub(r'"[^"]*"', "x", line.strip()) for line in lines]
    firsts = Counter(found[0] for line in lines if (found := re.search(r"[,;\t|]", line)))

    def merit(delimiter: str) -> tuple[int, int]:
        return sum(delimiter in line for line in lines), firsts[delimiter]

    return max(",;\t|", key=merit)


def _is_remark(line: str) -> bool:
    return re.match(r"\s*#(\s|#)|sep=", line) is not None


def _rows(text: str, delimiter: str) -> list[Row]:
    tidy = re.sub(rf'" +(?=[{delimiter}\r\n]|$)', '"', text)  # A space after a closing quotation mark.
    reader = csv.reader(io.StringIO(tidy, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True)
    rows, line = [], 1
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            cells = [re.split(r"\s#\s", cells[0])[0].strip()] if len(cells) == 1 else cells
            if any(cells[MAX_COLUMNS:]) or max(map(len, cells), default=0) > MAX_CELL:
                raise ValueError(f"line {line}: the limit is {MAX_COLUMNS} columns of {MAX_CELL} characters")
            if any(cells) and not _is_remark(cells[0]):
                rows.append(Row(line, cells[:MAX_COLUMNS]))
            line = reader.line_num + 1
    except csv.Error:
        raise ValueError(f"line {line}: a quotation mark is missing or out of place") from None
    return rows


def _cell(cells: list[str], place: int) -> str:
    return cells[place] if place < len(cells) else ""


def _filled(row: Row) -> int:
    return sum(map(bool, row.cells))


def _first_column(rows: list[Row]) -> int:
    """A title may stand to the left of the table."""
    table = [row for row in rows[:SAMPLE_ROWS] if _filled(row) > 1]
    table = table if 2 * len(table) >= len(rows[:SAMPLE_ROWS]) else rows[:SAMPLE_ROWS]
    return min(next(place for place, cell in enumerate(row.cells) if cell) for row in table)


def _head_rows(rows: list[Row], place: int) -> int:
    """How many of the first rows are titles and headings."""
    texts = [_cell(row.cells, place) for row in rows[:SAMPLE_ROWS]]
    wide = 2 * sum(_filled(row) > 1 for row in rows[:SAMPLE_ROWS]) >= len(texts)
    for head, text in enumerate(texts[:MAX_HEAD_ROWS]):
        if _is_code(text):
            # Above a list of codes, what is written as prose is none of them. BOSS may be a plate.
            codes = sum(map(_is_code, texts[head:])) >= 0.6 * len(texts[head:])
            return next((k for k in range(head) if not _is_prose(texts[k])), head) if codes else 0
        others = text and not re.search(r"\d", text) and any(map(_OTHER_HEADING.fullmatch, rows[head].cells))
        last = not _HEADING.fullmatch("".join(texts[head + 1 : head + 2]))
        if (_HEADING.fullmatch(text) or others) and last and (_filled(rows[head]) > 1 or not wide):
            return head + 1
    return 0


def _is_code(text: str) -> bool:
    short = len(text) <= 10 and not re.search(r"[a-z]{3}|^[A-Z][a-z]{2} ", text)
    plain = len(text) <= 24 and not re.search(r"\b[A-Z][a-z]+\b|[a-z]{4}", text)
    return bool(re.search(r"\d", text)) and not _DATED.search(text) and (short or plain)


def _is_prose(text: str) -> bool:
    if _DATED.search(text) or _HEADING.fullmatch(text) or not text:
        return True
    return not re.search(r"\d", text) and (len(text) > 10 or not (text.isupper() or text.islower()))
