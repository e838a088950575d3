"""Delivers alerts from their queues in the journal, in order and at least once. Each route has its own worker."""

import asyncio
import math
import sqlite3
import time
from collections import Counter, deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

import structlog

from streamsr.alerts.targets.routes import Route, Routes
from streamsr.alerts.targets.target import DeliveryError, Sensors
from streamsr.core.backoff import Backoff
from streamsr.events import Message
from streamsr.journal import archive
from streamsr.journal.deliveries import Pending, label_of, rule_of, successors
from streamsr.journal.index import ids_in
from streamsr.journal.journal import Journal, JournalError
from streamsr.journal.thread import JournalThread

FIRST_WAIT_S, LONGEST_WAIT_S = 0.5, 30.0
FINAL_TRIES, MAX_UNSTORED = 3, 1000
LATE_S = 10.0
"""An alert that is sent this long after it was raised says how late it is."""
LOG_EVERY_S, DRAIN_S = 600.0, 2.0

log = structlog.get_logger()


class DeliveryWorker:
    """A delivery worker sends one rule's alerts to one target.

    An alert that no recipient takes holds up those behind it. One that only some take does not: it stays in the queue,
    and is tried again for the others when no new alert is waiting.
    """

    def __init__(self, route: Route, journal: JournalThread) -> None:
        self.route, self._journal = route, journal
        self.fault: str | None = None
        """This says why the last try failed."""
        self.outcomes = dict.fromkeys(("sent", "failed", "abandoned"), 0)
        self.stored = 0
        """This counts its alerts in the journal."""
        self.unstored: deque[tuple[Message, float]] = deque()
        """These alerts could not be stored. Each has the time when it was raised."""
        self._arrived = asyncio.Event()
        self._logged_s: dict[str, float] = {}
        self._retried_seq, self._retry_s = 0, 0.0
        self._retry_backoff = Backoff(FIRST_WAIT_S, LONGEST_WAIT_S)

    @property
    def waiting(self) -> int:
        return self.stored + len(self.unstored)

    def wake(self, alert: Message | None = None) -> None:
        """Tells it of a new alert, or that its queue may have changed."""
        if alert and alert["seq"] is not None:
            self.stored += 1
        elif alert:
            self.unstored.append((alert, time.monotonic()))
            if len(self.unstored) > MAX_UNSTORED:
                self.unstored.popleft()
                self._count("abandoned", "too many alerts are waiting, and the journal cannot store them")
        self._arrived.set()

    async def run(self) -> None:
        while True:
            self._arrived.clear()
            if pending := await self._journal.call(lambda journal: journal.next_pending(self.route.key)):
                await self._deliver(pending)
            elif self.unstored:
                alert, raised_s = first = self.unstored[0]
                await self._deliver(Pending(alert, time.monotonic() - raised_s, frozenset()))
                if self.unstored[0] is first:
                    self.unstored.popleft()
            elif wait_s := await self._retry_partly_sent():
                with suppress(TimeoutError):
                    async with asyncio.timeout(wait_s):
                        await self._arrived.wait()

    async def _deliver(self, pending: Pending) -> None:
        """Tries until some recipient has the alert, or the target has refused it for good."""
        backoff, refusals, raised_s = Backoff(FIRST_WAIT_S, LONGEST_WAIT_S), 0, time.monotonic() - pending.age_s
        reached, seq = set[str](), pending.alert["seq"]
        while error := await self._send(pending.alert, time.monotonic() - raised_s, reached):
            refusals = refusals + 1 if error.final else 0
            if reached and seq is not None:
                self._retry_s = max(self._retry_s, time.monotonic() + FIRST_WAIT_S)
                return await self._record(seq, frozenset(reached))
            if reached or refusals == FINAL_TRIES:
                self._count("abandoned", str(error))
                break
            await asyncio.sleep(max(backoff.after(0), error.retry_after_s))
            if seq is not None and not await self._is_first(seq):  # It was forgotten or dropped meanwhile.
                return None
        return await self._record(seq, None)

    async def _is_first(self, seq: int) -> bool:
        first = await self._journal.call(lambda journal: journal.next_pending(self.route.key))
        return first is not None and first.alert["seq"] == seq

    async def _retry_partly_sent(self) -> float:
        """Tries the next alert that some recipients lack, if one is due. Returns how long to wait for new alerts."""
        if (wait_s := self._retry_s - time.monotonic()) > 0:
            return wait_s
        key, after_seq = self.route.key, self._retried_seq
        if not (pending := await self._journal.call(lambda journal: journal.next_pending(key, after_seq, True))):
            self._retried_seq = 0
            return 0.0 if after_seq else LONGEST_WAIT_S
        reached, self._retried_seq = set(pending.reached), pending.alert["seq"]
        if failed := await self._send(pending.alert, pending.age_s, reached):
            self._retry_s = time.monotonic() + self._retry_backoff.after(0)
        else:
            self._retry_backoff = Backoff(FIRST_WAIT_S, LONGEST_WAIT_S)
        await self._record(self._retried_seq, frozenset(reached) if failed else None)
        return 0.0

    async def _send(self, alert: Message, age_s: float, reached: set[str]) -> DeliveryError | None:
        late = {"late_s": round(age_s)} if age_s >= LATE_S else {}
        picture = partial(_picture, self._journal.journal.path, ids_in(alert))
        try:
            warning = await self.route.target.send(self.route.notification(alert | late, picture, reached))
        except DeliveryError as error:
            self._count("failed", str(error))
            return error
        self._count("sent", None)
        if warning:
            self._log("warning", warning)
        return None

    async def _record(self, seq: int | None, reached: frozenset[str] | None) -> None:
        if seq is not None:
            key = self.route.key
            await self._journal.call(lambda journal: journal.record_delivery(key, seq, reached))
            self.stored = max(0, self.stored - (reached is None))

    def _count(self, outcome: str, fault: str | None) -> None:
        self.outcomes[outcome] += 1
        if outcome == "abandoned":
            self._log("error", "an alert is given up", cause=fault, total=self.outcomes[outcome])
        elif fault and not self.fault:
            self._log("warning", "cannot deliver an alert; trying again", cause=fault)
        elif self.fault and not fault:
            self._log("info", "the target takes alerts again")
        self.fault = fault

    def _log(self, level: str, event: str, **details: object) -> None:
        if time.monotonic() - self._logged_s.get(event, -math.inf) >= LOG_EVERY_S:
            self._logged_s[event] = time.monotonic()
            getattr(log, level)(event, rule=self.route.rule, target=self.route.name, **details)


class Dispatcher:
    """The dispatcher keeps one delivery worker for each route of the config, and accounts for every waiting alert."""

    def __init__(
        self, journal: JournalThread, states: Callable[[], Mapping[str, str]], sensors: Sensors = list
    ) -> None:
        """`states` returns the state of each camera, and `sensors` their values, for the brokers."""
        self.workers: dict[str, DeliveryWorker] = {}
        self.stranded = Counter[str]()
        """Each target that is no longer in the config has the count of the alerts that are kept for it."""
        self.dropped = 0
        """This counts the alerts that were dropped from a queue without being delivered."""
        self._journal, self._states, self._sensors = journal, states, sensors
        self._routes = Routes([], [])
        self._tasks: list[asyncio.Task[None]] = []

    async def apply(self, routes: Routes, group: asyncio.TaskGroup) -> None:
        """A new target gets the alerts from now on, and the queue of any target that it replaces."""
        trees = {broker.topic_tree for broker in routes.brokers}
        for broker in self._routes.brokers:
            broker.retired = broker.topic_tree not in trees
        await self._cancel()
        keys, old, self._routes = [route.key for route in routes.routes], self.workers, routes
        self.workers = {
            route.key: old.get(route.key) or DeliveryWorker(route, self._journal) for route in routes.routes
        }
        for route in routes.routes:
            self.workers[route.key].route = route
        heirs = successors(old, keys)
        for key in old.keys() - set(keys):
            if key in heirs:
                self.workers[heirs[key]].unstored += old[key].unstored
            elif old[key].unstored:
                self._drop(key, len(old[key].unstored))
        await self._journal.call(lambda journal: journal.set_targets(keys))
        await self._recount()
        self._tasks = [
            group.create_task(broker.stay_connected(self._states, self._sensors)) for broker in routes.brokers
        ]
        self._tasks += [group.create_task(worker.run()) for worker in self.workers.values()]

    def broker_faults(self) -> list[str]:
        """Returns what is wrong with the brokers that no rule notifies, since no alert will show that."""
        return [f"{one.label}: {one.fault}" for one in self._routes.brokers if one.fault and not one.rules]

    def announce(self, alert: Message) -> None:
        """Call this with each alert that has been published."""
        for worker in self.workers.values():
            if worker.route.rule == alert["rule"]:
                worker.wake(alert)

    async def maintain(self) -> None:
        """Keeps the queues within their bounds, and their counts true."""
        for key, count in (await self._journal.call(Journal.prune_pending)).items():
            self._drop(key, count)
        await self._recount()

    async def stop(self) -> None:
        """Gives the targets that work a moment to take what is left."""
        with suppress(TimeoutError):
            async with asyncio.timeout(DRAIN_S):
                while any(worker.waiting and not worker.fault for worker in self.workers.values()):  # noqa: ASYNC110
                    await asyncio.sleep(0.02)
        await self._cancel()
        for key, worker in self.workers.items():
            if worker.unstored:
                self._drop(key, len(worker.unstored))

    async def _recount(self) -> None:
        with suppress(JournalError):
            counts = await self._journal.call(Journal.count_pending)
            for key, worker in self.workers.items():
                before, worker.stored = worker.stored, counts.pop(key, 0)
                if worker.stored > before:
                    worker.wake()
            for key in counts.keys() - self.stranded.keys():
                log.warning(
                    "alerts are kept for a target that is not in this config", **_names(key), alerts=counts[key]
                )
            self.stranded = counts

    def _drop(self, key: str, count: int) -> None:
        self.dropped += count
        log.error("alerts were dropped without being delivered", **_names(key), alerts=count)

    async def _cancel(self) -> None:
        for task in self._tasks:
            task.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks)


def _names(key: str) -> dict[str, str]:
    return {"rule": rule_of(key), "target": label_of(key)}


def _picture(path: Path, sightings: list[str]) -> bytes | None:
    from streamsr.render.labelled import Pictures, collage

    with suppress(sqlite3.Error, OSError, ValueError), archive.opened(path) as journal:
        lines = [Pictures(*stored) for stored in map(journal.pictures, sightings) if stored]
        return collage(lines) if lines else None
    return None
