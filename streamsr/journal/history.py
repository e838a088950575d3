"""Pages through the journal's sightings, passages, alerts and values, newest first."""

import base64
import json
import math
import sqlite3
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple, get_args

from streamsr.errors import InputError
from streamsr.events import stamp
from streamsr.journal.archive import normalized_query
from streamsr.journal.blocks import lines_of, rows_holding
from streamsr.journal.index import SEQ_OF_PICTURES
from streamsr.journal.near import near_texts

Kind = Literal["sightings", "passages", "alerts", "values"]
Match = Literal["exact", "part", "near"]
Item = dict[str, Any]

TABLES: dict[Kind, str] = {"sightings": "sightings", "passages": "passages", "alerts": "alerts", "values": "value_log"}
FEW_ALERTS = 5000
"""A rule with fewer is searched from its alerts. One with more soon fills a page from the newest items."""
FEW_ITEMS = 50_000
"""A span of time with fewer is searched for a part of a text by reading it all."""

_MATCHES: tuple[Match, ...] = get_args(Match)
_PACKED = struct.Struct(">Bdq")


@dataclass(frozen=True, slots=True)
class Filters:
    """Filters say which items to list. One that is empty lets all through."""

    text: str = ""
    match: Match = "part"
    """This is the loosest match to give. Each comes after all the closer ones."""
    camera: str = ""
    since_s: float = -math.inf
    until_s: float = math.inf
    rule: str = ""
    zone: str = ""
    name: str = ""
    ids: Sequence[str] = ()


class Page(NamedTuple):
    """A page has some items, and the cursor for those that follow, if any do."""

    items: list[Item]
    next: str | None


class _Place(NamedTuple):
    """This is an item's place in the order. Items that are stored or expire meanwhile do not move it."""

    closeness: int
    time_s: float
    seq: int

    @classmethod
    def parse(cls, cursor: str) -> "_Place":
        try:
            return cls(*_PACKED.unpack(base64.urlsafe_b64decode(cursor + "=")))
        except (ValueError, struct.error):
            raise InputError("cursor: give the `next` of the page before") from None

    def cursor(self) -> str:
        return base64.urlsafe_b64encode(_PACKED.pack(*self)).decode().rstrip("=")


def page(db: sqlite3.Connection, kind: Kind, filters: Filters, limit: int, cursor: str | None = None) -> Page:
    """Raises InputError, or `sqlite3.Error`."""
    after = _Place.parse(cursor) if cursor else _Place(0, math.inf, 0)
    conditions, values = _conditions(db, kind, filters)
    found: list[_Place] = []
    for closeness, (source, matching, more) in enumerate(_matches(db, kind, filters)):
        if closeness >= after.closeness:
            _, time_s, seq = after if closeness == after.closeness else (0, math.inf, 0)
            bounds = {
                "until": min(filters.until_s, time_s),
                "time": time_s,
                "seq": seq,
                "limit": limit + 1 - len(found),
            }
            rows = db.execute(
                f"SELECT time_s, seq FROM {source} WHERE {' AND '.join([matching, *conditions])}"
                " AND time_s BETWEEN :since AND :until AND (time_s < :time OR seq < :seq)"
                " ORDER BY time_s DESC, seq DESC LIMIT :limit",
                values | more | bounds,
            )
            found += [_Place(closeness, *row) for row in rows]
        if len(found) > limit:
            break
    items = [_item(db, kind, place, bool(filters.text.strip())) for place in found[:limit]]
    return Page(items, found[limit - 1].cursor() if len(found) > limit else None)


def alert(db: sqlite3.Connection, seq: int) -> Item | None:
    found = db.execute("SELECT 0, time_s, seq FROM alerts WHERE seq = ?", (seq,)).fetchone()
    return _item(db, "alerts", _Place(*found), has_match=False) if found else None


def _conditions(db: sqlite3.Connection, kind: Kind, filters: Filters) -> tuple[list[str], dict[str, object]]:
    by_rule = "rule = :rule"
    if filters.rule and kind != "alerts":
        alerted = "FROM alerts JOIN alerted USING (seq) WHERE rule = :rule"
        many = db.execute("SELECT 1 FROM alerts WHERE rule = ? LIMIT 1 OFFSET ?", (filters.rule, FEW_ALERTS)).fetchone()
        by_rule = f"EXISTS (SELECT 1 {alerted} AND id = {kind}.id)" if many else _with_id(kind, f"SELECT id {alerted}")
    conditions = [
        (filters.camera, "camera = :camera"),
        (filters.rule, by_rule),
        (filters.zone, ":zone IN (SELECT value FROM json_each(zones))"),
        (filters.name, "name = :name"),
        (filters.ids, _with_id(kind, "SELECT value FROM json_each(:ids)")),
    ]
    values = {name: getattr(filters, name) for name in ("camera", "rule", "zone", "name")}
    values |= {"since": filters.since_s, "ids": json.dumps(filters.ids)}
    return [condition for wanted, condition in conditions if wanted], values


def _with_id(table: str, ids: str) -> str:
    return f"seq IN (SELECT seq FROM {table} WHERE id IN ({ids}))"


def _matches(db: sqlite3.Connection, kind: Kind, filters: Filters) -> Iterator[tuple[str, str, dict[str, object]]]:
    """Yields the source, the condition and its values for each closeness of match. No item meets two conditions."""
    table, text = TABLES[kind], normalized_query(filters.text)
    if not filters.text.strip():
        yield table, "1", {}
    elif kind == "values":
        yield table, "lower(name) = lower(:text)", {"text": filters.text.strip()}
        if filters.match != "exact":
            yield (
                table,
                "instr(lower(name), lower(:text)) AND lower(name) != lower(:text)",
                {"text": filters.text.strip()},
            )
    elif text:
        yield from _text_matches(db, table, text, filters)


def _text_matches(
    db: sqlite3.Connection, table: str, text: str, filters: Filters
) -> Iterator[tuple[str, str, dict[str, object]]]:
    """A sighting may also match together with the other lines of its block."""

    def among(seqs: str) -> str:
        return f"seq IN (SELECT value FROM json_each({seqs}))"

    def seqs_of(sightings: list[str]) -> str:
        query = "SELECT json_group_array(seq) FROM sightings WHERE id IN (SELECT value FROM json_each(?))"
        return str(db.execute(query, (json.dumps(sightings),)).fetchone()[0])

    def source(condition: str, seqs: str, by_text: bool = True) -> str:
        index = f"INDEXED BY {table}_by_text" if by_text else ""
        columns = "*" if filters.rule or filters.zone else "seq, camera, time_s"
        return (
            f"(SELECT {columns} FROM {table} {index} WHERE {condition}"
            f" UNION ALL SELECT {columns} FROM {table} NOT INDEXED WHERE {among(seqs)} AND NOT ({condition}))"
            f" AS {table}"
        )

    has_blocks = table == "sightings"
    whole = set(lines_of(db, text) if has_blocks else ())
    values: dict[str, object] = {"text": text, "whole": seqs_of(sorted(whole)), "none": "[]"}
    yield source("normalized = :text", ":whole"), "1", values
    if filters.match == "exact":
        return
    values["parts"] = seqs_of(rows_holding(db, text) if has_blocks else [])
    # No index finds a part of a text. That of the texts is the least to read, unless the time narrows the search.
    holding = source("instr(normalized, :text) AND normalized != :text", ":parts", not _is_narrow(db, table, filters))
    yield holding, f"NOT {among(':whole')}", values
    if filters.match == "near":
        values["near"] = json.dumps([one for one in near_texts(db, table, text) if text not in one])
        near = source("normalized IN (SELECT value FROM json_each(:near))", ":none")
        yield near, f"NOT {among(':whole')} AND NOT {among(':parts')}", values


def _is_narrow(db: sqlite3.Connection, table: str, filters: Filters) -> bool:
    query = f"SELECT 1 FROM {table} WHERE time_s BETWEEN ? AND ? LIMIT 1 OFFSET {FEW_ITEMS}"
    return not db.execute(query, (filters.since_s, filters.until_s)).fetchone()


def _item(db: sqlite3.Connection, kind: Kind, place: _Place, has_match: bool) -> Item:
    """An item is its event, with what has been learnt of it since. That of a sighting is its latest event."""
    latest = "(SELECT latest FROM sightings WHERE seq = :seq)" if kind == "sightings" else ":seq"
    item: Item = json.loads(
        db.execute(f"SELECT body FROM events WHERE seq = {latest}", {"seq": place.seq}).fetchone()[0]
    )
    item |= {"match": _MATCHES[place.closeness]} if has_match else {}
    if kind == "sightings":
        clock = "recorded" if item.get("recorded") else "time"
        item["ended"] = item[clock] if item["type"] == "text.end" else None
        item |= {"seq": place.seq, clock: stamp(datetime.fromtimestamp(place.time_s, UTC))}
    if kind in ("sightings", "passages"):
        rules = db.execute(
            "SELECT DISTINCT rule FROM alerted CROSS JOIN alerts USING (seq) WHERE id = ?", (item["id"],)
        )
        item["alerts"] = sorted(rule for (rule,) in rules)
        for (text,) in db.execute("SELECT text FROM corrections WHERE id = ?", (item["id"],)):
            item |= {"original": item["text"], "text": text} | ({"plate": text} if kind == "passages" else {})
    if "id" in item:
        query = f"SELECT typeof(scene) FROM pictures WHERE seq = {SEQ_OF_PICTURES.format(id=':id')}"
        kept = db.execute(query, {"id": item["id"]}).fetchone()
        item["pictures"] = ["scene"] * (kept[0] == "blob") + ["frame", "reconstruction", "proof"] if kept else []
    return item
