"""A batch of writes, and the file in which batches wait while another program has the journal locked."""

import errno
import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from streamsr.core.evidence import Evidence
from streamsr.events import Message
from streamsr.journal.folder import SPOOL_NAME
from streamsr.journal.rule_states import RuleState
from streamsr.journal.unfinished import Changes

MAX_BYTES = 64_000_000


@dataclass(frozen=True, slots=True)
class Batch:
    """A batch is what must be stored together or not at all."""

    stored_s: float
    owner: str
    messages: list[Message]
    unfinished: Changes
    all_unfinished: bool = False
    """If this is set, nothing but `unfinished` is unfinished."""
    evidence: list[Evidence] = field(default_factory=list)
    states: list[RuleState] = field(default_factory=list)
    new_targets: list[str] | None = None
    """These are all the owner's targets, if they have changed."""
    queues: dict[str, list[str]] = field(default_factory=dict)
    """Each rule that has an alert here has the targets to queue it for."""


_BATCH = TypeAdapter(Batch)


class Spool:
    """The spool keeps batches on the disk and in memory, so that events go on while `forget` rewrites the journal."""

    def __init__(self, folder: Path) -> None:
        self._path, self._bytes = folder / SPOOL_NAME, 0
        self.batches: list[Batch] = []

    def load(self) -> None:
        """Reads what a daemon that was killed left. A last line that is cut short was never published."""
        self.batches, self._bytes = [], 0
        with suppress(FileNotFoundError, ValidationError), self._path.open("rb") as file:
            for line in file:
                self.batches.append(_BATCH.validate_json(line))
                self._bytes += len(line)

    def add(self, batch: Batch) -> None:
        """Raises OSError."""
        line = _BATCH.dump_json(batch) + b"\n"
        if self._bytes + len(line) > MAX_BYTES:
            raise OSError(errno.EBUSY, "another program keeps it locked")
        with open(os.open(self._path, os.O_CREAT | os.O_WRONLY | os.O_DSYNC, 0o600), "wb") as file:
            file.seek(self._bytes)
            file.write(line)
        self.batches.append(batch)
        self._bytes += len(line)

    def clear(self) -> None:
        self.batches, self._bytes = [], 0
        with suppress(OSError):  # Batches that were stored are skipped if they are loaded again.
            self._path.unlink()
