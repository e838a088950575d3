"""Follows the open sightings and the cameras, and gives each rule's alerts. It is told the time."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from streamsr.alerts.rule import Rule
from streamsr.core.evidence import Placement
from streamsr.core.folding import MAX_JOINED, fold
from streamsr.events import Alert, Event, Message, TextEvent

UNLISTED_WAIT_S = 0.8
"""For the other lines of a plate, which together may be on the list."""
MAX_COOLING = 100_000


class Now(NamedTuple):
    steady_s: float
    local: datetime


@dataclass(slots=True)
class _Sighting:
    event: TextEvent
    zones: list[str] = field(default_factory=list)
    alerted: set[tuple[str, frozenset[str]]] = field(default_factory=set)
    """The rules that have matched it, each with all the lines of that match."""
    listed: dict[str, str] = field(default_factory=dict)
    """For each `unlisted` rule, its text when it was found on the list, perhaps with lines that have since gone."""


@dataclass(slots=True)
class _Camera:
    sightings: dict[str, _Sighting] = field(default_factory=dict)
    blocks: dict[str, list[str]] = field(default_factory=dict)
    due_s: dict[str, float] = field(default_factory=dict)
    """When each sighting is to be held to the `unlisted` rules."""
    state: str = "starting"
    since_s: float = 0.0
    alerted: set[str] = field(default_factory=set)

    def end(self, event: TextEvent) -> None:
        if ended := self.sightings.pop(event.id, None):
            for match in ended.alerted:
                for other in match[1] & self.sightings.keys():
                    self.sightings[other].alerted.discard(match)
        if members := [one for one in self.blocks.pop(event.block, ()) if one != event.id]:
            self.blocks[event.block] = members


class Engine:
    def __init__(self) -> None:
        self.rules: Sequence[Rule] = ()
        self._cameras: dict[str, _Camera] = {}
        self._fired_s: dict[tuple[str, str], float] = {}

    def remember(self, alerts: Sequence[Message], now: Now) -> None:
        """Earlier alerts, oldest first, so that a cooldown outlasts a restart."""
        for alert in alerts:
            age_s = max(0.0, now.local.timestamp() - datetime.fromisoformat(alert["time"]).timestamp())
            self._fired_s[alert["rule"], _subject(alert["camera"], alert)] = now.steady_s - age_s

    def follow(self, name: str, events: Sequence[Event], placements: Mapping[str, Placement], now: Now) -> list[Event]:
        """The events, with their alerts among them."""
        camera, out = self._cameras.setdefault(name, _Camera()), list[Event]()
        for event in events:
            if not isinstance(event, TextEvent):
                out.append(event)
            elif event.type == "text.end":
                for member in (event.id, *camera.blocks.get(event.block, ())):
                    out += self._if_unlisted(name, member, now)
                out.append(event)
                camera.end(event)
            else:
                camera.sightings.setdefault(event.id, _Sighting(event)).event = event
                out += [event, *self._moved(name, event.id, placements.get(event.id, Placement([], [event.id])), now)]
        told = {event.id for event in events if isinstance(event, TextEvent)}
        for sighting in placements.keys() & camera.sightings.keys() - told:
            out += self._moved(name, sighting, placements[sighting], now)
        return out

    def tick(self, states: Mapping[str, str], now: Now) -> Iterator[tuple[str, list[Alert]]]:
        """The alerts that time has brought, by camera."""
        self._cameras = {name: self._cameras.get(name) or _Camera() for name in states}
        for name, camera in self._cameras.items():
            if camera.state != states[name]:
                camera.state, camera.since_s, camera.alerted = states[name], now.steady_s, set()
            due = [sighting for sighting, due_s in camera.due_s.items() if due_s <= now.steady_s]
            alerts = [alert for sighting in due for alert in self._if_unlisted(name, sighting, now)]
            if alerts := [*alerts, *self._if_down(name, camera, now)]:
                yield name, alerts

    def _moved(self, name: str, sighting: str, placement: Placement, now: Now) -> list[Alert]:
        camera, alerts = self._cameras[name], []
        camera.sightings[sighting].zones = placement.zones
        camera.blocks[camera.sightings[sighting].event.block] = placement.block
        runs = _runs(camera, sighting)
        for rule in self._text_rules(name, now):
            if rule.config.unlisted:
                camera.due_s.setdefault(sighting, now.steady_s + UNLISTED_WAIT_S)
            else:
                alerts += self._first_match(rule, name, runs, now)
        return alerts

    def _if_unlisted(self, name: str, sighting: str, now: Now) -> list[Alert]:
        camera = self._cameras[name]
        if camera.due_s.pop(sighting, None) is None:
            return []
        alerts = []
        for rule in self._text_rules(name, now):
            if rule.config.unlisted:
                runs = sorted(_runs(camera, sighting), key=len, reverse=True)
                members = {one.event.id for run in runs for one in run}
                for run in (run for member in members for run in _runs(camera, member)):
                    for one in run if rule.is_listed(_joined(run)) else ():
                        one.listed[rule.name] = one.event.text
                strangers = [run for run in runs if all(one.listed.get(rule.name) != one.event.text for one in run)]
                alerts += self._first_match(rule, name, strangers, now)
        return alerts

    def _text_rules(self, name: str, now: Now) -> Iterator[Rule]:
        return (rule for rule in self.rules if not rule.config.watches_cameras and rule.applies(name, now.local))

    def _first_match(self, rule: Rule, name: str, runs: list[list[_Sighting]], now: Now) -> list[Alert]:
        for run in runs:
            ids, zones = frozenset(one.event.id for one in run), set(rule.config.zones or ())
            if zones and not all(zones.intersection(one.zones) for one in run):
                continue
            # A label that stays may be part of a match with each new value beneath it.
            if any(by == rule.name and (old <= ids or ids <= old) for one in run for by, old in one.alerted):
                continue
            if how := rule.match(*(one.event.text for one in run)):
                for one in run:
                    one.alerted.add((rule.name, ids))
                about = asdict(run[0].event) | {"text": _joined(run), "lines": [one.event.id for one in run]}
                about["confidence"] = min(one.event.confidence for one in run)
                del about["type"]
                return self._unless_cooling(rule, name, about | how, now)
        return []

    def _if_down(self, name: str, camera: _Camera, now: Now) -> Iterator[Alert]:
        for rule in self.rules if camera.state in ("offline", "blind") else ():
            wait_s = rule.config.offline_s if camera.state == "offline" else rule.config.blind_s
            due = wait_s is not None and now.steady_s - camera.since_s >= wait_s
            if due and rule.name not in camera.alerted and rule.applies(name, now.local):
                camera.alerted.add(rule.name)
                yield from self._unless_cooling(rule, name, {"state": camera.state}, now)

    def _unless_cooling(self, rule: Rule, name: str, about: dict[str, Any], now: Now) -> list[Alert]:
        if rule.config.cooldown_s:
            key = rule.name, _subject(name, about)
            if key in self._fired_s and now.steady_s - self._fired_s[key] < rule.config.cooldown_s:
                return []
            self._fired_s.pop(key, None)
            self._fired_s[key] = now.steady_s
            if len(self._fired_s) > MAX_COOLING:
                del self._fired_s[next(iter(self._fired_s))]
        return [Alert(rule.name, about)]


def _subject(camera: str, about: Mapping[str, Any]) -> str:
    """What a cooldown is for. Folding would lose a number's sign."""
    if "state" in about:
        return f"{camera} {about['state']}"
    return (
        f"{fold(about['listed'] if about.get('exact') and 'listed' in about else about['text'])} {about.get('value')}"
    )


def _runs(camera: _Camera, sighting: str) -> list[list[_Sighting]]:
    """The line itself, then the neighbouring lines of its block that include it, and last the whole block."""
    order = camera.blocks.get(camera.sightings[sighting].event.block, [])
    order = [one for one in order if one in camera.sightings] if sighting in order else [sighting]
    lines, place = [camera.sightings[one] for one in order], order.index(sighting)
    runs = [
        lines[first : first + length]
        for length in range(1, min(MAX_JOINED, len(lines)) + 1)
        for first in range(max(0, place - length + 1), min(place, len(lines) - length) + 1)
    ]
    return [*runs, lines] if MAX_JOINED < len(lines) <= 3 * MAX_JOINED else runs


def _joined(run: Sequence[_Sighting]) -> str:
    return " ".join(one.event.text for one in run)
