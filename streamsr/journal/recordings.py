"""Stores what is read from recordings, and how far each has been read.

Unlike the daemon, a reader can stop when the disk fails and go on later. So each commit has the events together with
the place that they reach, and any fault ends the command.
"""

import hashlib
import json
import math
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from streamsr.config.settings import JournalConfig
from streamsr.core.evidence import Evidence
from streamsr.errors import InputError, SourceError
from streamsr.events import Message
from streamsr.journal import index, retention
from streamsr.journal.database import FAULTS, FILE_NAME, parse_event
from streamsr.journal.folder import claim, read_mark, write_mark
from streamsr.journal.journal import Journal
from streamsr.journal.store import Store

COMMIT_EVERY_S = 1.0
HEAD_BYTES = 65536

_OWNER, _NO_LIMITS = retention.Owner("recordings"), JournalConfig.model_construct(max_age_days=math.inf)
"""Recordings have an owner of their own, so that no daemon's limits delete a part of an index."""


class Recording(NamedTuple):
    """This tells one recording from another, and from a later one that is written over it."""

    path: bytes
    head: str
    """This is a hash of its first bytes, which stay the same while it grows."""
    version: str

    @classmethod
    def at(cls, path: str) -> "Recording":
        """Raises SourceError."""
        try:
            with open(path, "rb") as file:
                found, head = os.fstat(file.fileno()), hashlib.sha256(file.read(HEAD_BYTES)).hexdigest()
        except OSError as error:
            raise SourceError(f"{path}: {error.strerror}") from None
        return cls(os.fsencode(os.path.realpath(path)), head, f"{found.st_size} {found.st_mtime_ns}")


@dataclass(frozen=True, slots=True)
class Checkpoint:
    """A checkpoint is the last picture of a recording whose events are stored."""

    pts_s: float
    frame: int
    recent_ids: list[str]
    """A run that goes on from here may see these sightings again."""
    given_lines: list[str]
    """It may see the passages of these again."""
    is_end: bool = False


class RecordingStore:
    """This writes recordings' events to a journal. They are queued for no target."""

    def __init__(self, folder: Path, store: Store) -> None:
        self._folder, self._store, self._clock = folder, store, retention.Clock()
        self._latest = max(read_mark(folder), store.highest())
        self._messages: list[Message] = []
        self._evidence: list[Evidence] = []
        self._checkpoints: dict[Recording, Checkpoint] = {}
        self._committed_s = time.monotonic()
        with store.transaction() as db:
            self._clock.resume(db, store.last_times_s(), math.inf)
            self._clock.save(db)
            retention.begin_period(db, _OWNER, _NO_LIMITS, self._latest + 1)

    def checkpoint(self, recording: Recording) -> Checkpoint | None:
        """Returns how far an earlier run came. A file that has changed since its end was reached may have more."""
        query = "SELECT pts_s, frame, open, version FROM recordings WHERE path = ? AND head = ?"
        with _explained(self._folder):
            row = self._store.db.execute(query, recording[:2]).fetchone()
        if not row:
            return None
        recent_ids, given_lines = json.loads(row[2])
        return Checkpoint(row[0], row[1], recent_ids, given_lines, row[3] == recording.version)

    def latest_events(self, sightings: Sequence[str]) -> list[Message]:
        """Those that have been forgotten are left out."""
        query = "SELECT CAST(body AS BLOB) FROM sightings CROSS JOIN events ON events.seq = latest WHERE id = ?"
        with _explained(self._folder):
            return [parse_event(body) for one in sightings for (body,) in self._store.db.execute(query, (one,))]

    def add(
        self, recording: Recording, messages: Sequence[Message], evidence: Evidence, reached: Checkpoint
    ) -> list[Message]:
        """Returns the messages, each with its `seq`."""
        stored = [message | {"seq": seq} for seq, message in enumerate(messages, self._latest + 1)]
        self._latest += len(stored)
        self._messages += stored
        self._evidence += [evidence] if evidence.crops else []
        self._checkpoints[recording] = reached
        return stored

    def commit(self, if_due: bool = False) -> None:
        if if_due and time.monotonic() - self._committed_s < COMMIT_EVERY_S:
            return
        with _explained(self._folder):
            with self._store.transaction() as db:
                now_s = self._clock.now_s()
                self._store.add_events([(message, now_s) for message in self._messages])
                index.add_pictures(db, self._evidence, now_s)
                for (path, head, version), reached in self._checkpoints.items():
                    place = reached.pts_s, reached.frame, json.dumps([reached.recent_ids, reached.given_lines])
                    row = path, head, version if reached.is_end else None, *place
                    db.execute("REPLACE INTO recordings VALUES (?, ?, ?, ?, ?, ?)", row)
            write_mark(self._folder, self._latest)
        self._messages, self._evidence, self._checkpoints, self._committed_s = [], [], {}, time.monotonic()


@contextmanager
def recording_store(folder: Path) -> Iterator[RecordingStore]:
    """Holds the data folder as a daemon does. What has not been committed at the end is read again next time."""
    Journal(folder, JournalConfig(), owner=None).close()  # This migrates it, and finishes what a crash left.
    with ExitStack() as stack:
        with _explained(folder):
            stack.callback(os.close, claim(folder))
            store = RecordingStore(folder, stack.enter_context(closing(Store(folder / FILE_NAME))))
        yield store


@contextmanager
def _explained(folder: Path) -> Iterator[None]:
    try:
        yield
    except FAULTS as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise InputError(f"cannot use the journal in {folder}: {cause}; mend that, and run this again") from None
