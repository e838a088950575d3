"""What Ray runs for each camera."""

import asyncio
from dataclasses import replace

from streamsr import __version__
from streamsr.cluster.uplink import Uplink
from streamsr.cluster.wire import Ticket
from streamsr.errors import InputError
from streamsr.inference import download
from streamsr.worker import probe
from streamsr.worker.protocol import Job


class CameraActor:
    async def run(self, name: str, job: Job, ticket: Ticket) -> None:
        """The second reader and the graphics device are this node's own."""
        if ticket.version != __version__:
            raise InputError(f"its node has streamsr {__version__}, and the daemon {ticket.version}")
        found, warnings = download.find(ticket.second_reader), []
        if found and not await asyncio.to_thread(found.exists):
            found = None
        if job.second_reader and not found:
            warnings.append("its node has no second reader; run there: streamsr models pull")
        job = replace(job, second_reader=str(found) if found else None)
        if job.hwaccel:
            try:
                await asyncio.to_thread(probe.ask, "decoder", job.hwaccel)
            except InputError as error:
                job, warnings = replace(job, hwaccel=None), [*warnings, f"no hardware decoding on its node: {error}"]
        await Uplink(name, job, ticket, warnings).run()
