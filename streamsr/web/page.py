"""The page's routes. All are GET, and none changes anything."""

import asyncio
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from typing import TypeVar

from aiohttp import web

from streamsr.core.view import ViewRequest
from streamsr.daemon.service import Daemon
from streamsr.errors import InputError
from streamsr.journal import archive
from streamsr.journal.archive import Archive, Query
from streamsr.journal.database import FILE_NAME

STATIC = Path(__file__).parent / "static"
FEED_LENGTH, MAX_VIEWS = 30, 12

Result = TypeVar("Result")


def routes(daemon: Daemon) -> list[web.AbstractRouteDef]:
    reader = ThreadPoolExecutor(1, "page")  # All the browsers share one thread.

    async def read(work: Callable[[Archive], Result]) -> Result:
        def run() -> Result:
            with archive.opened(daemon.config.data_dir / FILE_NAME) as journal:
                return work(journal)

        try:
            return await asyncio.get_running_loop().run_in_executor(reader, run)
        except InputError as error:
            raise web.HTTPBadRequest(text=str(error)) from None
        except (sqlite3.Error, OSError, ValueError):
            raise web.HTTPServiceUnavailable(text="the journal cannot be read") from None

    async def page(_: web.Request) -> web.FileResponse:
        return web.FileResponse(STATIC / "index.html")

    async def state(_: web.Request) -> web.Response:
        return web.json_response(daemon.state())

    async def views(request: web.Request) -> web.Response:
        names = request.query.getall("camera", [])[:MAX_VIEWS]
        found = await asyncio.gather(*(daemon.view(name, ViewRequest()) for name in names))
        return web.json_response([view and asdict(view) for view in found])

    async def sightings(request: web.Request) -> web.Response:
        query = Query(request.query.get("text", ""), request.query.get("camera") or None, limit=FEED_LENGTH)
        return web.json_response(await read(lambda journal: journal.search(query)))

    async def alerts(_: web.Request) -> web.Response:
        return web.json_response(await read(lambda journal: journal.alerts(FEED_LENGTH)))

    async def picture(request: web.Request) -> web.Response:
        def drawn(journal: Archive) -> bytes | None:
            from streamsr.render.labelled import Pictures, draw

            stored = journal.pictures(request.match_info["id"])
            return draw(Pictures(*stored), request.match_info["kind"]) if stored else None

        if not (jpeg := await read(drawn)):
            raise web.HTTPNotFound(text="no picture of it is kept")
        return web.Response(body=jpeg, content_type="image/jpeg")

    return [
        web.get("/", page),
        web.static("/static", STATIC),
        web.get("/api/state", state),
        web.get("/api/views", views),
        web.get("/api/sightings", sightings),
        web.get("/api/alerts", alerts),
        web.get("/api/pictures/{id:[0-9A-Za-z]+}/{kind:scene|frame|reconstruction}.jpg", picture),
    ]
