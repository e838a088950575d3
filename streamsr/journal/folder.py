"""The data folder: its lock, and the last `seq` that was given out."""

import fcntl
import os
from contextlib import ExitStack, suppress
from pathlib import Path

from streamsr.errors import InputError

MARK_NAME, SPOOL_NAME = "last-seq", "spool.jsonl"


def claim(folder: Path) -> int:
    """Makes and locks the folder. The lock lasts as long as the returned descriptor, or the process."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if folder.stat().st_uid == os.geteuid() and not any(folder.iterdir()):  # A folder in use keeps its mode.
        folder.chmod(0o700)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        raise InputError(f"another streamsr is using the data folder {folder}; give this one a --data-dir") from None
    return descriptor


def is_held(folder: Path, descriptor: int) -> bool:
    """Returns whether the folder at that path is still the one that was claimed."""
    with suppress(FileNotFoundError):
        return os.path.samestat(folder.stat(), os.fstat(descriptor))
    return False


def is_claimed(folder: Path) -> bool:
    """Returns whether a daemon is using the folder."""
    with suppress(OSError), ExitStack() as stack:
        descriptor = os.open(folder, os.O_RDONLY)
        stack.callback(os.close, descriptor)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def read_mark(folder: Path) -> int:
    """Returns the last `seq`. It is kept beside the journal, so that none is given out twice if that is lost."""
    with suppress(FileNotFoundError, ValueError), (folder / MARK_NAME).open("rb") as file:
        return max(0, int(file.read(18)))
    return 0


def write_mark(folder: Path, seq: int) -> None:
    """Overwrites it in place, so that it needs no room on the disk."""
    descriptor = os.open(folder / MARK_NAME, os.O_CREAT | os.O_WRONLY | os.O_DSYNC, 0o600)
    try:
        os.write(descriptor, b"%018d\n" % seq)
    finally:
        os.close(descriptor)
