"""Joins the reports of a file's parts into the events that one worker would have given.

Each part after the first has a lead-in, which the part before has already read. Nothing from it is passed on, but the
sightings that are open at its end are matched with those that the part before left open, and go on under their ids.
Reading resumes after an interruption in the same way.
"""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import takewhile

from rapidfuzz import fuzz

from streamsr.core.evidence import Evidence, Placement
from streamsr.core.text import normalized_text
from streamsr.events import Passage, TextEvent, Value
from streamsr.worker.parts import LEAD_IN_S
from streamsr.worker.protocol import CameraEvent, Progress, Report
from streamsr.worker.stitch_passages import PassageJoiner, ValueJoiner

HIDDEN_S = 4.0
"""A text that is back within this time is the same sighting, as it is within a part."""
IN_VIEW_S = 1.0
"""A text that was seen this shortly before a cut is taken to be in view there."""
SIMILAR = 60
"""Two workers' readings of one line, at one time, share at least this percentage."""
MAX_ENDED = 10_000


@dataclass(frozen=True, slots=True)
class Step:
    """A step is what is new at one picture of a file."""

    pts_s: float
    frame: int
    events: list[CameraEvent]
    evidence: Evidence = field(default_factory=Evidence)


@dataclass(eq=False, slots=True)
class _Sighting:
    """This is a sighting that has been passed on."""

    event: TextEvent
    """This is its latest."""
    seen_s: float
    moved: bool = False
    ended_s: float = math.inf
    settled: bool = False
    """Whether its reading is from an earlier part, so that only a surer one may replace it."""

    @property
    def ended(self) -> bool:
        return self.ended_s < math.inf

    def note(self, event: TextEvent) -> None:
        self.moved |= not _is_same_place(self.event, event)
        self.event, self.seen_s = event, event.last_seen

    def mismatch(self, event: TextEvent, cut_s: float) -> tuple[float, float] | None:
        """Returns how badly another worker's event fits this sighting, or None if it is of another."""
        own = self.event
        similarity = fuzz.ratio(normalized_text(own.text), normalized_text(event.text))
        here, at_once = _is_same_place(own, event), own.first_seen <= event.pts <= self.seen_s
        if similarity < 100:
            fits = at_once and similarity >= SIMILAR and (here or self.moved)
        elif self.ended:
            fits = event.first_seen <= self.seen_s
        else:  # A faint sign may take the next worker long to read.
            fits = event.first_seen <= self.seen_s + HIDDEN_S or (here and self.seen_s >= cut_s - IN_VIEW_S)
        return (100 - similarity, _distance(own, event)) if fits else None


class Stitcher:
    """A stitcher takes the reports of one file's parts, in order, and gives each sighting once."""

    def __init__(self, resumed: Step | None = None, given_lines: Iterable[str] = ()) -> None:
        """`resumed` is where an earlier run stopped, with the latest event of each of its `recent_ids`."""
        self._pts_s, self._frame = (resumed.pts_s, resumed.frame) if resumed else (0.0, 0)
        self._open: dict[str, _Sighting] = {}
        self._ended: deque[_Sighting] = deque(maxlen=MAX_ENDED)
        self._passages, self._values = PassageJoiner(given_lines), ValueJoiner()
        for event in resumed.events if resumed else ():
            if isinstance(event, TextEvent):
                ended = event.type == "text.end"
                sighting = self._open[event.id] = _Sighting(
                    event, event.last_seen if ended else self._pts_s, moved=True
                )
                self._end([sighting] * ended)
        self._begin_part()

    @property
    def recent_ids(self) -> list[str]:
        """These sightings are open, or ended so lately that the lead-in of a later run may show them."""
        return [*self._open, *(sighting.event.id for sighting in self._lately_ended())]

    @property
    def given_lines(self) -> list[str]:
        """These sightings belong to the passages that were given lately."""
        return self._passages.recent_lines(self._pts_s)

    def add(self, report: Report) -> Iterator[Step]:
        progress, outcome = report.progress, report.outcome
        if progress and progress.lead_in:
            self._lead_in(report, progress)
        elif progress:
            yield from self._join()
            self._pts_s, self._frame = progress.pts_s, progress.frame + self._frame_offset
            if outcome and not (outcome.reached_end or outcome.error):
                yield self._stop_at_cut(report)
            else:
                yield self._step(report.events, report.evidence or Evidence())
            yield from self._abandoned_passages(self._pts_s)
        if outcome:
            self._begin_part()

    def finish(self) -> list[Step]:
        """Ends the sightings and passages that are still open."""
        return [Step(self._pts_s, self._frame, self._end(list(self._open.values()))), *self._abandoned_passages(None)]

    def _lately_ended(self) -> Iterator[_Sighting]:
        return takewhile(lambda sighting: sighting.ended_s >= self._pts_s - LEAD_IN_S, reversed(self._ended))

    def _begin_part(self) -> None:
        self._cut_s, self._frame_offset = self._pts_s, 0
        self._unmatched = [*self._open.values(), *self._lately_ended()]
        # The rest is by the ids that this part's worker gives.
        self._known: dict[str, _Sighting] = {}
        self._blocks: dict[str, str] = {}
        self._held: dict[str, tuple[TextEvent, Evidence]] = {}
        """Each sighting that is open in the lead-in has its latest event, and the pictures that came with it."""
        self._held_placements: dict[str, Placement] = {}
        self._held_others: dict[str, Passage | Value] = {}
        self._aliases: dict[str, str | None] = {}
        """Each matched sighting has the id that it goes by, and each that ended in the lead-in has None."""

    def _lead_in(self, report: Report, progress: Progress) -> None:
        self._frame_offset = self._frame - progress.frame  # A worker that seeks cannot count what it skips.
        evidence = report.evidence or Evidence()
        self._held_placements |= evidence.placements
        for event in report.events:
            if isinstance(event, TextEvent) and event.type == "text.end":
                self._held.pop(event.id, None)
                self._aliases[event.id] = None
            elif isinstance(event, TextEvent):
                self._held[event.id] = event, evidence
            elif isinstance(event, Passage | Value):
                self._held_others[event.id if isinstance(event, Passage) else f"/{event.name}"] = event

    def _join(self) -> Iterator[Step]:
        """Passes on what is open at the end of the lead-in, unless the part before had it too."""
        held, self._held = list(self._held.values()), {}
        self._match(event for event, _ in held)
        for event, evidence in held:
            placements = {one: place for one, place in self._held_placements.items() if one == event.id}
            crops = {one: crops for one, crops in evidence.crops.items() if one == event.id}
            yield self._step([replace(event, type="text.new")], Evidence(placements, crops, evidence.scene))
        others, self._held_others = self._held_others.values(), {}
        if unended := [event for event in others if event.type in ("passage.update", "value")]:
            yield self._step([*unended], Evidence(), lead_in=True)

    def _stop_at_cut(self, report: Report) -> Step:
        """The worker has ended its sightings, which says where and when each was last seen.

        Those that the whole part never found again are over.
        """
        for event in report.events:
            if isinstance(event, TextEvent) and (sighting := self._known.get(event.id)) and not sighting.ended:
                seen, told = self._renamed(event, sighting), sighting.event
                sighting.note(replace(seen, text=told.text, confidence=told.confidence, frames=told.frames))
        passages = [self._translated(event) for event in report.events if isinstance(event, Passage)]
        self._passages.cut(passages, report.evidence or Evidence(), self._pts_s)
        return Step(self._pts_s, self._frame, self._end([one for one in self._unmatched if not one.ended]))

    def _abandoned_passages(self, now_s: float | None) -> Iterator[Step]:
        for passage, evidence in self._passages.abandoned(self._open, now_s):
            yield Step(self._pts_s, self._frame, [passage], evidence)

    def _step(self, events: list[CameraEvent], evidence: Evidence, lead_in: bool = False) -> Step:
        self._match(event for event in events if isinstance(event, TextEvent) and event.id not in self._known)
        # A text that was out of sight at the cut, and has not come back, ends when it would have.
        limit_s = min(self._cut_s - IN_VIEW_S, self._pts_s - 2 * HIDDEN_S)
        passed = self._end([one for one in self._unmatched if not one.ended and one.seen_s < limit_s])
        crops = {}
        for event in events:
            if told := self._told(event, lead_in):
                passed.append(told)
            if isinstance(event, TextEvent | Passage) and isinstance(told, type(event)) and event.id in evidence.crops:
                crops[told.id] = evidence.crops[event.id]
        placements = {self._id(one): self._placed(placement) for one, placement in evidence.placements.items()}
        for event in events:
            if isinstance(event, TextEvent) and event.type == "text.end":
                del self._known[event.id]
        return Step(self._pts_s, self._frame, passed, replace(evidence, placements=placements, crops=crops))

    def _match(self, events: Iterable[TextEvent]) -> None:
        """Pairs new sightings with those from before the cut, the best fits first."""
        pairs = [
            (mismatch, event, sighting)
            for event in events
            for sighting in self._unmatched
            if (mismatch := sighting.mismatch(event, self._cut_s))
        ]
        for _, event, sighting in sorted(pairs, key=lambda pair: pair[0]):
            if event.id not in self._known and sighting in self._unmatched:
                self._unmatched.remove(sighting)
                self._known[event.id], sighting.settled = sighting, True
                self._aliases[event.id] = sighting.event.id
                self._blocks.setdefault(event.block, sighting.event.block)

    def _told(self, event: CameraEvent, lead_in: bool) -> CameraEvent | None:
        """Returns the event to pass on for a worker's event, or None if it says nothing new."""
        if isinstance(event, Passage):
            return self._passages.continued(self._translated(event))
        if isinstance(event, Value):
            is_news = self._values.is_news(event, lead_in)
            return replace(event, frame=event.frame + self._frame_offset) if is_news else None
        return self._continued(event) if isinstance(event, TextEvent) else event

    def _translated(self, passage: Passage) -> Passage:
        ids = (self._aliases.get(line["id"], line["id"]) for line in passage.lines)
        lines = [line | {"id": one} for line, one in zip(passage.lines, ids, strict=True) if one]
        return replace(passage, lines=lines, frame=passage.frame + self._frame_offset)

    def _continued(self, event: TextEvent) -> TextEvent | None:
        if not (sighting := self._known.get(event.id)):
            sighting = self._known[event.id] = self._open[event.id] = _Sighting(event, event.last_seen)
        elif sighting.ended:
            return None
        told, event = sighting.event, self._renamed(event, sighting)
        if sighting.settled and event.type == "text.new":
            event = replace(event, type="text.update")
        is_news = not sighting.settled or (event.text != told.text and event.confidence > told.confidence)
        if not is_news:
            event = replace(event, text=told.text, confidence=told.confidence, frames=told.frames)
        sighting.note(event)
        if event.type == "text.end":
            self._end([sighting])
        return event if is_news or event.type == "text.end" else None

    def _end(self, sightings: list[_Sighting]) -> list[CameraEvent]:
        for sighting in sightings:
            sighting.ended_s = self._pts_s
            self._passages.line_ended(sighting.event.id, sighting.event.last_seen)
            self._ended.append(self._open.pop(sighting.event.id))
        return [replace(sighting.event, type="text.end") for sighting in sightings]

    def _renamed(self, event: TextEvent, sighting: _Sighting) -> TextEvent:
        return replace(
            event,
            id=sighting.event.id,
            block=self._blocks.get(event.block, event.block),
            frame=event.frame + self._frame_offset,
            first_seen=sighting.event.first_seen if sighting.settled else event.first_seen,
        )

    def _placed(self, placement: Placement) -> Placement:
        return replace(
            placement, block=list(map(self._id, placement.block)), frame=placement.frame + self._frame_offset
        )

    def _id(self, workers_id: str) -> str:
        return self._aliases.get(workers_id) or workers_id


def _distance(a: TextEvent, b: TextEvent) -> float:
    """Returns how far apart their centres are."""
    centres = ([sum(axis) / len(axis) for axis in zip(*event.polygon, strict=True)] for event in (a, b))
    return math.dist(*centres)


def _is_same_place(a: TextEvent, b: TextEvent) -> bool:
    return _distance(a, b) < 1.5 * max(a.height_px, b.height_px)
