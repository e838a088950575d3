"""Gives each event its `seq`, and keeps it for replay. It outlasts a full disk and a damaged file."""

import errno
import os
import sqlite3
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar

import structlog

from streamsr.config.settings import JournalConfig
from streamsr.core.evidence import Evidence
from streamsr.errors import InputError
from streamsr.events import Message, encode
from streamsr.journal import unfinished
from streamsr.journal.folder import claim, read_mark, write_mark
from streamsr.journal.store import (
    FILE_NAME,
    PATIENCE_S,
    Row,
    Store,
    is_damage,
    salvage_delivered,
    salvage_events,
    salvage_unfinished,
    verify,
)

SALVAGE_S = 30.0
SET_ASIDE_EVERY_S = 600.0
"""A failing disk is not to be filled with copies."""
_CHECK_ROWS = 500
_UNSAVED = "-unsaved.sqlite3"
"""Ends a damaged journal's name until its events have been copied, so that a full disk or a crash only delays that."""
_FAULTS = sqlite3.Error, OSError, UnicodeDecodeError

Result = TypeVar("Result")

log = structlog.get_logger()


class JournalError(Exception):
    """The journal cannot be used for now."""


class Journal:
    """Owns a data folder until it is closed. Raises InputError if waiting could not make the folder usable."""

    def __init__(self, folder: Path, limits: JournalConfig) -> None:
        self.limits = limits
        self.fault: str | None = None
        """Why events cannot be stored."""
        self._folder, self.path = folder, folder / FILE_NAME
        self._lock: int | None = None
        self._store: Store | None = None
        self._latest = self._checked = 0
        self._unfinished: dict[str, Message] = {}
        """It follows the events that could not be stored, too."""
        self._stale = self._appended = False
        self._left: list[Message] | None = None
        self._set_aside_s = -SET_ASIDE_EVERY_S
        # Ages are by a clock that never steps: a wall clock that leaps a year must not expire everything.
        self._epoch_s = time.time() - time.monotonic()
        try:
            self._mending(lambda _: None)
        except InputError:
            self.close()
            raise
        except _FAULTS as error:
            if not _may_pass(error, folder):
                self.close()
                raise InputError(f"cannot use the data folder {folder}: {_cause(error)}") from None
            self._note(_cause(error))

    @property
    def latest(self) -> int | None:
        """The last `seq` given out. None while the journal cannot be opened."""
        return self._latest if self._store else None

    def count_damaged(self) -> int:
        return sum(1 for _ in self._folder.glob("journal-damaged-*.sqlite3"))

    def take_unfinished(self) -> list[Message]:
        """Once: what the last daemon left open, with the sightings before their cameras."""
        if self._left is None:
            return []
        left, self._left = self._left, []
        return sorted(left, key=lambda message: "id" not in message)

    def append(self, messages: Sequence[Message], *evidence: Evidence) -> list[Message]:
        """Commits all of `messages` or none, and returns them, with a `seq` if they were."""

        def write(store: Store) -> list[Message]:
            first, now_s = max(self._latest, store.highest()) + 1, self._now_s()
            stored = [message | {"seq": seq} for seq, message in enumerate(messages, first)]
            rows = [(message["seq"], now_s, encode(message).encode()) for message in stored]
            changed = unfinished.changes(stored)
            store.write(rows, {**self._unfinished, **changed} if self._stale else changed, self._stale, evidence)
            self._latest, self._stale = first + len(stored) - 1, False
            return stored

        try:
            sent = self.using(write)
        except JournalError as error:
            sent, self._stale = list(messages), True
            self._note(str(error))
        else:
            with suppress(OSError):  # The journal has it.
                write_mark(self._folder, self._latest)
            self._note(None)
        self._appended = True
        unfinished.apply(self._unfinished, unfinished.changes(sent))
        return sent

    def after(self, seq: int, limit: int) -> list[Row]:
        """The first `limit` events after `seq` that are still kept. Raises JournalError."""
        return self.using(lambda store: store.after(seq, limit))

    def tend(self) -> bool:
        """Does a little upkeep: tries a failed disk again, deletes old events, checks others. True if more is due."""
        if self.fault:
            with suppress(JournalError):
                self.using(Store.make_room)
            self._stale = True
            self.append([])
        before_s = self._now_s() - self.limits.max_age_days * 86400
        try:
            if self.using(lambda store: store.prune(before_s, self.limits.max_size_mb * 1e6)):
                return True
            rows = self.after(self._checked, _CHECK_ROWS)
        except JournalError:  # If writing fails too, the next event will show it.
            return False
        self._checked = rows[-1][0] if rows else self._checked
        return len(rows) == _CHECK_ROWS

    def find_damage(self) -> str | None:
        """Reads the whole file, apart from the daemon's own connection, so it may be called in a thread."""
        try:
            verify(self.path)
        except (*_FAULTS, InputError) as error:
            return _cause(error) if is_damage(error) else None
        return None

    def condemn(self, cause: str) -> None:
        """Sets it aside, unless one has just been."""
        if time.monotonic() - self._set_aside_s >= SET_ASIDE_EVERY_S:
            with suppress(*_FAULTS, InputError):
                self._start_afresh(cause)

    def close(self) -> None:
        self._close_store()
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None

    def _now_s(self) -> float:
        return self._epoch_s + time.monotonic()

    def using(self, work: Callable[[Store], Result]) -> Result:
        """Raises JournalError."""
        try:
            return self._mending(work)
        except (*_FAULTS, InputError) as error:
            raise JournalError(_cause(error)) from None

    def _mending(self, work: Callable[[Store], Result]) -> Result:
        try:
            return work(self._store or self._open())
        except _FAULTS as error:
            if not is_damage(error) or time.monotonic() - self._set_aside_s < SET_ASIDE_EVERY_S:
                raise
            return work(self._start_afresh(_cause(error)))

    def _open(self) -> Store:
        if self._lock is None:
            self._lock = claim(self._folder)
        self._latest = max(self._latest, read_mark(self._folder))
        store, damaged = Store(self.path), min(self._folder.glob(f"journal-damaged-*{_UNSAVED}"), default=None)
        try:
            store.prepare()
            if damaged:
                self._salvage(damaged, store)
            self._latest = max(self._latest, store.highest())
            if self._left is None:
                if times_s := store.last_times_s():  # The wall clock tells only how long the daemon was down.
                    self._epoch_s = times_s[0] + max(0.0, time.time() - max(times_s)) - time.monotonic()
                left = salvage_unfinished(damaged) if damaged else store.unfinished()
                # If events have gone out meanwhile, it is too late to say that a camera was offline.
                left = {key: message for key, message in left.items() if "id" in message or not self._appended}
                self._left, self._unfinished = list(left.values()), left | self._unfinished
            if damaged:
                store.write([], dict(self._unfinished))
                store.set_delivered(salvage_delivered(damaged))
                _move(damaged, damaged.with_name(damaged.name.replace(_UNSAVED, ".sqlite3")))
        except BaseException:
            store.close()
            raise
        self._store = store
        return store

    def _start_afresh(self, cause: str) -> Store:
        aside = self._folder / f"journal-damaged-{datetime.now(UTC):%Y%m%dT%H%M%S.%f}{_UNSAVED}"
        _move(self.path, aside)  # Before it is closed, which would write to it.
        self._close_store()
        self._set_aside_s, self._stale, self._checked = time.monotonic(), True, 0
        log.error("the journal is damaged, and has been set aside", cause=cause, folder=str(self._folder))
        return self._open()

    def _salvage(self, damaged: Path, store: Store) -> None:
        until_s = time.monotonic() + SALVAGE_S
        for rows in salvage_events(damaged, self._latest, store.lowest()):
            store.write(rows, {})
            if time.monotonic() > until_s:
                break
        log.info("a new journal holds what could be saved", from_seq=store.lowest())

    def _close_store(self) -> None:
        if self._store:
            self._store.close()
            self._store = None

    def _note(self, fault: str | None) -> None:
        if fault and not self.fault:
            log.error("cannot write the journal; events go out with no seq", cause=fault)
        elif self.fault and not fault:
            log.info("the journal is written again")
        if self._store and fault != self.fault:  # A program that keeps the journal locked is waited for only once.
            self._store.set_patience(0.1 if fault else PATIENCE_S)
        self.fault = fault


def _move(path: Path, target: Path) -> None:
    for ending in ("-wal", "-shm", ""):
        with suppress(FileNotFoundError):
            os.rename(f"{path}{ending}", f"{target}{ending}")


def _may_pass(error: Exception, folder: Path) -> bool:
    """Whether the disk is full or failing, and not merely the wrong place."""
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO)
    return os.access(folder, os.W_OK)


def _cause(error: Exception) -> str:
    return str(error.strerror if isinstance(error, OSError) else error)
