"""Delivers one rule's alerts to one target: from the journal, in order, and at least once."""

import asyncio
import json
import sqlite3
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import structlog

from streamsr.alerts.targets.routes import Route
from streamsr.alerts.targets.target import DeliveryError
from streamsr.core.backoff import Backoff
from streamsr.events import Message
from streamsr.journal import archive
from streamsr.journal.index import ids_in
from streamsr.journal.journal import Journal, JournalError
from streamsr.journal.store import Store

FIRST_WAIT_S, LONGEST_WAIT_S = 0.5, 30.0
FINAL_TRIES, MAX_UNSTORED = 3, 1000
LOG_EVERY_S = 600.0


class Courier:
    def __init__(self, route: Route, journal: Journal, delivered: int, on_progress: Callable[[], None]) -> None:
        self.route, self.delivered = route, delivered
        """Every stored alert up to that `seq` has been dealt with."""
        self.fault: str | None = None
        self.outcomes = dict.fromkeys(("sent", "failed", "abandoned"), 0)
        self._journal, self._on_progress = journal, on_progress
        self._unstored: deque[Message] = deque(maxlen=MAX_UNSTORED)
        self._news = asyncio.Event()
        self._logged_s: dict[str, float] = {}

    def tell(self, alert: Message) -> None:
        if alert["seq"] is None:
            self.outcomes["abandoned"] += len(self._unstored) == MAX_UNSTORED
            self._unstored.append(alert)
        self._news.set()

    def waiting(self) -> int:
        with suppress(JournalError):
            stored = self._journal.using(lambda store: store.index.count_alerts(self.route.rule, self.delivered))
            return len(self._unstored) + stored
        return len(self._unstored)

    async def run(self) -> None:
        backoff, refusals = Backoff(FIRST_WAIT_S, LONGEST_WAIT_S), 0
        while True:
            self._news.clear()
            if not (alert := self._next()):
                with suppress(TimeoutError):  # A journal that could not be read is tried again.
                    await asyncio.wait_for(self._news.wait(), LONGEST_WAIT_S)
                continue
            try:
                await self.route.target.send(alert, partial(_picture, self._journal.path, ids_in(alert)))
            except DeliveryError as error:
                self._note("failed", str(error))
                refusals = refusals + 1 if error.final else 0
                if refusals < FINAL_TRIES:
                    await asyncio.sleep(backoff.after(0))
                    continue
                self._note("abandoned", str(error))
            else:
                self._note("sent", None)
            backoff, refusals = Backoff(FIRST_WAIT_S, LONGEST_WAIT_S), 0
            if alert["seq"] is not None:
                self.delivered = alert["seq"]
                self._on_progress()
            elif self._unstored[0] is alert:
                self._unstored.popleft()

    def _next(self) -> Message | None:
        def stored(store: Store) -> Message | None:
            seq = store.index.next_alert(self.route.rule, self.delivered)
            alerts = [json.loads(body) for _, _, body in store.after(seq - 1, 1)] if seq else []
            return next((alert for alert in alerts if alert["type"] == "alert"), None)

        with suppress(JournalError):
            if alert := self._journal.using(stored):
                return alert
        return self._unstored[0] if self._unstored else None

    def _note(self, outcome: str, fault: str | None) -> None:
        self.outcomes[outcome] += 1
        now_s, news = asyncio.get_running_loop().time(), bool(fault) != bool(self.fault) or outcome == "abandoned"
        self.fault = fault
        if news and now_s - self._logged_s.get(outcome, -LOG_EVERY_S) >= LOG_EVERY_S:
            self._logged_s[outcome] = now_s
            log = structlog.get_logger().bind(rule=self.route.rule, target=self.route.name)
            if outcome == "sent":
                log.info("the target takes alerts again")
            elif outcome == "failed":
                log.warning("cannot deliver an alert; trying again", cause=fault)
            else:
                log.error("the target refuses an alert; going on to the next", cause=fault)


def _picture(path: Path, sightings: list[str]) -> bytes | None:
    from streamsr.render.labelled import Pictures, sheet

    with suppress(sqlite3.Error, OSError, ValueError), archive.opened(path) as journal:
        lines = [Pictures(*stored) for stored in map(journal.pictures, sightings) if stored]
        return sheet(lines) if lines else None
    return None
