"""Joins the rules and their delivery to the daemon."""

import asyncio
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime

import structlog
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from streamsr.alerts.delivery import Dispatcher
from streamsr.alerts.engine import Engine, Now
from streamsr.alerts.rule import Rule
from streamsr.alerts.targets.target import Sensor
from streamsr.core.evidence import Evidence
from streamsr.daemon.outbox import Outbox
from streamsr.daemon.preflight import Plan
from streamsr.events import Event
from streamsr.journal.journal import Journal, JournalError
from streamsr.journal.thread import JournalThread

TICK_S, RELOAD_LISTS_S, MAINTAIN_QUEUES_S = 0.1, 0.5, 5.0

log = structlog.get_logger()


def _now() -> Now:
    return Now(time.monotonic(), datetime.now().astimezone())


class Alerting(Collector):
    """This passes the cameras' events through the rules to the outbox, and gives the rules' metrics."""

    def __init__(self, journal: JournalThread, outbox: Outbox, states: Callable[[], Mapping[str, str]]) -> None:
        """`states` returns the state of each camera."""
        self.dispatcher = Dispatcher(journal, states, self._sensors)
        self._journal, self._outbox, self._states = journal, outbox, states
        self._engine = Engine()
        self._plan: Plan | None = None
        self._restored = False
        self._logged_slow: set[Rule] = set()

    async def apply(self, plan: Plan, group: asyncio.TaskGroup) -> None:
        old, self._plan = self._plan, plan
        if not old or (_targets(old), old.config.mqtt) != (_targets(plan), plan.config.mqtt):
            await self.dispatcher.apply(plan.routes, group)
        self._engine.set_rules(plan.rules)
        self._logged_slow = set()
        await self._restore()
        for rule in plan.rules:
            _log_list(rule)
        await self._recheck(plan.rules)

    def send(self, camera: str, events: Sequence[Event], evidence: Evidence | None) -> None:
        """An alert is stored with the event that caused it, so that no crash can part them."""
        events = self._engine.process(camera, events, evidence.placements if evidence else {}, _now())
        self._outbox.send(camera, events, evidence, self._engine.take_changes())

    async def run_timers(self) -> None:
        while True:
            await asyncio.sleep(TICK_S if self._engine.rules else 10 * TICK_S)
            for camera, alerts in self._engine.tick(self._states(), _now()):
                self._outbox.send(camera, alerts)
            self._outbox.send("", [], states=self._engine.take_changes())

    async def reload_lists(self) -> None:
        while True:
            await asyncio.sleep(RELOAD_LISTS_S)
            for rule in list(self._engine.rules):
                if rule.watchlist is not None and await asyncio.to_thread(rule.watchlist.reload):
                    _log_list(rule)
                    await self._recheck([rule])
                if rule.slow_matches and rule not in self._logged_slow:
                    self._logged_slow.add(rule)
                    log.warning("a pattern ran out of time, which counts as no match; simplify it", rule=rule.name)

    async def maintain_queues(self) -> None:
        while True:
            await asyncio.sleep(MAINTAIN_QUEUES_S)
            await self._restore()
            await self.dispatcher.maintain()

    def problems(self) -> list[str]:
        """Returns what the page should warn of."""
        lists = [rule.watchlist for rule in self._engine.rules if rule.watchlist and rule.watchlist.fault]
        failing = [worker for worker in self.dispatcher.workers.values() if worker.fault]
        found = [f"The old list is still in use. {one.fault}" for one in lists]
        found += [f"Alerts of {one.route.rule} are not reaching {one.route.name}: {one.fault}" for one in failing]
        found += [f"Values are not reaching {fault}" for fault in self.dispatcher.broker_faults()]
        if stranded := self.dispatcher.stranded.total():
            found.append(f"Alerts kept for targets that are not in this config: {stranded}.")
        if self.dispatcher.dropped:
            found.append(f"Alerts dropped without being delivered: {self.dispatcher.dropped}. The log names them.")
        return found

    def collect(self) -> Iterator[Metric]:
        by_target = ["rule", "target"]
        tries = CounterMetricFamily("streamsr_notifications", "Tries to deliver.", labels=[*by_target, "outcome"])
        waiting = GaugeMetricFamily("streamsr_notifications_waiting", "Alerts not yet delivered.", labels=by_target)
        up = GaugeMetricFamily("streamsr_target_up", "0 if the last try failed.", labels=by_target)
        for worker in self.dispatcher.workers.values():
            labels = [worker.route.rule, worker.route.name]
            waiting.add_metric(labels, worker.waiting)
            up.add_metric(labels, not (worker.fault or worker.route.target.fault))
            for outcome, count in worker.outcomes.items():
                tries.add_metric([*labels, outcome], count)
        loaded = GaugeMetricFamily("streamsr_watchlist_loaded", "0 if its last edit was refused.", labels=["rule"])
        slow = CounterMetricFamily("streamsr_slow_matches", "Texts on which a pattern timed out.", labels=["rule"])
        for rule in self._engine.rules:
            slow.add_metric([rule.name], rule.slow_matches)
            if rule.watchlist:
                loaded.add_metric([rule.name], not rule.watchlist.fault)
        yield from (tries, waiting, up, loaded, slow)
        stranded, dropped = self.dispatcher.stranded.total(), self.dispatcher.dropped
        yield GaugeMetricFamily("streamsr_notifications_stranded", "Alerts whose target is not configured.", stranded)
        yield CounterMetricFamily("streamsr_notifications_dropped", "Alerts dropped from a queue.", dropped)

    def _sensors(self) -> list[Sensor]:
        return [
            Sensor(camera, name, value.unit, value.counter, self._engine.value(camera, name))
            for camera, config in (self._plan.config.cameras.items() if self._plan else ())
            for name, value in config.values.items()
        ]

    async def _restore(self) -> None:
        """Loads the rules' states once. A journal on a full disk may open only later."""
        if not self._restored:
            with suppress(JournalError):
                self._engine.restore(await self._journal.call(Journal.rule_states))
                self._restored = True

    async def _recheck(self, rules: Iterable[Rule]) -> None:
        """A changed list or rule applies to the text that is already in view."""
        for rule in rules:
            for camera in self._states():
                if rule in self._engine.rules:
                    alerts = self._engine.recheck(camera, rule, _now())
                    self._outbox.send(camera, alerts, states=self._engine.take_changes())
                await asyncio.sleep(0)


def _targets(plan: Plan) -> dict[str, object]:
    rules = plan.config.rules.items()
    return {name: (rule.notify, rule.secret, rule.picture, rule.page_url) for name, rule in rules if rule.notify}


def _log_list(rule: Rule) -> None:
    if rule.watchlist and rule.watchlist.fault:
        log.error("the list was not reloaded; the old one stays", rule=rule.name, cause=rule.watchlist.fault)
    elif rule.watchlist:
        file = rule.watchlist.file
        skipped = [row.line for row in file.skipped[:20]]
        log.info("list loaded", rule=rule.name, entries=len(file.entries), lines_that_are_not_entries=skipped)
