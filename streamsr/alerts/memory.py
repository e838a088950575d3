"""What keeps a rule from alerting twice: cooldowns, standing signs and outages. All of it outlasts a restart.

Each class appends the states that it changes to a list, which the daemon stores with the events that caused them.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from streamsr.alerts.lines import Line, Run, centre, joined
from streamsr.core.text import normalized_text
from streamsr.journal.rule_states import COOLDOWN, KEPT_S, RuleState, cooldown_subject

STANDING, OUTAGE = "standing", "outage"
MAX_COOLING = 100_000
"""Each rule remembers the cooldowns of this many texts."""
OFFLINE_WITHIN_S = 2.0
"""A sighting whose camera goes offline this soon after its end was interrupted, and has not left."""
RESUME_S = 30.0
"""A camera that is back has this long to read an interrupted sign again."""
BLIP_S = 10.0
"""After an interruption this short, the same text is the same sighting even if it has moved."""
BLIND_AGAIN_S = 240.0
"""A camera that has reconnected and is still blind is found to be so within this time."""
RENEW_S = 86400.0


def deleted(state: RuleState) -> RuleState:
    return replace(state, until_s=state.since_s - 1)


def renewed(states: dict[Any, RuleState], now_s: float) -> Iterator[RuleState]:
    for key, state in states.items():
        if state.until_s - now_s < KEPT_S - RENEW_S:
            states[key] = replace(state, until_s=now_s + KEPT_S)
            yield states[key]


class Cooldowns:
    """These are the texts for which each rule has lately alerted."""

    def __init__(self, changes: list[RuleState]) -> None:
        self._changes = changes
        self._started_s: defaultdict[str, dict[str, float]] = defaultdict(dict)
        """Each rule has the start of each subject's cooldown, oldest first."""

    def restore(self, state: RuleState, cooldown_s: float) -> None:
        self._started_s[state.rule].setdefault(state.key, state.since_s)
        if not math.isclose(state.until_s - state.since_s, cooldown_s, abs_tol=1):
            self._changes.append(replace(state, until_s=state.since_s + cooldown_s))

    def keep_only(self, rules: Collection[str]) -> None:
        for rule in self._started_s.keys() - set(rules):
            del self._started_s[rule]

    def start(self, rule: str, cooldown_s: float, camera: str, about: Mapping[str, Any], now_s: float) -> bool:
        """Starts the cooldown of an alert's subject. Returns False if that is cooling already."""
        started_s, (key, text) = self._started_s[rule], cooldown_subject(camera, about)
        if now_s - started_s.get(key, -math.inf) < cooldown_s:
            return False
        started_s.pop(key, None)
        while started_s and (len(started_s) >= MAX_COOLING or now_s - next(iter(started_s.values())) >= cooldown_s):
            oldest = next(iter(started_s))
            self._changes.append(deleted(RuleState(COOLDOWN, rule, oldest, started_s.pop(oldest), 0.0)))
        started_s[key] = now_s
        self._changes.append(RuleState(COOLDOWN, rule, key, now_s, now_s + cooldown_s, text))
        return True


class StandingSigns:
    """These are one camera's matches that are still in view, or were when it went offline or the daemon stopped."""

    def __init__(self, camera: str, changes: list[RuleState]) -> None:
        self._camera, self._changes = camera, changes
        self._open: dict[tuple[str, Run], RuleState] = {}
        self._ended: list[RuleState] = []
        self._interrupted: list[RuleState] = []
        self._resume_until_s = math.inf

    def restore(self, state: RuleState) -> None:
        self._interrupted.append(state)

    def add(self, rule: str, run: Run, now_s: float) -> bool:
        """Records a match. Returns False if it resumes one that was interrupted, and so needs no alert."""
        state = self._save(rule, tuple(run), now_s)
        for old in self._interrupted:
            stayed = now_s - old.since_s <= BLIP_S or _distance(old, run[0]) <= old.detail["width_px"]
            if (old.rule, old.text) == (rule, state.text) and stayed:
                self._interrupted = self._delete(self._interrupted, [old])
                return False
        return True

    def update(self, line: Line, now_s: float) -> None:
        """Call this when a line's reading has changed, or the line has ended."""
        for rule, run in [key for key in self._open if line in key[1]]:
            self._save(rule, run, now_s)
            if line.ended:
                self._ended.append(self._open.pop((rule, run)))
        if line.ended:  # Another text has come and gone there, as on a display.
            text, height_px = normalized_text(line.event.text), line.event.height_px
            replaced = [old for old in self._interrupted if _distance(old, line) < height_px and text not in old.text]
            self._interrupted = self._delete(self._interrupted, replaced)

    def interrupt(self) -> None:
        self._interrupted, self._ended, self._resume_until_s = self._interrupted + self._ended, [], math.inf

    def resume(self, now_s: float) -> None:
        self._resume_until_s = now_s + RESUME_S

    def finish(self) -> None:
        """Call this at the end of a file, after which nothing is standing."""
        self._ended = self._delete(self._ended, self._ended)

    def tick(self, now_s: float) -> None:
        if self._ended:
            self._ended = self._delete(self._ended, [s for s in self._ended if now_s - s.since_s > OFFLINE_WITHIN_S])
        if self._interrupted and now_s > self._resume_until_s:
            self._interrupted = self._delete(self._interrupted, self._interrupted)
        self._changes += renewed(self._open, now_s)

    def _save(self, rule: str, run: Run, now_s: float) -> RuleState:
        polygon, ids = run[0].event.polygon, [line.id for line in run]
        width_px = max(math.dist(polygon[0], corner) for corner in polygon)
        detail = {"camera": self._camera, "lines": ids, "centre": centre(polygon), "width_px": width_px}
        key, text = "/".join([self._camera, *ids]), normalized_text(joined(run))
        state = self._open[rule, run] = RuleState(STANDING, rule, key, now_s, now_s + KEPT_S, text, detail)
        self._changes.append(state)
        return state

    def _delete(self, states: list[RuleState], some: list[RuleState]) -> list[RuleState]:
        self._changes += map(deleted, some)
        gone = set(map(id, some))
        return [state for state in states if id(state) not in gone]


def _distance(state: RuleState, line: Line) -> float:
    return math.dist(state.detail["centre"], centre(line.event.polygon))


class Outages:
    """This is how long one camera has been offline or blind, and which rules have said so."""

    def __init__(self, camera: str, changes: list[RuleState]) -> None:
        self._camera, self._changes = camera, changes
        self._state = self._known_state = "starting"
        self._since_s = 0.0
        self._alerted: dict[tuple[str, str], RuleState] = {}

    def restore(self, state: RuleState) -> None:
        self._alerted[state.detail["state"], state.rule] = state

    def observe(self, state: str, now_s: float) -> float:
        """Returns how long the camera has been in this state. Being started again neither begins nor ends an outage."""
        was, self._state = self._state, state
        if state not in ("starting", self._known_state):
            self._known_state, self._since_s = state, now_s
        if self._alerted:
            sees = state == "online" and (was == "blind" or now_s - self._since_s > BLIND_AGAIN_S)
            self._end(["offline"] * (state in ("online", "blind")) + ["blind"] * sees)
            self._changes += renewed(self._alerted, now_s)
        return now_s - self._since_s

    def add(self, rule: str, now_s: float) -> bool:
        """Records a rule's alert for the present outage. Returns False if it has given one already."""
        if (self._state, rule) in self._alerted:
            return False
        detail = {"camera": self._camera, "state": self._state}
        state = RuleState(OUTAGE, rule, f"{self._camera}/{self._state}", now_s, now_s + KEPT_S, "", detail)
        self._changes.append(self._alerted.setdefault((self._state, rule), state))
        return True

    def _end(self, kinds: Iterable[str]) -> None:
        self._changes += [deleted(self._alerted.pop(key)) for key in list(self._alerted) if key[0] in kinds]
