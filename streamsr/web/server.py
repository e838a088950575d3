"""The HTTP server: `/metrics`, `/healthz`, the API and the page."""

import logging
import os
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import asdict
from pathlib import Path

from aiohttp import web
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from streamsr.config.addresses import split_address
from streamsr.daemon.service import Daemon
from streamsr.errors import InputError
from streamsr.transport.keys import owner_secret
from streamsr.web import openapi, stream
from streamsr.web.cameras import CamerasApi
from streamsr.web.guard import add_headers, guard
from streamsr.web.history import HistoryApi
from streamsr.web.operation import JSON, Operation

STATIC = Path(__file__).parent / "static"


def serve(daemon: Daemon) -> AbstractAsyncContextManager[str]:
    async def show_metrics(_: web.Request) -> web.Response:
        body = generate_latest(daemon.metrics.registry)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    async def show_health(_: web.Request) -> web.Response:
        now = daemon.health()
        return web.json_response({"healthy": not now.faults, **asdict(now)}, status=503 if now.faults else 200)

    async def show_page(_: web.Request) -> web.FileResponse:
        return web.FileResponse(STATIC / "index.html")

    async def describe(*_: object) -> web.Response:
        return web.json_response(openapi.document(api))

    with suppress(OSError, InputError):  # The daemon starts on a full disk too. The first change tries again.
        owner_secret(daemon.config.data_dir)
    api = [*HistoryApi(daemon).operations(), *stream.operations(daemon), *CamerasApi(daemon).operations()]
    api.append(Operation("GET", "/openapi.json", "This description.", describe, JSON))
    app = web.Application(middlewares=[guard(daemon.token, daemon.config.data_dir)])
    app.on_response_prepare.append(add_headers)
    app.add_routes([web.get("/metrics", show_metrics), web.get("/healthz", show_health)])
    app.add_routes([web.get("/", show_page), web.static("/static", STATIC), *(one.route() for one in api)])
    return listening(daemon.config.http, app)


@asynccontextmanager
async def listening(address: str, app: web.Application | None = None) -> AsyncIterator[str]:
    """Gives the address as it was bound, with its real port."""
    # aiohttp would log each malformed request, and quote its headers, token and all.
    runner = web.AppRunner(
        web.Application() if app is None else app,
        access_log=None,
        logger=logging.Logger("silent", logging.CRITICAL),
        shutdown_timeout=1,
    )
    await runner.setup()
    try:
        host, port = split_address(address)
        try:
            await web.TCPSite(runner, "0.0.0.0" if host == "*" else host, port).start()
        except UnicodeError:
            raise InputError(f"cannot serve HTTP on {address}: not a valid host name") from None
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "not an address of this machine"
            raise InputError(f"cannot serve HTTP on {address}: {cause}") from None
        yield f"{address.rpartition(':')[0]}:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()
