"""What Ray runs for each camera."""

import asyncio
import os
from dataclasses import replace

from streamsr import hub
from streamsr.cluster.uplink import Uplink
from streamsr.cluster.wire import Ticket
from streamsr.daemon import probe
from streamsr.daemon.protocol import Job
from streamsr.errors import InputError


class CameraActor:
    async def run(self, name: str, job: Job, ticket: Ticket) -> None:
        """The second reader and the graphics device are this node's own."""
        if job.second_reader and not await asyncio.to_thread(os.path.exists, job.second_reader):
            job = replace(job, second_reader=str(found) if (found := hub.find()) else None)
        if job.hwaccel:
            try:
                await asyncio.to_thread(probe.ask, "decoder", job.hwaccel)
            except InputError:
                job = replace(job, hwaccel=None)
        await Uplink(name, job, ticket).run()
