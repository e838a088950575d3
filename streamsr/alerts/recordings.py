"""Tries the rules on recordings, by the time of the footage. Nobody is notified."""

import math
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from streamsr.alerts.engine import Engine, Now
from streamsr.alerts.rule import Rule
from streamsr.events import Alert, CameraOffline, Event, TextEvent
from streamsr.worker.protocol import END_OF_FILE
from streamsr.worker.stitch import Step

OVERLAP_S = 5.0
"""A file that starts no more than this before the last one ended is taken to follow it."""
RESUME_S = 1.0

_NO_TIME = datetime.fromtimestamp(0, UTC)


class RecordingRules:
    """This gives the alerts that a daemon would have given. Cooldowns run on from a file to the one that follows it."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules, self._engine = rules, Engine()
        self._camera, self._start, self._reached_s = "", _NO_TIME, math.inf
        self._resumed: Step | None = None

    @property
    def needing_time(self) -> list[str]:
        """These rules are left out for a file whose time of filming is unknown."""
        return [rule.name for rule in self._rules if rule.config.hours]

    def begin(self, camera: str, start: datetime | None, resumed: Step | None) -> None:
        """`resumed` is where an earlier run stopped. What was in view there has had its alerts."""
        known = start and self._start is not _NO_TIME and camera == self._camera
        if not (start and known and start.timestamp() >= self._reached_s - OVERLAP_S):
            self._engine = Engine()
            self._engine.set_rules(rule for rule in self._rules if start or not rule.config.hours)
        self._camera, self._start, self._resumed = camera, start or _NO_TIME, resumed
        self._reached_s = self._start.timestamp()
        if resumed:
            self.apply(replace(resumed, events=[event for event in resumed.events if event.type != "text.end"]))

    def apply(self, step: Step, is_end: bool = False) -> list[Event]:
        """Returns the step's events, with their alerts among them."""
        moment = self._start + timedelta(seconds=step.pts_s)
        now, end = Now(moment.timestamp(), moment.astimezone()), CameraOffline(END_OF_FILE)
        events: list[Event] = [one for _, alerts in self._engine.tick({self._camera: "online"}, now) for one in alerts]
        events += self._engine.process(self._camera, [*step.events, *[end] * is_end], step.evidence.placements, now)
        self._engine.take_changes()
        self._reached_s = now.steady_s
        return [event for event in events if event is not end and not self._is_repeat(event, step)]

    def _is_repeat(self, event: Event, step: Step) -> bool:
        if not (isinstance(event, Alert) and self._resumed and step.pts_s <= self._resumed.pts_s + RESUME_S):
            return False
        in_view = {one.id for one in self._resumed.events if isinstance(one, TextEvent)}
        return "lines" in event.about and in_view.issuperset(event.about["lines"])
