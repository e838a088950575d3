"""The daemon: joins the cameras to the outbox, and runs until it is stopped."""

import asyncio
import re
import signal
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, closing
from pathlib import Path

import structlog

from streamsr import __version__, hub
from streamsr.config import Config
from streamsr.daemon import metrics, preflight
from streamsr.daemon.camera import Camera
from streamsr.daemon.protocol import CameraEvent, Job
from streamsr.deliver.journal import Journal
from streamsr.deliver.outbox import Outbox
from streamsr.deliver.sockets import Sockets
from streamsr.events import Message

HEARTBEAT_S = 5.0
HELLO_INTERVAL_S = 0.1

_LOCAL = re.compile(r"ipc://|(tcp://)?(127\.[\d.]+|localhost|\[::1\]):")

log = structlog.get_logger()


class Daemon:
    def __init__(self, config: Config, listener: Callable[[Message], None] | None = None) -> None:
        """`listener` is called on the event loop with each event published, other than heartbeats."""
        self._config = config
        self._listener = listener
        self._live = preflight.live_cameras(config.cameras)
        self._second_reader = preflight.find_second_reader(config.ppocr)
        self._readers = preflight.readers(config.methods, self._second_reader)
        self._hardware_faults = preflight.hardware_faults(config.cameras)
        self._metrics = metrics.Metrics()
        self._stop = asyncio.Event()

    def stop(self) -> None:
        """Ends every open sighting, then makes `run` return."""
        self._stop.set()

    async def run(self) -> None:
        config = self._config
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, self.stop)
        async with AsyncExitStack() as stack:
            sockets = stack.enter_context(closing(Sockets(config.publish, config.replay)))
            http = await stack.enter_async_context(metrics.serve(self._metrics, config.http))
            journal = stack.enter_context(closing(Journal(config.data_dir, config.journal)))
            self._log_start(sockets, http, journal.latest)
            await self._serve(Outbox(journal, sockets), sockets)
        log.info("stopped")

    async def _serve(self, outbox: Outbox, sockets: Sockets) -> None:
        def send(camera: str, events: Sequence[CameraEvent]) -> None:
            for message in outbox.send(camera, events):
                self._metrics.events.labels(camera, message["type"]).inc()
                self._metrics.unstored.labels(camera).inc(message["seq"] is None)
                if self._listener:
                    self._listener(message)

        cameras = {name: Camera(name, self._job(name), send, self._metrics) for name in self._config.cameras}

        def beat() -> None:
            outbox.beat({name: bool(camera.online) for name, camera in cameras.items()})

        async def beat_steadily() -> None:
            while True:
                await asyncio.sleep(HEARTBEAT_S)
                beat()

        async def beat_when_asked() -> None:
            while True:
                await sockets.hello()
                beat()
                await asyncio.sleep(HELLO_INTERVAL_S)

        async with asyncio.TaskGroup() as group:
            chores = (beat_steadily(), beat_when_asked(), outbox.serve_replays(), outbox.keep_pruned())
            chore_tasks = [group.create_task(chore) for chore in chores]
            async with asyncio.TaskGroup() as supervisors:
                for name, camera in cameras.items():
                    supervisors.create_task(camera.supervise(self._stop, restart=name in self._live))
                await self._stop.wait()
            for task in chore_tasks:
                task.cancel()

    def _job(self, name: str) -> Job:
        camera = self._config.cameras[name]
        return Job(
            camera.url,
            _text(camera.ca_file),
            camera.camera_clock,
            camera.patterns,
            self._config.min_confidence,
            _text(self._second_reader),
            self._config.methods,
            list(camera.zones.values()),
            camera.masks,
            None if camera.hwaccel in self._hardware_faults else camera.hwaccel,
        )

    def _log_start(self, sockets: Sockets, http: str, seq: int) -> None:
        log.info(
            "started",
            version=__version__,
            publish=sockets.publish_endpoint,
            metrics=f"http://{http}/metrics",
            data_dir=str(self._config.data_dir),
            seq=seq,
            cameras=list(self._config.cameras),
            readers=self._readers,
            detector=self._config.detector,
            estimator=self._config.estimator,
        )
        if hub.setting(self._config.ppocr) is None and self._readers == ["builtin"]:
            log.info("no second reader; to get it, run: streamsr models pull")
        for name, camera in self._config.cameras.items():
            if fault := self._hardware_faults.get(camera.hwaccel or ""):
                log.warning("no hardware decoding; using the CPU", camera=name, hwaccel=camera.hwaccel, reason=fault)
        for address in (sockets.publish_endpoint, sockets.replay_endpoint, http):
            if not _LOCAL.match(address):
                log.warning("open to the network, with no encryption or password", address=address)


def _text(path: Path | None) -> str | None:
    return str(path) if path else None
