"""A list that follows its file."""

from pathlib import Path
from typing import NamedTuple

from streamsr.alerts.list_file import read_sheet
from streamsr.core.folding import fold
from streamsr.errors import InputError

MIN_RIGHT = 3
"""A near match has at least this many characters more than its allowance of wrong ones."""


class Listed(NamedTuple):
    listed: str
    columns: dict[str, str]
    exact: bool


class Watchlist:
    def __init__(self, path: Path, column: str | int | None, header_row: int | None) -> None:
        """Raises InputError."""
        self.path, self._layout = path, (column, header_row)
        self.fault: str | None = None
        """Why the last edit was not taken."""
        self._seen = self._loaded = self._signature()
        self.sheet = read_sheet(path, *self._layout)

    def find(self, text: str, near: int) -> Listed | None:
        sheet, folded = self.sheet, fold(text)
        if folded in sheet.entries:
            return Listed(*sheet.describe(folded), exact=True)
        if (edits := min(near, len(folded) - MIN_RIGHT)) > 0:
            found = sheet.nearest(folded, edits)
            return Listed(*sheet.describe(found), exact=False) if found else None
        return None

    def refresh(self) -> bool:
        """Reads the file if it has changed and then stood still since the last call, as one half saved has not."""
        before, self._seen = self._seen, self._signature()
        if self._seen != before or self._seen == self._loaded:
            return False
        self._loaded = self._seen
        try:
            self.sheet, self.fault = read_sheet(self.path, *self._layout), None
        except InputError as error:
            self.fault = str(error)
        return True

    def _signature(self) -> tuple[int, ...]:
        try:
            found = self.path.stat()
        except OSError:
            return ()
        return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
