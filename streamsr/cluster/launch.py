"""Joins the daemon to a cluster."""

import asyncio
import logging
import os
import socket
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from dataclasses import replace
from types import ModuleType

from streamsr.cluster.exchange import Exchange
from streamsr.cluster.ray_setup import CAMERA_SLOT, first_line, import_ray
from streamsr.cluster.remote import Place, RemoteProcess
from streamsr.cluster.uplink import CameraActor
from streamsr.cluster.wire import Ticket
from streamsr.config.addresses import split_address
from streamsr.daemon.preflight import can_move
from streamsr.daemon.service import Daemon
from streamsr.errors import InputError
from streamsr.inference import download
from streamsr.worker.helpers import keep_helpers
from streamsr.worker.job import Job
from streamsr.worker.process import CameraProcess, Launch, Process
from streamsr.worker.protocol import Report


def connect(cluster: str) -> ModuleType:
    """The daemon runs on the cluster's first node. Returns Ray."""
    host, port = split_address(cluster)
    ray = import_ray(host)
    try:
        socket.create_server((host, 0)).close()
        socket.create_connection((host, port), 5).close()
    except OSError:
        raise InputError(
            f"no cluster's first node is on this machine at {cluster}; start: streamsr node {cluster}"
        ) from None
    try:
        with _without_stderr():
            ray.init(cluster, _node_ip_address=host, log_to_driver=False, configure_logging=False)
    except Exception as error:  # Ray's errors have no common base.
        raise InputError(f"cannot join the cluster at {cluster}: {first_line(error)}") from None
    logging.getLogger("ray").setLevel(logging.ERROR)
    return ray


def node_capacities(cluster: str) -> list[int]:
    """Returns how many cameras each live node has room for."""
    ray = connect(cluster)
    try:
        return [round(node["Resources"].get(CAMERA_SLOT, 0)) for node in ray.nodes() if node["Alive"]]
    finally:
        ray.shutdown()


@contextmanager
def _without_stderr() -> Iterator[None]:
    """Until it has a log of its own, Ray's native code writes to ours."""
    with open(os.devnull, "wb") as nowhere, open(os.dup(2), "wb") as log:
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(log.fileno(), 2)


@asynccontextmanager
async def on_ray(daemon: Daemon) -> AsyncIterator[Launch]:
    assert daemon.config.cluster
    ray = connect(daemon.config.cluster)
    actors = ray.remote(num_cpus=0, resources={CAMERA_SLOT: 1}, scheduling_strategy="SPREAD")(CameraActor)

    @contextmanager
    def place(name: str, job: Job, ticket: Ticket) -> Iterator[Callable[[], str | None]]:
        ticket = replace(ticket, second_reader=download.setting(daemon.config.ppocr))
        try:
            actor = actors.remote()
            # Ray stores a constructor's arguments, and these hold secrets.
            call = actor.run.remote(name, job, ticket).future()
        except ray.exceptions.RayError as error:
            raise OSError(0, first_line(error)) from None
        try:
            yield lambda: first_line(failed) if call.done() and (failed := call.exception()) else None
        finally:
            with suppress(ray.exceptions.RayError):
                ray.kill(actor)

    try:
        async with through(daemon, split_address(daemon.config.cluster)[0], place) as launch:
            yield launch
    finally:
        ray.shutdown()


@asynccontextmanager
async def through(daemon: Daemon, host: str, place: Place) -> AsyncIterator[Launch]:
    """Gives a launcher that runs cameras through `place`. Files, devices and loopback sources stay on this machine."""

    def launch(name: str, job: Job, on_report: Callable[[Report], None]) -> Process:
        if can_move(job.camera.url):
            return RemoteProcess(exchange, place, name, job, on_report)
        return CameraProcess(name, job, on_report, helpers)

    with keep_helpers() as helpers, closing(Exchange(host)) as exchange:
        serving = asyncio.create_task(exchange.serve())
        serving.add_done_callback(lambda _: daemon.stop())
        try:
            yield launch
        finally:
            serving.cancel()
            with suppress(asyncio.CancelledError):
                await serving
