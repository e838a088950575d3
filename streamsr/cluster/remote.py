"""Supervises a camera's worker on another machine."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractContextManager

from streamsr.cluster.exchange import Exchange, Run
from streamsr.cluster.wire import LEASE_S, Ticket
from streamsr.core.view import ViewRequest
from streamsr.worker.job import Job
from streamsr.worker.protocol import Report

TICK_S, PLACING_S = 1.0, 30.0
LOST_S = LEASE_S + 3
"""By then its actor has stopped reading, wherever it is."""

Place = Callable[[str, Job, Ticket], AbstractContextManager[Callable[[], str | None]]]
"""An actor runs the job while this is entered. It gives a function that returns why the actor failed, if it has."""


class RemoteProcess:
    """This is one run of a camera's worker on a node of the cluster."""

    def __init__(
        self, exchange: Exchange, place: Place, name: str, job: Job, on_report: Callable[[Report], None]
    ) -> None:
        self.output, self.started = "", False
        self._exchange, self._place, self._name, self._job, self._on_report = exchange, place, name, job, on_report
        self._run: Run | None = None

    async def run(self, stop: asyncio.Event) -> str | None:
        """It counts ticks and reads no clock, so a pause of the daemon is not blamed on the node."""
        with self._exchange.expecting(self._report) as run, self._place(self._name, self._job, run.ticket) as failure:
            self._run, stopping = run, asyncio.ensure_future(stop.wait())
            quiet_s = stopped_s = 0.0
            try:
                while not run.exit.done():
                    waits: list[asyncio.Future[object]] = [run.exit, *([] if run.stop else [stopping])]  # type: ignore[list-item]
                    await asyncio.wait(waits, timeout=TICK_S, return_when=asyncio.FIRST_COMPLETED)
                    quiet_s, run.heard = 0.0 if run.heard else quiet_s + TICK_S, False
                    if stop.is_set():
                        run.stop, stopped_s = True, stopped_s + TICK_S
                        self._exchange.acknowledge(run)
                        # An unreachable actor reads until its lease ends, and must not overlap with the next.
                        if not run.peer or stopped_s > LOST_S:
                            return "did not stop"
                    if not run.peer and (cause := failure()):
                        return f"could not start on a node: {cause}"
                    if quiet_s >= (LOST_S if run.peer else PLACING_S):
                        return (
                            "is on a node that is out of reach"
                            if run.peer
                            else "found no node that has room and can reach us"
                        )
            finally:
                self._run = None
                stopping.cancel()
        fault, self.output = run.exit.result()
        return fault

    def ask_for_view(self, request: ViewRequest) -> None:
        if self._run:
            self._exchange.acknowledge(self._run, view=request)

    def _report(self, report: Report) -> None:
        self.started = True
        self._on_report(report)
