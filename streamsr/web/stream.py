"""The API's stream of server-sent events."""

import asyncio
import json
from collections.abc import Iterable, Iterator
from contextlib import suppress

from aiohttp import web
from pydantic import Field

from streamsr.daemon.service import Daemon
from streamsr.daemon.subscribers import Subscriber
from streamsr.errors import InputError
from streamsr.events import Message, encode
from streamsr.journal.journal import JournalError
from streamsr.web.operation import Input, Operation

MAX_STREAMS = 200
KEEP_ALIVE_S, STALLED_S = 5.0, 60.0
"""A client that takes nothing for this long is dropped. It can come back, and misses nothing."""
_HEADERS = {"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"}
_SUMMARY = "Each event as it is published, with its `seq` as the id. `Last-Event-ID` replays what came after."


class _Wanted(Input):
    since: int | None = Field(None, ge=0, lt=2**63, description="As `Last-Event-ID`, which overrules it.")
    type: list[str] = Field([], max_length=20, description="Only events of these types.")
    camera: list[str] = Field([], max_length=100, description="Only events of these cameras.")


def operations(daemon: Daemon) -> Iterator[Operation]:
    async def stream(request: web.Request, wanted: _Wanted) -> web.StreamResponse:
        last_id = request.headers.get("Last-Event-ID", "").strip()
        if last_id and not (last_id.isdecimal() and len(last_id) < 19):
            raise InputError("Last-Event-ID: expected the id of an event")
        if len(daemon.subscribers) >= MAX_STREAMS:
            raise web.HTTPServiceUnavailable(text=f"{MAX_STREAMS} streams are open already")
        response, since = web.StreamResponse(headers=_HEADERS), int(last_id) if last_id else wanted.since
        with daemon.subscribers.subscribe() as subscriber:
            client = _Client(daemon, response, wanted, since)
            subscriber.is_behind = since is not None
            try:
                await response.prepare(request)
                with suppress(JournalError):  # The client will come back, and ask again.
                    await client.serve(subscriber)
            except (ConnectionError, TimeoutError):
                if request.transport:
                    request.transport.abort()
        return response

    yield Operation("GET", "/events/stream", _SUMMARY, stream, _HEADERS["Content-Type"], _Wanted)


class _Client:
    """This sends one client each event once: from its queue while it keeps up, and otherwise from the journal."""

    def __init__(self, daemon: Daemon, response: web.StreamResponse, wanted: _Wanted, since: int | None) -> None:
        self._daemon, self._response, self._wanted, self._token = daemon, response, wanted, daemon.token()
        latest = daemon.latest or 0
        self._seq = latest if since is None else min(since, latest)  # A later id is from another journal.

    async def serve(self, subscriber: Subscriber) -> None:
        """Returns when the token changes."""
        live: list[Message] = []
        while self._daemon.token() == self._token:
            if subscriber.is_behind:
                subscriber.is_behind = False
                await self._catch_up()
            await self._send(live)
            live = await subscriber.take(KEEP_ALIVE_S)

    async def _catch_up(self) -> None:
        while self._daemon.token() == self._token:
            header, bodies = await self._daemon.replay(self._seq)
            if "error" in header:
                raise JournalError(header["error"])
            if isinstance(expired := header.get("expired"), int):
                self._seq = expired
                await self._write(f"event: expired\nid: {expired}\ndata: {json.dumps({'expired': expired})}\n\n")
            if not bodies:
                return
            await self._send(map(json.loads, bodies))

    async def _send(self, messages: Iterable[Message]) -> None:
        """An event that could not be stored has no `seq`, and goes with no id."""
        wanted, blocks = self._wanted, []
        for message in messages:
            if (seq := message["seq"]) is not None and seq <= self._seq:
                continue
            self._seq = seq or self._seq
            if all(
                not some or message[key] in some for key, some in (("type", wanted.type), ("camera", wanted.camera))
            ):
                blocks.append(f"id: {seq}\n" * bool(seq) + f"data: {encode(message)}\n\n")
        await self._write("".join(blocks) or ":\n\n")

    async def _write(self, text: str) -> None:
        async with asyncio.timeout(STALLED_S):
            await self._response.write(text.encode())
