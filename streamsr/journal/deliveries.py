"""The queue of alerts that each target has yet to take. The caller commits.

A target is named by its route's key, `RULE/LABEL HASH`. The queue has its own copy of each alert, so it outlasts
retention. It also outlasts its target, in case that comes back.
"""

import sqlite3
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple

from streamsr.events import Message, encode
from streamsr.journal.database import parse_event

TABLES = (
    # These are the targets that each owner's config had at its last start or reload.
    "CREATE TABLE targets (target TEXT PRIMARY KEY, owner TEXT)",
    # `reached` lists the recipients that have had the alert. It is null until some have and others have not.
    "CREATE TABLE pending (target TEXT, seq INTEGER, owner TEXT, stored_s REAL, reached TEXT, body TEXT,"
    " PRIMARY KEY (target, seq))",
    "CREATE INDEX pending_untried ON pending (target, seq) WHERE reached IS NULL",
)
MAX_PENDING = 100_000
"""The queue of one target holds this many alerts."""

Receipts = dict[tuple[str, int], frozenset[str] | None]
"""For a target and an alert's `seq`, this has the recipients reached so far, or None if the alert is done with."""


class Pending(NamedTuple):
    """This is an alert that a target has yet to take."""

    alert: Message
    age_s: float
    reached: frozenset[str]


def rule_of(target: str) -> str:
    return target.partition("/")[0]


def label_of(target: str) -> str:
    return target.partition("/")[2].rpartition(" ")[0]


def successors(old: Collection[str], new: Collection[str]) -> dict[str, str]:
    """Maps each target that has gone to the one that takes over its queue, if there is one.

    That is the same URL in a renamed rule, or else the one new URL of its rule at its host, or else the same URL in
    any rule.
    """
    gone, added = [key for key in old if key not in new], [key for key in new if key not in old]

    def alike(key: str, among: Iterable[str], part: Callable[[str], object]) -> list[str]:
        return [other for other in among if part(other) == part(key)]

    def url(key: str) -> str:
        return key.partition("/")[2]

    def host(key: str) -> str:
        return key.rpartition(" ")[0]

    found = {}
    for key in gone:
        corrected = alike(key, added, host) if len(alike(key, gone, host)) == 1 else []
        if choices := alike(key, added, url) or (corrected if len(corrected) == 1 else alike(key, new, url)):
            found[key] = choices[0]
    return found


def set_targets(db: sqlite3.Connection, owner: str, targets: Collection[str]) -> None:
    """Records an owner's targets, and hands them the queues of those that they replace."""
    mine = "(owner = :owner OR owner IS NULL)"
    query = f"SELECT CAST(target AS TEXT) FROM targets WHERE {mine} UNION SELECT target FROM pending WHERE {mine}"
    for old, new in successors([key for (key,) in db.execute(query, {"owner": owner})], targets).items():
        db.execute("UPDATE OR REPLACE pending SET target = ? WHERE target = ?", (new, old))
    db.execute("DELETE FROM targets WHERE owner = ?", (owner,))
    for target in targets:
        db.execute("REPLACE INTO targets VALUES (?, ?)", (target, owner))
        db.execute("UPDATE pending SET owner = ? WHERE target = ? AND owner IS NOT ?", (owner, target, owner))


def add(db: sqlite3.Connection, alert: Message, stored_s: float, owner: str, targets: Iterable[str]) -> None:
    rows = ((target, alert["seq"], owner, stored_s, encode(alert)) for target in targets)
    db.executemany("REPLACE INTO pending VALUES (?, ?, ?, ?, NULL, ?)", rows)


def record(db: sqlite3.Connection, receipts: Receipts) -> None:
    for key, reached in receipts.items():
        if reached is None:
            db.execute("DELETE FROM pending WHERE target = ? AND seq = ?", key)
        else:
            db.execute("UPDATE pending SET reached = ? WHERE target = ? AND seq = ?", (" ".join(reached), *key))


def first_after(db: sqlite3.Connection, target: str, seq: int, partly_sent: bool, now_s: float) -> Pending | None:
    row = db.execute(
        "SELECT seq, CAST(body AS BLOB), coalesce(stored_s + 0.0, 0), CAST(reached AS TEXT) FROM pending"
        f" WHERE target = ? AND seq > ? AND reached IS {'NOT' * partly_sent} NULL ORDER BY seq LIMIT 1",
        (target, seq),
    ).fetchone()
    return Pending(parse_event(row[1], row[0]), now_s - row[2], frozenset((row[3] or "").split())) if row else None


def counts(db: sqlite3.Connection) -> Counter[str]:
    return Counter(dict(db.execute("SELECT CAST(target AS TEXT), count(*) FROM pending GROUP BY target")))


def prune(db: sqlite3.Connection, owner: str, targets: Collection[str], before_s: float) -> Counter[str]:
    """Drops the oldest alerts of a queue that is too long, and the owner's old ones whose target has gone.

    Returns how many were dropped from each queue.
    """
    dropped = Counter[str]()
    for target, count in counts(db).items():
        if count > MAX_PENDING:
            oldest = "SELECT rowid FROM pending WHERE target = ? ORDER BY seq LIMIT ?"
            excess = target, count - MAX_PENDING
            dropped[target] += db.execute(f"DELETE FROM pending WHERE rowid IN ({oldest})", excess).rowcount
        if target not in targets:
            expired = "DELETE FROM pending WHERE target = ? AND owner = ? AND stored_s < ?"
            dropped[target] += db.execute(expired, (target, owner, before_s)).rowcount
    return +dropped


def format_2_places(db: sqlite3.Connection) -> dict[str, int]:
    """Format 2 stored only the `seq` up to which each target had had its rule's alerts."""
    return dict(db.execute("SELECT CAST(target AS TEXT), CAST(seq AS INTEGER) FROM delivered"))


def queue_after(db: sqlite3.Connection, places: Mapping[str, int]) -> None:
    """Builds the queues from the places that format 2 stored."""
    for target, seq in places.items():
        db.execute("REPLACE INTO targets VALUES (?, NULL)", (target,))
        db.execute(
            "REPLACE INTO pending SELECT ?, seq, NULL, stored_s, NULL, body FROM alerts CROSS JOIN events USING (seq)"
            " WHERE rule = ? AND seq > ?",
            (target, rule_of(target), seq),
        )
