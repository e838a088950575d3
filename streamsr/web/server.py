"""The HTTP server: `/metrics`, `/healthz` and the page."""

import logging
import os
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from dataclasses import asdict, dataclass

from aiohttp import web
from prometheus_client import CollectorRegistry
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from streamsr.config import split_address
from streamsr.errors import InputError
from streamsr.web.guard import add_headers, guard


@dataclass(frozen=True, slots=True)
class Health:
    faults: list[str]
    """What is wrong with the daemon itself. A camera that is down is not among them."""
    cameras: dict[str, str]


@asynccontextmanager
async def serve(
    address: str,
    metrics: CollectorRegistry,
    health: Callable[[], Health],
    token: Callable[[], str | None],
    routes: Iterable[web.AbstractRouteDef] = (),
) -> AsyncIterator[str]:
    """Gives the address as it was bound, with its real port. `token` gives what a request must show, if anything."""

    async def show_metrics(_: web.Request) -> web.Response:
        return web.Response(body=generate_latest(metrics), headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    async def show_health(_: web.Request) -> web.Response:
        now = health()
        return web.json_response({"healthy": not now.faults, **asdict(now)}, status=503 if now.faults else 200)

    app = web.Application(middlewares=[guard(token)])
    app.on_response_prepare.append(add_headers)
    app.add_routes(routes)
    app.router.add_get("/metrics", show_metrics)
    app.router.add_get("/healthz", show_health)
    # aiohttp would log each malformed request, and quote its headers, token and all.
    runner = web.AppRunner(app, access_log=None, logger=logging.Logger("unheard", logging.CRITICAL), shutdown_timeout=1)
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
