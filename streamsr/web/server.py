"""The HTTP server: `/metrics`, `/healthz` and the page."""

import logging
import os
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import asdict

from aiohttp import web
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from streamsr.config.addresses import split_address
from streamsr.daemon.service import Daemon
from streamsr.errors import InputError
from streamsr.web.guard import add_headers, guard
from streamsr.web.page import routes


def serve(daemon: Daemon) -> AbstractAsyncContextManager[str]:
    async def show_metrics(_: web.Request) -> web.Response:
        body = generate_latest(daemon.metrics.registry)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    async def show_health(_: web.Request) -> web.Response:
        now = daemon.health()
        return web.json_response({"healthy": not now.faults, **asdict(now)}, status=503 if now.faults else 200)

    app = web.Application(middlewares=[guard(daemon.token)])
    app.on_response_prepare.append(add_headers)
    app.add_routes([web.get("/metrics", show_metrics), web.get("/healthz", show_health), *routes(daemon)])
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
