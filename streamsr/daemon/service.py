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
from streamsr.config.camera import CameraConfig
from streamsr.config.editing import Setup, setup_of
from streamsr.config.settings import Config
from streamsr.core.view import View, ViewRequest
from streamsr.daemon import preflight, systemd
from streamsr.daemon.alerting import Alerting
from streamsr.daemon.fleet import Fleet
from streamsr.daemon.metrics import Metrics
from streamsr.daemon.outbox import Outbox
from streamsr.daemon.subscribers import Subscribers
from streamsr.errors import InputError
from streamsr.events import Message
from streamsr.inference import download
from streamsr.journal.journal import Journal
from streamsr.journal.retention import Owner
from streamsr.journal.thread import in_thread
from streamsr.transport.keys import SERVER_FILE
from streamsr.transport.sockets import Sockets
from streamsr.worker.helpers import keep_helpers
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
    with keep_helpers() as helpers:
        yield partial(CameraProcess, helpers=helpers)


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
        self.config_file, self.reloads = Path(os.path.abspath(config_file)) if config_file else None, True
        self._plan = preflight.plan(settings())
        self.metrics, self.subscribers = Metrics(), Subscribers()
        self._unsaved: dict[str, tuple[Setup, CameraConfig]] = {}
        """Each camera that the page has set up but could not save has the setup in its settings, and its new ones."""
        self._reload_problem: str | None = None
        self._reloading = asyncio.Lock()
        self._wake = asyncio.Event()
        self._stopping = False

    @property
    def config(self) -> Config:
        return self._plan.config

    @property
    def latest(self) -> int | None:
        """This is the last `seq` that was published."""
        return self._outbox.latest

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
            path = os.fsencode(self.config_file or "").decode(errors="replace")
            owner, self.reloads = Owner(path, frozenset(config.cameras)), reloads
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
            self._group = group
            await self._reloading.acquire()  # No reload may run before the start is over, or after the stop begins.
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
            self._reloading.release()
            while await self._wake.wait() and not self._stopping:
                self._wake.clear()
                await self.reload()
            await self._reloading.acquire()
            systemd.notify("STOPPING=1")
            timers.cancel()  # A camera that we stop is no cause for an alert.
            await self._fleet.stop()
            await self._outbox.flush()
            await self._alerting.dispatcher.stop()
            await self._outbox.flush()
            for task in tasks:
                task.cancel()

    async def reload(self) -> str | None:
        """Returns why the new settings were refused, if they were."""
        async with self._reloading:
            return await self._reload(self._group)

    async def set_up(self, name: str, unsaved: CameraConfig | None) -> str | None:
        """Reloads after a camera has been set up. What is `unsaved` holds until its setup in the settings changes."""
        stored = self.stored_setups(name)[name]
        self._unsaved.pop(name, None)
        self._unsaved |= {name: (stored, unsaved)} if unsaved else {}
        return await self.reload()

    def stored_setups(self, name: str) -> dict[str, Setup]:
        """Returns the setup in the settings of this camera, and of each one whose own is unsaved."""
        return {name: setup_of(self.config.cameras[name])} | {key: one[0] for key, one in self._unsaved.items()}

    def _with_unsaved(self, config: Config) -> Config:
        cameras = dict(config.cameras)
        for name, (stored, unsaved) in list(self._unsaved.items()):
            if name in cameras and setup_of(cameras[name]) == stored:
                cameras[name] = cameras[name].model_copy(update={key: getattr(unsaved, key) for key in stored})
            else:
                del self._unsaved[name]
        return config.model_copy(update={"cameras": cameras})

    async def _reload(self, group: asyncio.TaskGroup) -> str | None:
        old = self._plan

        def prepare() -> tuple[preflight.Plan, list[str]]:
            new = self._with_unsaved(self._settings())
            fixed = {key: getattr(old.config, key) for key in FIXED_KEYS}
            ignored = [key for key, value in fixed.items() if getattr(new, key) != value]
            return preflight.plan(new.model_copy(update=fixed)), ignored

        try:
            plan, ignored = await asyncio.to_thread(prepare)
        except InputError as error:
            self.metrics.config_loaded.set(0)
            log.error("the config was not reloaded; the old one stays", cause=str(error))
            self._reload_problem = f"The config was not reloaded, and the old one is still in use. {error}"
            return str(error)
        if plan.keys and old.keys and plan.keys.secret_key != old.keys.secret_key:
            plan, ignored = (
                replace(plan, keys=replace(plan.keys, secret_key=old.keys.secret_key)),
                [*ignored, SERVER_FILE],
            )
        self._plan, self._journal.limits = plan, plan.config.journal
        self._sockets.clients = plan.keys.clients if plan.keys else frozenset()
        self.metrics.config_loaded.set(1)
        self._reload_problem = f"These changes need a restart: {', '.join(ignored)}." if ignored else None
        if ignored:
            log.warning("these changes need a restart", keys=ignored)
        if not self._stopping:
            await self._alerting.apply(plan, group)
            log.info("reloaded", **await self._fleet.apply(plan, group))
            self._log_hardware()
        return None

    def _published(self, message: Message) -> None:
        self.metrics.count(message)
        self.subscribers.publish(message)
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
        health = self.health()
        cameras = [camera.summary() | {"state": health.cameras[name]} for name, camera in self._fleet.cameras.items()]
        problems = [*health.faults, *filter(None, [self._reload_problem]), *self._alerting.problems()]
        problems += ["The journal was deleted or replaced, and a new one was started."] * bool(self._journal.replaced)
        return {"seq": self.latest, "problems": problems, "cameras": cameras}

    async def replay(self, since: int) -> tuple[dict[str, object], list[bytes]]:
        """Returns some stored events after a `seq`, under the header that the replay socket would give."""
        return await self._outbox.after(since)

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
            accelerator="cpu" if self._plan.accelerator_fault else config.accelerator,
            detector=config.detector,
            estimator=config.estimator,
        )
        log.info(f"the live page is at http://{address}/")
        if download.setting(config.ppocr) is None and readers == ["builtin"]:
            log.info("no second reader; to get it, run: streamsr models pull")
        self._log_hardware()

    def _log_hardware(self) -> None:
        if fault := self._plan.accelerator_fault:
            log.warning("no accelerator; using the CPU", accelerator=self._plan.config.accelerator, reason=fault)
        for name, fault in self._plan.hardware_faults.items():
            hwaccel = self._plan.config.cameras[name].hwaccel
            log.warning("no hardware decoding; using the CPU", camera=name, hwaccel=hwaccel, reason=fault)
