"""Lists the files that paths name, where a path may be a folder."""

import os
import re
import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from streamsr.errors import InputError

MAX_FILES = 1_000_000
_VIDEO_NAME = re.compile(r".*\.(mp4|m4v|mov|mkv|webm|avi|asf|wmv|flv|mpe?g|m2?ts|ts|ps|dav|h?26[45]|hevc)", re.I | re.S)


@dataclass(frozen=True, slots=True)
class Entry:
    """An entry is a file or a URL that is to be read."""

    path: str
    size: int
    """This is in bytes, and is 0 if it is unknown."""
    in_folder: bool

    @property
    def is_named_as_video(self) -> bool:
        return bool(_VIDEO_NAME.fullmatch(self.path))


@dataclass(slots=True)
class Listing:
    """A listing has what may be video, and accounts for the rest."""

    entries: list[Entry] = field(default_factory=list)
    passed_over: int = 0
    faults: list[str] = field(default_factory=list)
    """Each is a folder or a file that could not be examined, with the cause."""


def natural_order(name: str) -> str:
    """This key sorts `ch2` before `ch10`."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), name)


def list_files(paths: Iterable[str]) -> Listing:
    """Searches folders to any depth, by name. A file that several folders or links lead to is listed once."""
    listing, seen = Listing(), set[str]()
    for path in paths:
        if not os.path.isdir(path):
            listing.entries.append(Entry(path, os.path.getsize(path) if os.path.isfile(path) else 0, False))
            continue
        for file in _walk(path, seen, listing.faults):
            try:
                found = os.stat(file)
            except OSError as error:
                listing.faults.append(f"{file}: {error.strerror}")
                continue
            if stat.S_ISREG(found.st_mode) and not Path(file).name.startswith("."):
                listing.entries.append(Entry(file, found.st_size, True))
            else:
                listing.passed_over += 1
            if len(seen) > MAX_FILES:
                raise InputError(f"{path}: more than {MAX_FILES:,} files; give a part of it at a time")
    return listing


def _walk(top: str, seen: set[str], faults: list[str]) -> Iterator[str]:
    def is_new(path: str) -> bool:
        count = len(seen)
        seen.add(os.path.realpath(path))
        return len(seen) > count

    def note(error: OSError) -> None:
        if Path(error.filename).name != "lost+found":  # The top of a disk has this, which only root may open.
            faults.append(f"{error.filename}: {error.strerror}")

    for folder, folders, files in os.walk(top, onerror=note, followlinks=True):
        shown = (name for name in sorted(folders, key=natural_order) if not name.startswith("."))
        folders[:] = shown if is_new(folder) else ()
        yield from filter(is_new, (os.path.join(folder, name) for name in sorted(files, key=natural_order)))
