"""Looks texts up in a list, and reloads the list when its file changes."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from streamsr.alerts.list_file import ListFile, read_list
from streamsr.core.plates import differ_by_a_gap
from streamsr.core.text import normalized_text
from streamsr.errors import InputError

MIN_RIGHT = 3
"""A near match has at least this many characters more than its allowance of wrong ones."""


class Listed(NamedTuple):
    """This is the entry that a text matched, in the fields that an alert has for it."""

    listed: str
    columns: dict[str, str]
    exact: bool


class Watchlist:
    """A watchlist is the last good version of a list file."""

    def __init__(self, path: Path, column: str | int | None, header_row: int | None) -> None:
        """Raises InputError."""
        self.path, self._layout = path, (column, header_row)
        self.fault: str | None = None
        """This says why the last edit was refused."""
        self._seen = self._loaded = self._signature()
        self._version = self._read()

    @property
    def file(self) -> ListFile:
        return self._version[0]

    def find(self, text: str, near: int, country: str | None = None) -> Listed | None:
        """If the text is a plate of a `country`, an entry with its gap in another place may be another plate."""
        (file, nearest), normalized = self._version, normalized_text(text)
        rows = file.entries.get(normalized, ())
        if rows := [cells for cells in rows if not differ_by_a_gap(text, country, cells[file.column])]:
            return Listed(*file.describe(rows), exact=True)
        edits = min(near, len(normalized) - MIN_RIGHT)
        found = nearest(normalized, edits) if edits > 0 else None
        return Listed(*file.describe(file.entries[found]), exact=False) if found else None

    def reload(self) -> bool:
        """Reads a file that has changed, once it is the same in two calls, since it may be half saved before that."""
        before, self._seen = self._seen, self._signature()
        if self._seen != before or self._seen == self._loaded:
            return False
        self._loaded = self._seen
        try:
            self._version, self.fault = self._read(), None
        except InputError as error:
            self.fault = str(error)
        return True

    def _read(self) -> tuple[ListFile, Callable[[str, int], str | None]]:
        """Returns the file with its search for near matches, so that one assignment in a thread replaces both."""
        file = read_list(self.path, *self._layout)
        texts, lengths = list(file.entries), set(map(len, file.entries))

        @lru_cache(maxsize=4096)
        def nearest(normalized: str, edits: int) -> str | None:
            if not any(abs(length - len(normalized)) <= edits for length in lengths):
                return None
            found = process.extractOne(normalized, texts, scorer=Levenshtein.distance, score_cutoff=edits)
            return found[0] if found else None

        return file, nearest

    def _signature(self) -> tuple[int, ...]:
        try:
            found = self.path.stat()
        except OSError:
            return ()
        return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
