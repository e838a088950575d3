"""The daemon: joins the cameras to the outbox, and runs until it is stopped."""

import asyncio
import gc
import os
import signal
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import (
    AbstractAsyncContextManager,
    AsyncExitStack,
    asynccontextmanager,
    closing,
)
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import structlog

from streamsr import __version__
from streamsr.config.settings import Config
from streamsr.core.view import View, ViewRequest
from streamsr.daemon import preflight, systemd
from streamsr.daemon.alerting import Alerting
from streamsr.daemon.fleet import Fleet
from streamsr.daemon.metrics import Metrics
from streamsr.daemon.outbox import Outbox
from streamsr.errors import InputError
from streamsr.events import Message
from streamsr.inference import download
from streamsr.journal.journal import Journal
from streamsr.journal.retention import Owner
from streamsr.journal.thread import in_thread
from streamsr.transport.keys import SERVER_FILE
from streamsr.transport.sockets import Sockets
from streamsr.worker.process import CameraProcess, Launch
from streamsr.worker.protocol import RECONFIGURED

HEARTBEAT_S = 5.0
HELLO_INTERVAL_S = 0.1
MAX_THREADS = 64
"""A dead broker or name server holds one for seconds. They start only when they are needed."""
FIXED_KEYS = "publish", "replay", "http", "data_dir", "keys_dir", "cluster"
"""A reload leaves these as they were."""

log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class Health:
    """Health is what `/healthz` reports."""

    faults: list[str]
    """These are the faults of the daemon itself. A camera that is down is not among them."""
    cameras: dict[str, str]


@asynccontextmanager
async def on_this_machine(_: "Daemon") -> AsyncIterator[Launch]:
    yield CameraProcess


class Daemon:
    """The daemon runs the cameras, the rules, the journal and the sockets on one event loop."""

    def __init__(
        self,
        settings: Callable[[], Config],
        listener: Callable[[Message], None] | None = None,
        config_file: Path | None = None,
    ) -> None:
        """`settings` is called now, and at each SIGHUP. `listener` gets each event published, but for heartbeats.

        `config_file` tells this run's events from those of other runs in the same data folder.
        """
        self._settings, self._listener = settings, listener
        self._config_file = os.fsencode(os.path.abspath(config_file)).decode(errors="replace") if config_file else ""
        self._plan = preflight.plan(settings())
        self.metrics = Metrics()
        self._wake = asyncio.Event()
        self._stopping = False

    @property
    def config(self) -> Config:
        return self._plan.config

    def stop(self) -> None:
        """Ends every open sighting, then makes `run` return."""
        self._stopping = True
        self._wake.set()

    async def run(
        self,
        serve: Callable[["Daemon"], AbstractAsyncContextManager[str]],
        launcher: Callable[["Daemon"], AbstractAsyncContextManager[Launch]] = on_this_machine,
        reloads: bool = True,
    ) -> None:
        """`serve` is for HTTP, and gives its address. Unless the daemon `reloads`, SIGHUP stops it."""
        config, loop = self._plan.config, asyncio.get_running_loop()
        loop.set_default_executor(ThreadPoolExecutor(MAX_THREADS))
        async with AsyncExitStack() as stack:
            owner = Owner(self._config_file, frozenset(config.cameras))
            journal = await stack.enter_async_context(
                in_thread(partial(Journal, config.data_dir, config.journal, owner))
            )
            self._journal = journal.journal
            self._sockets = stack.enter_context(closing(Sockets(config.publish, config.replay, self._plan.keys)))
            self._outbox = Outbox(journal, self._sockets, self._published)
            self._alerting = Alerting(journal, self._outbox, self._states)
            self.metrics.add_daemon(
                lambda: not self.health().faults, lambda: self._outbox.damaged_journals, lambda: self._journal.replaced
            )
            self.metrics.registry.register(self._alerting)
            self._fleet = Fleet(await stack.enter_async_context(launcher(self)), self._alerting.send, self.metrics)
            for number in (signal.SIGINT, signal.SIGTERM):  # Ray sets its own handlers, so ours come after.
                loop.add_signal_handler(number, self.stop)
            loop.add_signal_handler(signal.SIGHUP, self._wake.set if reloads else self.stop)
            self._log_start(await stack.enter_async_context(serve(self)))
            await self._serve()
        log.info("stopped")

    async def _serve(self) -> None:
        async with asyncio.TaskGroup() as group:
            loops = self._outbox.run(), self._beat_steadily(), self._beat_when_asked(), self._outbox.serve_replays()
            tasks = list(map(group.create_task, loops))
            await self._outbox.end_unfinished()
            tasks += map(group.create_task, (self._outbox.maintain_journal(), self._outbox.inspect_journal()))
            await self._alerting.apply(self._plan, group)
            await self._fleet.apply(self._plan, group)
            timers = group.create_task(self._alerting.run_timers())
            tasks += map(group.create_task, (self._alerting.reload_lists(), self._alerting.maintain_queues()))
            gc.freeze()  # With many cameras, a full garbage collection of all this would delay events.
            systemd.notify("READY=1")
            tasks.append(group.create_task(self._feed_watchdog()))
            while await self._wake.wait() and not self._stopping:
                self._wake.clear()
                await self._reload(group)
            systemd.notify("STOPPING=1")
            timers.cancel()  # A camera that we stop is no cause for an alert.
            await self._fleet.stop()
            await self._outbox.flush()
            await self._alerting.dispatcher.stop()
            await self._outbox.flush()
            for task in tasks:
                task.cancel()

    async def _reload(self, group: asyncio.TaskGroup) -> None:
        old = self._plan

        def prepare() -> tuple[preflight.Plan, list[str]]:
            new = self._settings()
            fixed = {key: getattr(old.config, key) for key in FIXED_KEYS}
            ignored = [key for key, value in fixed.items() if getattr(new, key) != value]
            return preflight.plan(new.model_copy(update=fixed)), ignored

        try:
            plan, ignored = await asyncio.to_thread(prepare)
        except InputError as error:
            self.metrics.config_loaded.set(0)
            log.error("the config was not reloaded; the old one stays", cause=str(error))
            return
        if plan.keys and old.keys and plan.keys.secret_key != old.keys.secret_key:
            plan, ignored = (
                replace(plan, keys=replace(plan.keys, secret_key=old.keys.secret_key)),
                [*ignored, SERVER_FILE],
            )
        self._plan, self._journal.limits = plan, plan.config.journal
        self._sockets.clients = plan.keys.clients if plan.keys else frozenset()
        self.metrics.config_loaded.set(1)
        if ignored:
            log.warning("these changes need a restart", keys=ignored)
        if not self._stopping:
            await self._alerting.apply(plan, group)
            log.info("reloaded", **await self._fleet.apply(plan, group))
            self._log_hardware()

    def _published(self, message: Message) -> None:
        self.metrics.count(message)
        if message["type"] == "alert":
            self._alerting.dispatcher.announce(message)
        if self._listener:
            self._listener(message)

    def health(self) -> Health:
        faults = [f"cannot write the journal: {self._outbox.fault}"] if self._outbox.fault else []
        faults += ["no camera's process can start"] if self._fleet.broken else []
        return Health(faults, self._states())

    def _states(self) -> dict[str, str]:
        """A camera that we have stopped to change its settings is starting again, and is not offline."""
        return {
            name: "starting" if camera.state == "offline" and camera.reason in ("", RECONFIGURED) else camera.state
            for name, camera in self._fleet.cameras.items()
        }

    def state(self) -> dict[str, object]:
        """Returns what the page shows of the daemon."""
        cameras = [camera.summary() for camera in self._fleet.cameras.values()]
        problems = self.health().faults + self._alerting.problems()
        problems += ["The journal was deleted or replaced, and a new one was started."] * bool(self._journal.replaced)
        return {"seq": self._outbox.latest, "rules": len(self._plan.rules), "problems": problems, "cameras": cameras}

    async def view(self, name: str, request: ViewRequest) -> View | None:
        return await self._fleet.cameras[name].view(request) if name in self._fleet.cameras else None

    def token(self) -> str | None:
        return self._plan.keys.token if self._plan.keys else None

    def _beat(self) -> None:
        self._outbox.beat({name: bool(camera.online) for name, camera in self._fleet.cameras.items()})

    async def _beat_steadily(self) -> None:
        while True:
            await asyncio.sleep(HEARTBEAT_S)
            self._beat()

    async def _beat_when_asked(self) -> None:
        while True:
            await self._sockets.hello()
            self._beat()
            await asyncio.sleep(HELLO_INTERVAL_S)

    async def _feed_watchdog(self) -> None:
        """A task that fails ends the daemon, and one that blocks stops this too. A restart cures no full disk."""
        while True:
            if not self._fleet.broken:
                systemd.notify("WATCHDOG=1")
            await asyncio.sleep(min(HEARTBEAT_S, systemd.watchdog_s()))

    def _log_start(self, address: str) -> None:
        config, readers = self._plan.config, self._plan.readers
        log.info(
            "started",
            version=__version__,
            publish=self._sockets.publish_endpoint,
            metrics=f"http://{address}/metrics",
            data_dir=str(config.data_dir),
            seq=self._journal.latest,
            cameras=list(config.cameras),
            readers=readers,
            detector=config.detector,
            estimator=config.estimator,
        )
        log.info(f"the live page is at http://{address}/")
        if download.setting(config.ppocr) is None and readers == ["builtin"]:
            log.info("no second reader; to get it, run: streamsr models pull")
        self._log_hardware()

    def _log_hardware(self) -> None:
        for name, fault in self._plan.hardware_faults.items():
            hwaccel = self._plan.config.cameras[name].hwaccel
            log.warning("no hardware decoding; using the CPU", camera=name, hwaccel=hwaccel, reason=fault)
