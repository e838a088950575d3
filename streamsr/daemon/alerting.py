"""Joins the rules and the notifications to the daemon."""

import asyncio
import sqlite3
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime

import structlog
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from streamsr.alerts.dispatch import Dispatch
from streamsr.alerts.engine import Engine, Now
from streamsr.alerts.rule import Rule
from streamsr.core.evidence import Evidence
from streamsr.daemon.outbox import Outbox
from streamsr.daemon.preflight import Plan
from streamsr.events import Event
from streamsr.journal import archive
from streamsr.journal.journal import Journal

TICK_S, REFRESH_S = 0.1, 0.5
REMEMBERED_ALERTS = 10_000

log = structlog.get_logger()


def _now() -> Now:
    return Now(time.monotonic(), datetime.now().astimezone())


class Alerting(Collector):
    def __init__(self, journal: Journal, outbox: Outbox, states: Callable[[], Mapping[str, str]]) -> None:
        self.dispatch = Dispatch(journal, states)
        self._journal, self._outbox, self._states = journal, outbox, states
        self._engine = Engine()
        self._plan: Plan | None = None
        self._told_slow: set[Rule] = set()

    async def follow(self, plan: Plan, group: asyncio.TaskGroup) -> None:
        old, self._plan = self._plan, plan
        if not old and any(rule.config.cooldown_s for rule in plan.rules):
            with suppress(sqlite3.Error, ValueError, KeyError), archive.opened(self._journal.path) as journal:
                self._engine.remember(journal.alerts(REMEMBERED_ALERTS)[::-1], _now())
        if not old or _targets(old) != _targets(plan):
            await self.dispatch.follow(plan.routes, group)
        self._engine.rules, self._told_slow = plan.rules, set()
        for rule in plan.rules:
            _log_list(rule)

    def send(self, camera: str, events: Sequence[Event], evidence: Evidence | None) -> None:
        """An alert is stored with the event that caused it, so that no crash can part them."""
        if events := self._engine.follow(camera, events, evidence.placements if evidence else {}, _now()):
            self._outbox.send(camera, events, evidence)

    async def keep_time(self) -> None:
        while True:
            await asyncio.sleep(TICK_S if self._engine.rules else 10 * TICK_S)
            for camera, alerts in self._engine.tick(self._states(), _now()):
                self._outbox.send(camera, alerts)

    async def keep_fresh(self) -> None:
        while True:
            await asyncio.sleep(REFRESH_S)
            self.dispatch.save()
            for rule in self._engine.rules:
                if rule.watchlist is not None and await asyncio.to_thread(rule.watchlist.refresh):
                    _log_list(rule)
                if rule.slow_matches and rule not in self._told_slow:
                    self._told_slow.add(rule)
                    log.warning("a pattern ran out of time, which counts as no match; simplify it", rule=rule.name)

    def problems(self) -> list[str]:
        """For the page."""
        lists = [rule.watchlist for rule in self._engine.rules if rule.watchlist and rule.watchlist.fault]
        failing = [courier for courier in self.dispatch.couriers.values() if courier.fault]
        return [f"The old list is still in use. {one.fault}" for one in lists] + [
            f"Alerts of {one.route.rule} are not reaching {one.route.name}: {one.fault}" for one in failing
        ]

    def collect(self) -> Iterator[Metric]:
        by_target = ["rule", "target"]
        tries = CounterMetricFamily("streamsr_notifications", "Tries to deliver.", labels=[*by_target, "outcome"])
        waiting = GaugeMetricFamily("streamsr_notifications_waiting", "Alerts not yet delivered.", labels=by_target)
        up = GaugeMetricFamily("streamsr_target_up", "0 if the last try failed.", labels=by_target)
        for courier in self.dispatch.couriers.values():
            labels = [courier.route.rule, courier.route.name]
            waiting.add_metric(labels, courier.waiting())
            up.add_metric(labels, not (courier.fault or courier.route.target.fault))
            for outcome, count in courier.outcomes.items():
                tries.add_metric([*labels, outcome], count)
        loaded = GaugeMetricFamily("streamsr_watchlist_loaded", "0 if its last edit was refused.", labels=["rule"])
        slow = CounterMetricFamily("streamsr_slow_matches", "Texts on which a pattern timed out.", labels=["rule"])
        for rule in self._engine.rules:
            slow.add_metric([rule.name], rule.slow_matches)
            if rule.watchlist:
                loaded.add_metric([rule.name], not rule.watchlist.fault)
        yield from (tries, waiting, up, loaded, slow)


def _targets(plan: Plan) -> dict[str, object]:
    return {name: (rule.notify, rule.secret) for name, rule in plan.config.rules.items() if rule.notify}


def _log_list(rule: Rule) -> None:
    if rule.watchlist and rule.watchlist.fault:
        log.error("the list was not reloaded; the old one stays", rule=rule.name, cause=rule.watchlist.fault)
    elif rule.watchlist:
        sheet = rule.watchlist.sheet
        log.info("list loaded", rule=rule.name, entries=len(sheet.entries), heading_rows=len(sheet.skipped))
