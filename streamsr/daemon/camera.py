"""Supervises one camera: keeps its worker running, and its events consistent whatever that worker does."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, replace

from streamsr.core.backoff import Backoff
from streamsr.core.evidence import Evidence
from streamsr.core.stats import Stats
from streamsr.core.view import View, ViewRequest
from streamsr.daemon.camera_log import CameraLog
from streamsr.daemon.metrics import Metrics
from streamsr.events import CameraOffline, CameraOnline, Passage, TextEvent, Value
from streamsr.video.source import LOGIN_REFUSED
from streamsr.worker.job import Job
from streamsr.worker.process import CameraProcess, Launch, Process
from streamsr.worker.protocol import STOPPED, CameraEvent, Report

BROKEN_AFTER = 3
_STOPPED = CameraOffline(STOPPED)
VIEW_EVERY_S, VIEW_WAIT_S = 0.15, 0.5

Send = Callable[[str, Sequence[CameraEvent], Evidence | None], None]


class Camera:
    """This is the daemon's supervisor of one camera, and its record of that camera's state."""

    def __init__(self, name: str, job: Job, live: bool, launch: Launch, send: Send, metrics: Metrics) -> None:
        self.job, self.live = job, live
        self.online: bool | None = None
        """None until it has been tried."""
        self.blind = False
        self.reason = ""
        """Why it is offline."""
        self.values: dict[str, Value] = {}
        """The last event of each named value, since the camera came online."""
        self._name = name
        self._launch, self._send = launch, send
        self._metrics = metrics
        self._log = CameraLog(name)
        self._stop, self._stop_reason = asyncio.Event(), STOPPED
        self._open: dict[str, TextEvent] = {}
        """The last event of each open sighting. The pipeline's cap on tracks bounds it."""
        self._passing: dict[str, Passage] = {}
        """The last update of each passage that has not ended."""
        self._stats = Stats()
        self._failed_starts = 0
        self._process: Process | None = None
        self._view: View | None = None
        self._viewed, self._viewed_s = asyncio.Event(), 0.0
        metrics.add_camera(name)
        metrics.values[name] = self.values

    @property
    def state(self) -> str:
        return "starting" if self.online is None else "blind" if self.blind else "online" if self.online else "offline"

    @property
    def broken(self) -> bool:
        """Whether its process keeps failing before it has even tried the source."""
        return self._failed_starts >= BROKEN_AFTER

    @property
    def login_refused(self) -> bool:
        """Whether its worker is waiting a long time to try the password again."""
        return not self.online and LOGIN_REFUSED in self.reason

    def summary(self) -> dict[str, object]:
        """Returns what the page shows of this camera."""
        counts = {"frames": self._stats.frames, "dropped": self._stats.dropped_frames, "tracks": self._stats.tracks}
        values = list(map(asdict, self.values.values()))
        return {"name": self._name, "state": self.state, "reason": self.reason, **counts, "values": values}

    async def view(self, request: ViewRequest) -> View | None:
        """Returns the live view. Requests at about the same time share one, and a slow camera's may be older."""
        lacks_trial = request.trial_box and not (self._view and self._view.trial)
        if self.online and self._process and (lacks_trial or time.monotonic() - self._viewed_s > VIEW_EVERY_S):
            self._viewed.clear()
            self._process.ask_for_view(request)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._viewed.wait(), VIEW_WAIT_S)
        return self._view if self.online and time.monotonic() - self._viewed_s < 30 * VIEW_WAIT_S else None

    def stop(self, reason: str) -> None:
        self._stop_reason = reason
        self._stop.set()

    async def supervise(self) -> None:
        """Runs the camera's process until `stop`. A file plays once, so its process is not restarted."""
        backoff, stop = Backoff(first_s=0.1, longest_s=30.0), self._stop
        while not stop.is_set():
            started_s = time.monotonic()
            process = self._process = self._launch(self._name, self.job, self._on_report)
            self._stats = Stats()
            try:
                fault = await process.run(stop)
            except OSError as error:
                fault = f"could not start: {error.strerror}"
            self._failed_starts += not process.started and isinstance(process, CameraProcess)  # A node may return.
            if fault and not stop.is_set():
                self._log.write("error", f"the camera's process {fault}", output=process.output)
            if fault:  # The worker could not send these itself.
                ends: list[CameraEvent] = [replace(event, type="text.end") for event in self._open.values()]
                ends += [replace(passage, type="passage") for passage in self._passing.values()]
                self._announce([*ends, CameraOffline(STOPPED if stop.is_set() else f"the camera's process {fault}")])
            self._metrics.tracks.labels(self._name).set(0)
            if not self.live:
                return
            try:
                await asyncio.wait_for(stop.wait(), backoff.after(time.monotonic() - started_s))
            except TimeoutError:
                self._metrics.restarts.labels(self._name).inc()

    def _on_report(self, report: Report) -> None:
        self._failed_starts = 0
        self._announce(report.events, report.evidence)
        if report.view:
            self._view, self._viewed_s = report.view, time.monotonic()
            self._viewed.set()
        if report.stats:
            before, self._stats = self._stats, report.stats
            self._metrics.add(self._name, before, report.stats)
            self._log.tick()
            self._log.shed(before, report.stats)
        for warning in report.warnings:
            self._log.write("warning", warning)
        if report.stats and bool(report.blind) != self.blind:
            self._set(True, bool(report.blind))
            if report.blind:
                self._log.write("warning", "camera blind", reason=report.blind)
            else:
                self._log.write("info", "camera sees again")

    def _announce(self, events: Sequence[CameraEvent], evidence: Evidence | None = None) -> None:
        events = [CameraOffline(self._stop_reason) if event == _STOPPED else event for event in events]
        if (new := [event for event in events if self._record(event)]) or evidence:
            started_s = time.perf_counter()
            self._send(self._name, new, evidence)
            self._metrics.stages[self._name]["publish"].add(time.perf_counter() - started_s)

    def _record(self, event: CameraEvent) -> bool:
        """Updates the state, and returns whether to publish `event`. An outage is published only once."""
        match event:
            case TextEvent(type="text.end"):
                self._open.pop(event.id, None)
            case TextEvent():
                self._open[event.id] = event
            case Passage(type="passage" | "passage.cancel"):
                self._passing.pop(event.id, None)
            case Passage():
                self._passing[event.id] = event
            case Value():
                self.values[event.name] = event
            case CameraOnline():
                self._set(True, blind=False)
                self._log.write("info", "camera online", size=f"{event.width}x{event.height}")
            case CameraOffline():
                new, self.reason = self.online is not False, event.reason
                self._set(False, blind=False)
                self.values.clear()
                self._log.offline(event.reason, new)
                return new
        return True

    def _set(self, online: bool, blind: bool) -> None:
        self.online, self.blind = online, blind
        self._metrics.online.labels(self._name).set(online)
        self._metrics.blind.labels(self._name).set(blind)
