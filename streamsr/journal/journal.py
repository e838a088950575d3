"""Gives each event its `seq`, and keeps it. It outlasts a full disk, and a file that is locked, damaged or deleted."""

import errno
import os
import sqlite3
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import structlog

from streamsr.config.settings import JournalConfig
from streamsr.core.evidence import Evidence
from streamsr.errors import InputError
from streamsr.events import Message, encode
from streamsr.journal import deliveries, retention, rule_states, salvage, unfinished
from streamsr.journal.database import FAULTS, FILE_NAME, Row, is_busy, is_damage, require_sqlite, verify
from streamsr.journal.deliveries import Pending
from streamsr.journal.folder import claim, is_held, read_mark, write_mark
from streamsr.journal.retention import Clock, Owner
from streamsr.journal.rule_states import RuleState
from streamsr.journal.spool import Batch, Spool
from streamsr.journal.store import Store

SET_ASIDE_EVERY_S = 600.0
"""A failing disk is not to be filled with copies."""
BUSY_S = 0.02
"""A write waits this long for another program's lock, and then goes to the spool."""
MAX_UNSAVED_STATES = 100_000
_CHECK_ROWS = 500
_NO_CONFIG = Owner()

Result = TypeVar("Result")

log = structlog.get_logger()


class JournalError(Exception):
    """The journal cannot be used for now."""


class Journal:
    """The journal owns a data folder until it is closed. Its methods block, and are for one thread."""

    def __init__(self, folder: Path, limits: JournalConfig, owner: Owner | None = _NO_CONFIG) -> None:
        """With no `owner` it only brings the file up to date. Raises InputError if waiting could not help."""
        require_sqlite()
        self.limits, self.path = limits, folder / FILE_NAME
        self.fault: str | None = None
        """This says why events cannot be stored."""
        self.replaced = 0
        """This counts the times that the file was deleted or replaced while it was open."""
        self._folder, self._owner, self._clock = folder, owner, Clock()
        self._lock: int | None = None
        self._store: Store | None = None
        self._latest = self._checked = 0
        self._set_aside_s = -SET_ASIDE_EVERY_S
        self._left: list[Message] | None = None
        self._appended = False
        self._targets: list[str] = []
        self._queues: dict[str, list[str]] = {}
        """Each rule has the targets that its alerts are queued for."""
        # The rest is what the file lacks so far, because it was locked or could not be written.
        self._spool = Spool(folder)
        self._unfinished: dict[str, Message] = {}
        self._unfinished_stale = False
        self._new_targets: list[str] | None = None
        self._states: dict[tuple[str, str, str], RuleState] = {}
        self._receipts: deliveries.Receipts = {}
        self._carried: salvage.Tables = {}
        try:
            self._recovering(lambda _: None)
        except InputError:
            self.close()
            raise
        except FAULTS as error:
            if not _may_pass(error, folder):
                self.close()
                raise InputError(f"cannot use the data folder {folder}: {_cause(error)}") from None
            self._set_fault(_cause(error))

    @property
    def latest(self) -> int | None:
        """This is the last `seq` given out, or None while the journal cannot be opened."""
        return self._latest if self._store else None

    def count_damaged(self) -> int:
        return sum(1 for _ in self._folder.glob(f"{salvage.DAMAGED}.sqlite3"))

    def take_unfinished(self) -> list[Message]:
        """Returns, once, what the last daemon left open. The sightings come before their cameras."""
        if self._left is None:
            return []
        left, self._left = self._left, []
        return sorted(left, key=lambda message: "id" not in message)

    def append(
        self, messages: Sequence[Message], *evidence: Evidence, states: Iterable[RuleState] = ()
    ) -> list[Message]:
        """Stores all of it or none, and returns the messages, with a `seq` if they were stored.

        The times of `states` are by `time.monotonic()`.
        """
        self._states.update(((state.kind, state.rule, state.key), state) for state in states)
        try:
            sent = self._using(lambda store: self._write(store, messages, evidence))
        except JournalError as error:
            sent, self._unfinished_stale = list(messages), True
            self._set_fault(str(error))
            if len(self._states) > MAX_UNSAVED_STATES:
                self._states.clear()
        else:
            with suppress(OSError):  # The journal itself has the last seq.
                if messages:
                    write_mark(self._folder, self._latest)
            self._set_fault(None)
        self._appended |= bool(messages)
        unfinished.apply(self._unfinished, unfinished.changes(sent))
        return sent

    def after(self, seq: int, limit: int) -> list[Row]:
        """Returns the first `limit` events after `seq` that are still kept. Raises JournalError."""
        rows = self._using(lambda store: store.after(seq, limit))
        spooled = ((batch, one) for batch in self._spool.batches for one in batch.messages if one["seq"] > seq)
        for batch, message in spooled:
            if len(rows) < limit:
                rows.append((message["seq"], batch.stored_s, encode(message).encode()))
        return rows

    def rule_states(self) -> list[RuleState]:
        """Returns the stored ones, with their times by `time.monotonic()`. Raises JournalError."""
        return [state.shifted(-self._clock.offset_s) for state in self._using(lambda store: rule_states.load(store.db))]

    def set_targets(self, targets: Collection[str]) -> None:
        """From now on, each alert is queued for those of these targets that belong to its rule."""
        # A rule that has just been renamed or removed may have a last alert on its way here.
        rules, heirs = set(map(deliveries.rule_of, targets)), deliveries.successors(self._targets, targets)
        self._queues = defaultdict(list)
        for target in (*targets, *(old for old in self._targets if deliveries.rule_of(old) not in rules)):
            self._queues[deliveries.rule_of(target)].append(heirs.get(target, target))
        self._targets = self._new_targets = list(targets)
        self.append([])

    def next_pending(self, target: str, after_seq: int = 0, partly_sent: bool = False) -> Pending | None:
        """Returns the oldest of a target's alerts that no recipient has had, or that only some have had."""
        received = [seq for key, seq in self._receipts if key == target]
        if partly_sent and received:  # The file does not yet say who has had them.
            return None
        after_seq, now_s = max([after_seq, *received]), self._clock.now_s()
        with suppress(JournalError):
            stored = self._using(lambda store: deliveries.first_after(store.db, target, after_seq, partly_sent, now_s))
            if stored or partly_sent:
                return stored
            for batch, alert in self._spooled_for(target):
                if alert["seq"] > after_seq:
                    return Pending(alert, now_s - batch.stored_s, frozenset())
        return None

    def record_delivery(self, target: str, seq: int, reached: frozenset[str] | None = None) -> None:
        """Takes an alert off a target's queue or, given the recipients `reached`, keeps it for the others."""
        self._receipts[target, seq] = reached
        self.append([])

    def count_pending(self) -> Counter[str]:
        """Returns the length of each target's queue. Raises JournalError."""
        counts = self._using(lambda store: deliveries.counts(store.db))
        for batch in self._spool.batches:
            counts.update(key for one in batch.messages if one["type"] == "alert" for key in batch.queues[one["rule"]])
        return counts - Counter(target for (target, _), reached in self._receipts.items() if reached is None)

    def prune_pending(self) -> Counter[str]:
        """Drops the alerts that cannot be kept waiting, and returns their count for each target."""
        before_s = self._clock.now_s() - self.limits.max_age_days * 86400
        with suppress(JournalError):
            return self._committing(lambda db: deliveries.prune(db, self._owner_name, self._targets, before_s))
        return Counter()

    def maintain(self) -> bool:
        """Does a little upkeep: retries a failed disk, deletes old events and checks others. True if more is due."""
        if self.fault:
            with suppress(JournalError):
                self._using(Store.checkpoint)
            self._unfinished_stale = True
        if self.fault or self._spool.batches or self._receipts:
            self.append([])
        try:
            if self._committing(self._prune):
                return True
            rows = self.after(self._checked, _CHECK_ROWS)
        except JournalError:  # If writing fails too, the next event will show it.
            return False
        self._checked = rows[-1][0] if rows else self._checked
        return len(rows) == _CHECK_ROWS

    def find_damage(self) -> str | None:
        """Reads the whole file through a connection of its own, so any thread may call it."""
        try:
            verify(self.path)
        except (*FAULTS, InputError) as error:
            return _cause(error) if is_damage(error) else None
        return None

    def set_aside(self, cause: str) -> None:
        """Starts a new file in place of a damaged one, unless that has just been done."""
        if time.monotonic() - self._set_aside_s >= SET_ASIDE_EVERY_S:
            with suppress(*FAULTS, InputError):
                self._start_afresh(cause)

    def close(self) -> None:
        if self._store and self._owner:
            with suppress(*FAULTS), self._store.transaction() as db:
                self._clock.save(db)
        self._close_store()
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None

    @property
    def _owner_name(self) -> str:
        return self._owner.config_file if self._owner else ""

    def _write(self, store: Store, messages: Sequence[Message], evidence: Sequence[Evidence]) -> list[Message]:
        first = max(self._latest, store.highest()) + 1
        stored: list[Message] = [message | {"seq": seq} for seq, message in enumerate(messages, first)]
        changed = unfinished.changes(stored)
        batch = Batch(
            self._clock.now_s(),
            self._owner_name,
            stored,
            {**self._unfinished, **changed} if self._unfinished_stale else changed,
            self._unfinished_stale,
            list(evidence),
            [state.shifted(self._clock.offset_s) for state in self._states.values()],
            self._new_targets,
            {one["rule"]: self._queues.get(one["rule"], []) for one in stored if one["type"] == "alert"},
        )
        try:
            store.write([*self._spool.batches, batch], self._receipts)
        except sqlite3.Error as error:
            if not is_busy(error):
                raise
            if not (stored or batch.states or self.fault):  # The rest can wait in memory.
                return []
            self._spool.add(batch)
        else:
            self._receipts = {}
            if self._spool.batches:
                self._spool.clear()
        self._latest, self._unfinished_stale = first + len(stored) - 1, False
        self._states, self._new_targets = {}, None
        return stored

    def _spooled_for(self, target: str) -> Iterable[tuple[Batch, Message]]:
        alerts = ((batch, one) for batch in self._spool.batches for one in batch.messages if one["type"] == "alert")
        return ((batch, alert) for batch, alert in alerts if target in batch.queues[alert["rule"]])

    def _prune(self, db: sqlite3.Connection) -> bool:
        if self._clock.is_unsaved():
            self._clock.save(db)
        rule_states.prune(db, self._clock.now_s())
        return bool(self._owner and retention.prune(db, self._owner, self.limits, self._clock.now_s()))

    def _committing(self, work: Callable[[sqlite3.Connection], Result]) -> Result:
        def commit(store: Store) -> Result:
            with store.transaction() as db:
                return work(db)

        return self._using(commit)

    def _using(self, work: Callable[[Store], Result]) -> Result:
        """Raises JournalError."""
        try:
            return self._recovering(work)
        except (*FAULTS, InputError) as error:
            if not self._store:
                self._set_fault(_cause(error))
            raise JournalError(_cause(error)) from None

    def _recovering(self, work: Callable[[Store], Result]) -> Result:
        try:
            if self._store and self._store.is_displaced():
                self._abandon(self._store)
            return work(self._store or self._open())
        except FAULTS as error:
            if not is_damage(error) or time.monotonic() - self._set_aside_s < SET_ASIDE_EVERY_S:
                raise
            return work(self._start_afresh(_cause(error)))

    def _abandon(self, store: Store) -> None:
        log.error("the journal was deleted or replaced; going on with a new one", folder=str(self._folder))
        self._carried, self._store = salvage.read_tables(store.db), None
        self._unfinished_stale, self._checked, self.replaced = True, 0, self.replaced + 1
        store.abandon()

    def _start_afresh(self, cause: str) -> Store:
        salvage.set_aside(self.path)  # It is moved before it is closed, since closing would write to it.
        self._close_store()
        self._set_aside_s, self._unfinished_stale, self._checked = time.monotonic(), True, 0
        log.error("the journal is damaged, and has been set aside", cause=cause, folder=str(self._folder))
        return self._open()

    def _open(self) -> Store:
        if self._lock is None or not is_held(self._folder, self._lock):
            lost, self._lock = self._lock, claim(self._folder)
            if lost is not None:
                os.close(lost)
        self._latest = max(self._latest, read_mark(self._folder))
        store = Store(self.path)
        try:
            salvage.salvage(self._folder, store, self._latest)
            if not self._spool.batches:
                self._spool.load()
            store.write(self._spool.batches, {})
            self._spool.clear()
            self._latest = max(self._latest, store.highest())
            left = unfinished.load(store.db) if self._left is None else {}
            if self._owner:
                self._begin_run(store, self._owner)
            store.set_patience(BUSY_S)
        except BaseException:
            store.close()
            raise
        if self._left is None:
            # If events have gone out meanwhile, it is too late to say that a camera was offline.
            left = {key: message for key, message in left.items() if "id" in message or not self._appended}
            self._left, self._unfinished = list(left.values()), left | self._unfinished
        self._store, self._carried = store, {}
        return store

    def _begin_run(self, store: Store, owner: Owner) -> None:
        with store.transaction() as db:
            salvage.write_tables(db, self._carried)
            max_age_s = self.limits.max_age_days * 86400
            if self._left is None and (extra_s := self._clock.resume(db, store.last_times_s(), max_age_s)):
                log.warning(
                    "the clock has leapt since the last run; events do not age by all of that", s=round(extra_s)
                )
                # Only retention is cautious. A cooldown does run out, and a waiting alert is that much later.
                db.execute("UPDATE rule_states SET since_s = since_s - :s, until_s = until_s - :s", {"s": extra_s})
                db.execute("UPDATE pending SET stored_s = stored_s - ?", (extra_s,))
            self._clock.save(db)
            retention.begin_period(db, owner, self.limits, self._latest + 1)

    def _close_store(self) -> None:
        if self._store:
            self._store.close()
            self._store = None

    def _set_fault(self, fault: str | None) -> None:
        if fault and not self.fault:
            log.error("cannot write the journal; events go out with no seq", cause=fault)
        elif self.fault and not fault:
            log.info("the journal is written again")
        self.fault = fault


def _may_pass(error: Exception, folder: Path) -> bool:
    """Returns whether the disk is full or failing, and not merely the wrong place."""
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO)
    return os.access(folder, os.W_OK)


def _cause(error: Exception) -> str:
    return str(error.strerror if isinstance(error, OSError) else error)
