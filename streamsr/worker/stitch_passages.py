"""Joins the passages and values of a file's parts. `stitch` does the same for sightings, and calls this."""

from collections import deque
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import takewhile

from streamsr.core.evidence import Evidence
from streamsr.core.text import normalized_text
from streamsr.events import Passage, Value

WAIT_S = 8.0
"""A worker gives a passage within this time of when its last line ends."""
MAX_ENDED = 1000


@dataclass(eq=False, slots=True)
class _Carried:
    """This is a passage that had not ended at a cut, with its pictures."""

    passage: Passage
    """Its type is what to give if no later part takes it up: `passage`, or `passage.cancel` if it had not moved."""
    evidence: Evidence
    in_view_s: float
    """When one of its lines was last open."""
    workers_ids: set[str] = field(default_factory=set)


class PassageJoiner:
    """This holds the passages that a cut interrupts, until the next part ends them or never shows them."""

    def __init__(self, given_lines: Iterable[str]) -> None:
        """An earlier run has given the passages of these lines."""
        self._given_lines = set(given_lines)
        self._carried: list[_Carried] = []
        self._ended: deque[Passage] = deque(maxlen=MAX_ENDED)
        self._ended_before: list[Passage] = []

    def recent_lines(self, now_s: float) -> list[str]:
        """Returns the lines of the passages that were given so lately that another worker might give them again."""
        return [line["id"] for passage in self._recent(now_s) for line in passage.lines]

    def cut(self, passages: list[Passage], evidence: Evidence, cut_s: float) -> None:
        """Takes the passages that a worker ended or cancelled only because its part did."""
        self._ended_before = list(self._recent(cut_s))
        for passage in passages:
            carried = self._carrier(passage)
            self._carried = [one for one in self._carried if one is not carried]
            crops = evidence.crops.get(passage.id)
            if carried:
                has_moved = "passage" in (carried.passage.type, passage.type)
                passage = replace(_merged(carried.passage, passage), type="passage" if has_moved else passage.type)
            own = Evidence(crops={passage.id: crops} if crops else {}, scene=evidence.scene)
            self._carried.append(_Carried(passage, carried.evidence if carried and not crops else own, cut_s))

    def continued(self, passage: Passage) -> Passage | None:
        """Returns the event to pass on, or None if the part before has given it."""
        if carried := self._carrier(passage):
            if passage.type == "passage.cancel":  # This worker has not seen it move, but the one before may have.
                carried.workers_ids.discard(passage.id)
                return None
            carried.workers_ids.add(passage.id)
            passage = _merged(carried.passage, passage)
            if passage.type == "passage":
                self._carried.remove(carried)
        elif self._was_given(passage):
            return None
        if passage.type == "passage":
            self._ended.append(passage)
        return passage

    def abandoned(self, open_ids: Collection[str], now_s: float | None) -> Iterator[tuple[Passage, Evidence]]:
        """Yields the passages that no later part has taken up. With no `now_s`, that is all that are held."""
        for carried in self._carried.copy():
            if now_s is not None and any(line["id"] in open_ids for line in carried.passage.lines):
                carried.in_view_s = now_s
            elif now_s is None or (not carried.workers_ids and now_s > carried.in_view_s + WAIT_S):
                self._carried.remove(carried)
                self._ended += [carried.passage] * (carried.passage.type == "passage")
                yield carried.passage, carried.evidence

    def line_ended(self, line_id: str, last_seen_s: float) -> None:
        """A thing that stands still is no passage to the next worker, but is there for as long as its lines are."""
        for carried in self._carried:
            if any(line["id"] == line_id for line in carried.passage.lines):
                carried.passage = replace(carried.passage, last_seen=max(carried.passage.last_seen, last_seen_s))

    def _was_given(self, passage: Passage) -> bool:
        in_this_run = any(_is_same(old, passage, old.last_seen) for old in self._ended_before)
        return in_this_run or any(line["id"] in self._given_lines for line in passage.lines)

    def _recent(self, now_s: float) -> Iterator[Passage]:
        return takewhile(lambda passage: passage.pts >= now_s - WAIT_S, reversed(self._ended))

    def _carrier(self, passage: Passage) -> _Carried | None:
        known = (one for one in self._carried if passage.id in one.workers_ids)
        alike = (one for one in self._carried if not one.workers_ids and _is_same(one.passage, passage, one.in_view_s))
        return next(known, None) or next(alike, None)


def _is_same(old: Passage, new: Passage, until_s: float) -> bool:
    shared = {line["id"] for line in old.lines} & {line["id"] for line in new.lines}
    return bool(shared) or (new.first_seen <= until_s and normalized_text(old.text) == normalized_text(new.text))


def _merged(old: Passage, new: Passage) -> Passage:
    """The later worker saw the lead-in too, so its first zones may repeat the earlier worker's last."""
    best = max(old, new, key=lambda one: (one.plate is not None, one.confidence))
    shared = max(n for n in range(len(old.zones) + 1) if old.zones[len(old.zones) - n :] == new.zones[:n])
    return replace(
        best,
        type=new.type,
        id=old.id,
        lines=list({line["id"]: line for line in (*old.lines, *new.lines)}.values()),
        zones=old.zones + new.zones[shared:],
        first_seen=old.first_seen,
        last_seen=new.last_seen,
        frame=new.frame,
        pts=new.pts,
    )


class ValueJoiner:
    """Each worker gives a value when it first reads it. This passes on only those that have changed."""

    def __init__(self) -> None:
        self._latest: dict[str, Value] = {}

    def is_news(self, value: Value, lead_in: bool) -> bool:
        """What comes from a lead-in is news only if the part before ended too soon to give it."""
        latest = self._latest.setdefault(value.name, value)
        if latest is value:
            return not lead_in
        if value.value == latest.value or (lead_in and value.pts <= latest.pts):
            return False
        self._latest[value.name] = value
        return True
