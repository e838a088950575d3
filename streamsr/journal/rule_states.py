"""What the rules must remember across a restart, such as their cooldowns. The caller commits."""

import json
import sqlite3
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from streamsr.core.text import normalized_text
from streamsr.journal.database import DamageError, execute_rows

TABLES = (
    "CREATE TABLE rule_states (kind TEXT, rule TEXT, key TEXT, since_s REAL, until_s REAL, text TEXT, detail TEXT,"
    " PRIMARY KEY (kind, rule, key))",
    "CREATE INDEX rule_states_by_end ON rule_states (until_s)",
)
KEPT_S = 7 * 86400.0
"""A state that has no end of its own lasts this long after it was last renewed."""
COOLDOWN = "cooldown"


@dataclass(frozen=True, slots=True)
class RuleState:
    """A rule state is one thing that a rule remembers. Saving one that ends before it begins deletes it."""

    kind: str
    rule: str
    key: str
    since_s: float
    until_s: float
    text: str = ""
    """This is the normalized text that it is about, by which `forget` finds it."""
    detail: dict[str, Any] = field(default_factory=dict)
    """Any sightings that it is about are listed here, under `lines`."""

    def shifted(self, by_s: float) -> "RuleState":
        """Returns it with its times on another clock."""
        return replace(self, since_s=self.since_s + by_s, until_s=self.until_s + by_s)


def cooldown_subject(camera: str, about: Mapping[str, Any]) -> tuple[str, str]:
    """Returns the key that alerts share a cooldown by, and the normalized text in it."""
    if "text" not in about:
        return f"{camera} {about.get('state')}", ""
    if "passage" in about and not about["text"]:  # Vehicles that were not read are not one vehicle.
        return about["passage"], ""
    text = normalized_text(about["listed"] if about.get("exact") and "listed" in about else about["text"])
    return f"{text} {about.get('value')}", text


def add_cooldown(db: sqlite3.Connection, alert: Mapping[str, Any], stored_s: float) -> None:
    """Records an alert of an older format. The daemon gives the state its true end when it knows the rule."""
    key, text = cooldown_subject(alert["camera"], alert)
    (last_s,) = db.execute("SELECT stored_s FROM events ORDER BY seq DESC LIMIT 1").fetchone()
    save(db, [RuleState(COOLDOWN, alert["rule"], key, stored_s, last_s + 4 * KEPT_S, text)], ())


def save(db: sqlite3.Connection, states: Iterable[RuleState], forgotten: Collection[str]) -> None:
    kept, deleted = [], []
    for state in states:
        name = state.kind, state.rule, state.key
        if state.until_s < state.since_s or any(line in forgotten for line in state.detail.get("lines", ())):
            deleted.append(name)
        else:
            kept.append((*name, state.since_s, state.until_s, state.text, json.dumps(state.detail)))
    db.executemany("DELETE FROM rule_states WHERE kind = ? AND rule = ? AND key = ?", deleted)
    execute_rows(db, "REPLACE INTO rule_states {rows}", kept)


def load(db: sqlite3.Connection) -> list[RuleState]:
    """Returns them oldest first."""
    rows = db.execute("SELECT * FROM rule_states ORDER BY since_s")
    try:
        return [
            RuleState(kind, rule, key, float(since_s), float(until_s), text, dict(json.loads(detail)))
            for kind, rule, key, since_s, until_s, text, detail in rows
        ]
    except (ValueError, TypeError):
        raise DamageError("a rule's state is unreadable") from None


def prune(db: sqlite3.Connection, now_s: float) -> None:
    db.execute("DELETE FROM rule_states WHERE until_s < ?", (now_s,))
