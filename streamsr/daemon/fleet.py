"""Starts, restarts and stops the cameras as the config changes."""

import asyncio

from streamsr.daemon.camera import Camera, Send
from streamsr.daemon.metrics import Metrics
from streamsr.daemon.preflight import Plan
from streamsr.worker.process import Launch
from streamsr.worker.protocol import RECONFIGURED, STOPPED


class Fleet:
    """The fleet is all the cameras of a daemon."""

    def __init__(self, launch: Launch, send: Send, metrics: Metrics) -> None:
        self.cameras: dict[str, Camera] = {}
        self._launch, self._send, self._metrics = launch, send, metrics
        self._tasks: dict[str, asyncio.Task[None]] = {}

    @property
    def broken(self) -> bool:
        """Whether no live camera's process can start."""
        live = [camera for camera in self.cameras.values() if camera.live]
        return bool(live) and all(camera.broken for camera in live)

    async def apply(self, plan: Plan, group: asyncio.TaskGroup) -> dict[str, list[str]]:
        """Returns the names of the cameras that it added, removed and restarted.

        A camera is restarted if its settings have changed, or to try a refused login again at once.
        """
        removed = [name for name in self.cameras if name not in plan.jobs]
        added = [name for name in plan.jobs if name not in self.cameras]
        changed = [
            name
            for name, camera in self.cameras.items()
            if name in plan.jobs
            and (camera.login_refused or (camera.job, camera.live) != (plan.jobs[name], name in plan.live))
        ]
        await self._stop(removed + changed, RECONFIGURED)
        for name in removed:
            del self.cameras[name], self._tasks[name]
            self._metrics.remove_camera(name)
        for name in changed + added:
            camera = self.cameras[name] = Camera(
                name, plan.jobs[name], name in plan.live, self._launch, self._send, self._metrics
            )
            camera.online = False if name in changed else None  # Its outage has been announced.
            self._tasks[name] = group.create_task(camera.supervise())
        return {"added": added, "removed": removed, "restarted": changed}

    async def stop(self) -> None:
        await self._stop(list(self.cameras), STOPPED)

    async def _stop(self, names: list[str], reason: str) -> None:
        for name in names:
            self.cameras[name].stop(reason)
        if names:
            await asyncio.wait([self._tasks[name] for name in names])
