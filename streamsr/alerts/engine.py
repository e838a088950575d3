"""Turns the cameras' events into each rule's alerts. It is told the time, and does no I/O."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

from streamsr.alerts.limits import LIMIT, Limits
from streamsr.alerts.lines import Line, Run, joined, may_be_a_row, runs, set_block, whole_runs
from streamsr.alerts.memory import OUTAGE, STANDING, Cooldowns, Outages, StandingSigns
from streamsr.alerts.rule import Rule
from streamsr.core.evidence import Placement
from streamsr.core.text import normalized_text, unmarked
from streamsr.events import Alert, CameraOffline, CameraOnline, Event, Passage, TextEvent, Value
from streamsr.journal.rule_states import COOLDOWN, RuleState
from streamsr.worker.protocol import END_OF_FILE

OTHER_ROW_WAIT_S = 0.8
"""A list's rule waits this long for the other row of what may be half a plate."""


class Now(NamedTuple):
    """This is one moment, by the monotonic clock and by the local wall clock."""

    steady_s: float
    local: datetime


class _Match(NamedTuple):
    rule: str
    ids: frozenset[str]
    text: str
    """This is the normalized text if the rule has a list, and is otherwise empty."""


class _Camera:
    def __init__(self, name: str, changes: list[RuleState]) -> None:
        self.name = name
        self.lines: dict[str, Line] = {}
        self.matches: dict[str, list[_Match]] = {}
        """Each open line has the matches that it is part of."""
        self.tried: dict[str, set[str]] = {}
        """Each open line has the rules that applied when it was read."""
        self.waiting_s: dict[str, float] = {}
        """Each new line has the time until which the lists' rules wait for its other row."""
        self.passages: dict[str, tuple[Passage, set[str]]] = {}
        """Each open passage has its last update, and the rules that it has met."""
        self.limits = Limits(name, changes)
        self.standing, self.outages = StandingSigns(name, changes), Outages(name, changes)


class Engine:
    """The engine keeps what each camera has in view, and gives one alert for each match of a rule."""

    def __init__(self) -> None:
        self._rules: dict[str, Rule] = {}
        self._cameras: dict[str, _Camera] = {}
        self._changes: list[RuleState] = []
        self._cooldowns = Cooldowns(self._changes)

    @property
    def rules(self) -> Collection[Rule]:
        return self._rules.values()

    def set_rules(self, rules: Iterable[Rule]) -> None:
        self._rules = {rule.name: rule for rule in rules}
        self._cooldowns.keep_only(self._rules)

    def restore(self, states: Iterable[RuleState]) -> None:
        """Takes up the states that an earlier run stored for these rules. They must come oldest first."""
        for state in states:
            if not (rule := self._rules.get(state.rule)):
                continue
            if state.kind == COOLDOWN:
                self._cooldowns.restore(state, rule.config.cooldown_s)
            elif state.kind in (STANDING, OUTAGE):
                camera = self._camera(state.detail["camera"])
                (camera.standing if state.kind == STANDING else camera.outages).restore(state)
            elif state.kind == LIMIT:
                self._camera(state.detail["camera"]).limits.restore(state)

    def value(self, camera: str, name: str) -> float | None:
        """Returns a named value, or None if it is not known now."""
        event = self._camera(camera).limits.values.get(name)
        return event.value if event else None

    def take_changes(self) -> list[RuleState]:
        """Returns the states that have changed since the last call, to be stored."""
        changes = self._changes.copy()
        self._changes.clear()
        return changes

    def process(self, name: str, events: Sequence[Event], placements: Mapping[str, Placement], now: Now) -> list[Event]:
        """Returns the events of one report, with their alerts among them."""
        camera, out, changed = self._camera(name), list[Event](), list[Line]()
        for event in events:
            if isinstance(event, TextEvent) and event.type != "text.end":
                changed.append(self._read(camera, event, now))
            else:
                # The lines that came together are judged together, and before any of them ends.
                out += self._place(camera, changed, placements, now) if changed else ()
                changed = []
                out += self._interrupt(camera, event, now)
            out += [event] * (not event.type.startswith("passage."))
            if isinstance(event, Passage):
                out += self._pass(camera, event, now)
            elif isinstance(event, Value):
                camera.limits.note(event, now.steady_s)
                out += self._check_values(camera, False, now)
        moved = [camera.lines[sighting] for sighting in placements if sighting in camera.lines]
        return out + self._place(camera, [*changed, *moved], placements, now)

    def tick(self, states: Mapping[str, str], now: Now) -> Iterator[tuple[str, list[Alert]]]:
        """Yields the alerts that time has brought, by camera. `states` has the state of every camera."""
        self._cameras = {name: self._camera(name) for name in states}
        for name, camera in self._cameras.items():
            camera.standing.tick(now.steady_s)
            due = [camera.lines[line] for line, until_s in camera.waiting_s.items() if until_s <= now.steady_s]
            camera.limits.keep_only(self._rules, now.steady_s)
            alerts = [*self._stop_waiting(camera, due, now), *self._if_down(camera, states[name], now)]
            if alerts := [*alerts, *self._check_values(camera, states[name] == "offline", now)]:
                yield name, alerts

    def recheck(self, name: str, rule: Rule, now: Now) -> list[Alert]:
        """Tries a rule whose list or settings have changed on what it has already been tried on."""
        if not (camera := self._cameras.get(name)) or not rule.applies(name, now.local):
            return []
        if rule.is_about_passages(name):
            return [
                alert for passage, _ in camera.passages.values() for alert in self._try_on(rule, camera, passage, now)
            ]
        lines = (line for line in camera.lines.values() if rule.name in camera.tried[line.id])
        return [alert for line in lines for alert in self._try(rule, camera, line, now)]

    def _camera(self, name: str) -> _Camera:
        return self._cameras.get(name) or self._cameras.setdefault(name, _Camera(name, self._changes))

    def _read(self, camera: _Camera, event: TextEvent, now: Now) -> Line:
        if line := camera.lines.get(event.id):
            line.event = event
            camera.standing.update(line, now.steady_s)
            return line
        line = camera.lines[event.id] = Line(event)
        line.block, camera.matches[event.id], camera.tried[event.id] = [line], [], set()
        camera.waiting_s[event.id] = now.steady_s + OTHER_ROW_WAIT_S
        return line

    def _place(self, camera: _Camera, lines: list[Line], placements: Mapping[str, Placement], now: Now) -> list[Alert]:
        """Gives the lines their zones and blocks, and then tries the rules on them."""
        lines, blocks = list(dict.fromkeys(lines)), dict[tuple[str, ...], None]()
        for line in lines:
            if placement := placements.get(line.id):
                line.placement, line.entered = placement, dict.fromkeys(placement.zones, placement) | line.entered
                blocks[tuple(placement.block) if line.id in placement.block else (line.id,)] = None
                if line.id not in camera.waiting_s:
                    line.forget_zones_left()
        for block in blocks if self._rules else ():
            set_block([camera.lines[sighting] for sighting in dict.fromkeys(block) if sighting in camera.lines])
        return self._try_all(camera, lines, self._text_rules(camera, now), now)

    def _interrupt(self, camera: _Camera, event: Event, now: Now) -> list[Alert]:
        """Handles a `text.end`, or an event of the camera itself."""
        if isinstance(event, CameraOnline):
            camera.standing.resume(now.steady_s)
        elif isinstance(event, CameraOffline):
            camera.limits.values.clear()
            camera.standing.finish() if event.reason == END_OF_FILE else camera.standing.interrupt()
        elif isinstance(event, TextEvent) and (line := camera.lines.get(event.id)):
            alerts = self._stop_waiting(camera, [line] * (line.id in camera.waiting_s), now)
            line.event, line.ended, line.block = event, True, []
            camera.standing.update(line, now.steady_s)
            del camera.lines[line.id], camera.tried[line.id]
            # A label that stays may match again with the next value beneath it. A plate's row that stays may not.
            for match in (match for match in camera.matches.pop(line.id) if not match.text):
                for other in match.ids & camera.matches.keys():
                    camera.matches[other] = [old for old in camera.matches[other] if old != match]
            return alerts
        return []

    def _stop_waiting(self, camera: _Camera, lines: list[Line], now: Now) -> list[Alert]:
        if not lines:
            return []
        for line in lines:
            del camera.waiting_s[line.id]
        alerts = self._try_all(camera, lines, [rule for rule in self._text_rules(camera, now) if rule.watchlist], now)
        for line in lines:
            line.forget_zones_left()
        return alerts

    def _text_rules(self, camera: _Camera, now: Now) -> list[Rule]:
        rules = (rule for rule in self.rules if rule.config.watches_text and not rule.is_about_passages(camera.name))
        return [rule for rule in rules if rule.applies(camera.name, now.local)]

    def _pass(self, camera: _Camera, passage: Passage, now: Now) -> list[Alert]:
        _, met = camera.passages.get(passage.id, (passage, set()))
        camera.passages[passage.id] = passage, met
        rules = [
            rule for rule in self.rules if rule.is_about_passages(camera.name) and passage.type != "passage.cancel"
        ]
        alerts = [alert for rule in rules for alert in self._try_on(rule, camera, passage, now)]
        if passage.type != "passage.update":
            del camera.passages[passage.id]
        return alerts

    def _try_on(self, rule: Rule, camera: _Camera, passage: Passage, now: Now) -> list[Alert]:
        """A passage meets a rule once. If that is outside the rule's hours, it does not alert when it leaves."""
        _, met = camera.passages[passage.id]
        if rule.name in met or not (how := rule.match_passage(passage)):
            return []
        met.add(rule.name)
        if not rule.applies(camera.name, now.local):
            return []
        ids, plate = [line["id"] for line in passage.lines], unmarked(passage.plate or "")
        rows = [
            camera.lines[one] for one in ids if one in camera.lines and unmarked(camera.lines[one].event.text) in plate
        ]
        if rows and not rule.config.through and not camera.standing.add(rule.name, rows, now.steady_s):
            return []
        # It has the fields of an alert on a text, so one receiver can take both.
        about = (asdict(rows[0].event) if rows else {}) | asdict(passage) | {"passage": passage.id, "lines": ids}
        del about["type"]
        return self._unless_cooling(rule, camera, about | how, now)

    def _check_values(self, camera: _Camera, is_down: bool, now: Now) -> Iterator[Alert]:
        def may_raise(rule: Rule, condition: str) -> bool:
            return rule.applies(camera.name, now.local) and self._is_cool(rule, camera, {"state": condition}, now)

        for rule in (rule for rule in self.rules if camera.name in rule.value_cameras):
            for about in camera.limits.check(rule, is_down, partial(may_raise, rule), now.steady_s):
                yield Alert(rule.name, about)

    def _try_all(self, camera: _Camera, lines: list[Line], rules: list[Rule], now: Now) -> list[Alert]:
        return [alert for line in lines for rule in rules for alert in self._try(rule, camera, line, now)]

    def _try(self, rule: Rule, camera: _Camera, line: Line, now: Now) -> list[Alert]:
        """Returns the alert for the first of the line's runs that meets the rule and has not matched before."""
        camera.tried[line.id].add(rule.name)
        for run in _candidates(rule, line, camera.waiting_s):
            if (place := _place_in_zones(rule, run)) is None:
                continue
            text = normalized_text(joined(run)) if rule.watchlist else ""
            match = _Match(rule.name, frozenset(one.id for one in run), text)
            open_lines = [camera.matches[one.id] for one in run if not one.ended]
            if any(_is_same(match, old) for matches in open_lines for old in matches):
                continue
            if not (how := rule.match(*(one.event.text for one in run))):
                continue
            present = camera.lines.keys() | {one.id for one in line.block}  # A match with a line that has gone is over.
            for matches in open_lines:
                matches[:] = [*(old for old in matches if old.rule != rule.name or old.ids <= present), match]
            if not camera.standing.add(rule.name, run, now.steady_s):
                return []
            about = asdict(run[0].event) | place | {"text": joined(run), "lines": [one.id for one in run]}
            about["confidence"] = min(one.event.confidence for one in run)
            del about["type"]
            return self._unless_cooling(rule, camera, about | how, now)
        return []

    def _if_down(self, camera: _Camera, state: str, now: Now) -> Iterator[Alert]:
        lasted_s = camera.outages.observe(state, now.steady_s)
        for rule in self.rules if state in ("offline", "blind") else ():
            wait_s = rule.config.offline_s if state == "offline" else rule.config.blind_s
            due = wait_s is not None and lasted_s >= wait_s and rule.applies(camera.name, now.local)
            if due and camera.outages.add(rule.name, now.steady_s):
                yield from self._unless_cooling(rule, camera, {"state": state}, now)

    def _unless_cooling(self, rule: Rule, camera: _Camera, about: dict[str, Any], now: Now) -> list[Alert]:
        return [Alert(rule.name, about)] if self._is_cool(rule, camera, about, now) else []

    def _is_cool(self, rule: Rule, camera: _Camera, about: dict[str, Any], now: Now) -> bool:
        """Returns whether the rule may alert about this, and if so starts its cooldown."""
        cooldown_s = rule.config.cooldown_s
        return not cooldown_s or self._cooldowns.start(rule.name, cooldown_s, camera.name, about, now.steady_s)


def _candidates(rule: Rule, line: Line, waiting: Collection[str]) -> list[Run]:
    """Returns the runs to try a rule on, best first. A list is only ever compared with whole plates."""
    if not rule.watchlist:
        return runs(line)
    if rule.config.watchlist:
        return [run for run in whole_runs(line) if not (may_be_a_row(run) and line.id in waiting)]
    ready = [run for run in whole_runs(line) if not any(one.id in waiting for one in run)]
    neighbours = {one for run in ready for one in run if not one.ended}
    listed = {one for other in neighbours for run in whole_runs(other) if rule.is_listed(joined(run)) for one in run}
    return sorted((run for run in ready if listed.isdisjoint(run)), key=len, reverse=True)


def _place_in_zones(rule: Rule, run: Run) -> dict[str, Any] | None:
    """Returns where and when the run entered the rule's zones, if that was after its reading. None if it is outside.

    A plate is in a zone when any of its rows is. For other rules, a line outside the zone is not joined in.
    """
    if not (zones := rule.config.zones):
        return {}
    if not rule.watchlist and not all(set(zones).intersection(line.zones) for line in run):
        return None
    entries = [(placement, line) for line in run for zone, placement in line.entered.items() if zone in zones]
    if not entries:
        return None
    entry, line = entries[0] if rule.watchlist else max(entries, key=lambda one: one[0].frame)
    source = entry if entry.polygon and entry.frame > line.event.frame else line.event
    return {"frame": source.frame, "pts": source.pts, "polygon": source.polygon}


def _is_same(match: _Match, old: _Match) -> bool:
    """Two matches of a rule that share a line are one if either has all the other's lines, or they are one plate."""
    same_plate = bool(match.text) and match.text == old.text
    return match.rule == old.rule and (same_plate or match.ids <= old.ids or old.ids <= match.ids)
