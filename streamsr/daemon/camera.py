"""Supervises one camera: keeps its process running, and its events consistent whatever that process does."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

import structlog

from streamsr.daemon.backoff import Backoff
from streamsr.daemon.metrics import Metrics
from streamsr.daemon.process import CameraProcess
from streamsr.daemon.protocol import END_OF_FILE, STOPPED, CameraEvent, Job, Report
from streamsr.events import CameraOffline, CameraOnline, TextEvent
from streamsr.load import Stats

SHED_LOG_EVERY_S, SHED_LOG_AFTER_S = 600.0, 5.0
"""One line tells what was shed, a little after it begins, so that it can say how far the shedding went."""
SHED = "shed_sweeps", "shed_solves", "dropped_frames"
MAX_LOGGED_CAUSES = 8

Send = Callable[[str, Sequence[CameraEvent]], None]


class Camera:
    def __init__(self, name: str, job: Job, send: Send, metrics: Metrics) -> None:
        self.online: bool | None = None
        """None until it has been tried."""
        self._name = name
        self._job = job
        self._send = send
        self._metrics = metrics
        self._log = structlog.get_logger().bind(camera=name)
        self._open: dict[str, TextEvent] = {}
        """The last event of each open sighting. The pipeline's cap on tracks bounds it."""
        self._stats = Stats()
        self._shed: Counter[str] = Counter()
        self._causes: set[str] = set()
        self._shed_log_s = 0.0
        metrics.add_camera(name)

    async def supervise(self, stop: asyncio.Event, restart: bool) -> None:
        """Runs the camera's process until `stop`. A file plays once, so its process has no `restart`."""
        backoff = Backoff(first_s=0.5, longest_s=30.0)
        while not stop.is_set():
            started_s = time.monotonic()
            process = CameraProcess(self._job, self._on_report)
            self._stats = Stats()
            try:
                fault = await process.run(stop)
            except OSError as error:
                fault = f"could not start: {error.strerror}"
            if fault and not stop.is_set():
                self._log.error(f"the camera's process {fault}", output=process.output)
            if fault:  # It could not say these itself.
                ends = [replace(event, type="text.end") for event in self._open.values()]
                self._announce([*ends, CameraOffline(STOPPED if stop.is_set() else f"the camera's process {fault}")])
            self._metrics.tracks.labels(self._name).set(0)
            if not restart:
                return
            try:
                await asyncio.wait_for(stop.wait(), backoff.after(time.monotonic() - started_s))
            except TimeoutError:
                self._metrics.restarts.labels(self._name).inc()

    def _on_report(self, report: Report) -> None:
        self._announce(report.events)
        before, self._stats = self._stats, report.stats
        self._metrics.add(self._name, before, report.stats)
        self._log_shedding(Counter({key: getattr(report.stats, key) - getattr(before, key) for key in SHED}))
        for warning in report.warnings:
            self._log.warning(warning)

    def _log_shedding(self, gains: Counter[str]) -> None:
        now_s = time.monotonic()
        if not self._shed:
            self._shed_log_s = max(self._shed_log_s, now_s + SHED_LOG_AFTER_S)
        self._shed += gains
        if self._shed and now_s >= self._shed_log_s:
            # A sweep that is put off loses little, and a busy first second does it.
            say = self._log.warning if self._shed.keys() - {"shed_sweeps"} else self._log.info
            say("shedding work to keep up", **{key: self._shed[key] for key in SHED})
            self._shed, self._shed_log_s = Counter(), now_s + SHED_LOG_EVERY_S

    def _announce(self, events: Sequence[CameraEvent]) -> None:
        if news := [event for event in events if self._note(event)]:
            started_s = time.perf_counter()
            self._send(self._name, news)
            self._metrics.stages[self._name]["publish"].add(time.perf_counter() - started_s)

    def _note(self, event: CameraEvent) -> bool:
        """Follows `event`, and says whether it is news. An outage is news once, however many tries it lasts."""
        match event:
            case TextEvent(type="text.end"):
                self._open.pop(event.id, None)
            case TextEvent():
                self._open[event.id] = event
            case CameraOnline():
                self._set_online(True)
                self._log.info("camera online", size=f"{event.width}x{event.height}")
            case CameraOffline():
                news = self.online is not False
                self._set_online(False)
                self._log_offline(event.reason, news)
                return news
        return True

    def _log_offline(self, reason: str, news: bool) -> None:
        """A new cause is worth a line even in an old outage: a camera that was down may now refuse the password."""
        if news:
            self._causes.clear()
        if reason in (END_OF_FILE, STOPPED):
            if news:
                self._log.info("camera offline", reason=reason)
        elif reason not in self._causes and len(self._causes) < MAX_LOGGED_CAUSES:
            self._causes.add(reason)
            self._log.warning("camera offline" if news else "camera still offline", reason=reason)

    def _set_online(self, online: bool) -> None:
        self.online = online
        self._metrics.online.labels(self._name).set(online)
