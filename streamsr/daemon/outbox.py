"""Stores each event, then publishes it, and replays it on request."""

import asyncio
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime

from pydantic import BaseModel, Field, ValidationError

from streamsr.core.evidence import Evidence
from streamsr.events import Event, Heartbeat, Message, envelop
from streamsr.journal.journal import Journal, JournalError
from streamsr.journal.unfinished import ending
from streamsr.transport.sockets import Sockets

PAGE_EVENTS = 500
TEND_EVERY_S, INSPECT_EVERY_S = 2.0, 86400.0
REJOIN_S = 0.5
"""Subscribers that outlived the last daemon need a moment to join this one."""


class ReplayRequest(BaseModel, strict=True):
    since: int = Field(ge=0, lt=2**63)


class Outbox:
    def __init__(self, journal: Journal, sockets: Sockets, listener: Callable[[Message], None]) -> None:
        """`listener` is called with each event published, other than heartbeats."""
        self._journal, self._sockets, self._listener = journal, sockets, listener
        self._events: list[tuple[str, Event]] = []
        self._evidence: list[Evidence] = []
        self._holding = False

    def send(self, camera: str, events: Sequence[Event], evidence: Evidence | None = None) -> None:
        """Events that cannot be stored still go out, with no `seq`."""
        self._events += ((camera, event) for event in events)
        self._evidence += filter(None, [evidence])
        if not self._holding:
            self._flush()

    @contextmanager
    def together(self) -> Iterator[None]:
        """What is sent inside it shares one commit."""
        self._holding = True
        try:
            yield
        finally:
            self._holding = False
            self._flush()

    def beat(self, cameras: dict[str, bool]) -> None:
        heartbeat = Heartbeat(self._sockets.replay_endpoint, cameras)
        self._sockets.publish([envelop(heartbeat, "", datetime.now(UTC), self._journal.latest)])

    async def end_unfinished(self) -> None:
        """Ends what a daemon that was killed left open."""
        if left := self._journal.take_unfinished():
            await asyncio.sleep(REJOIN_S)
            with self.together():
                for message in left:
                    self.send(message["camera"], [ending(message)])

    async def serve_replays(self) -> None:
        while True:
            await self._sockets.reply(*self.replay(await self._sockets.request()))
            await asyncio.sleep(0)  # A client that always has a request waiting must not hold up the cameras.

    def replay(self, request: bytes) -> tuple[dict[str, object], list[bytes]]:
        """The reply's header and events."""
        try:
            since = ReplayRequest.model_validate_json(request).since
            rows = self._journal.after(since, PAGE_EVENTS)
        except ValidationError:
            return {"error": 'expected {"since": SEQ}'}, []
        except JournalError as error:
            return {"error": f"cannot read the journal: {error}"}, []
        latest = self._journal.latest or 0
        gone = rows[0][0] - 1 if rows else latest
        return {"latest": latest, **({"expired": gone} if gone > since else {})}, [body for _, _, body in rows]

    async def keep_journal(self) -> None:
        while True:
            started_s = time.monotonic()
            more = self._journal.tend()
            await self.end_unfinished()  # A journal on a full disk may only now have opened.
            await asyncio.sleep(4 * (time.monotonic() - started_s) if more else TEND_EVERY_S)

    async def inspect_journal(self) -> None:
        while True:
            if cause := await asyncio.to_thread(self._journal.find_damage):
                self._journal.condemn(cause)
            await asyncio.sleep(INSPECT_EVERY_S)

    def _flush(self) -> None:
        now, events, evidence = datetime.now(UTC), self._events, self._evidence
        self._events, self._evidence = [], []
        if events:
            messages = self._journal.append([envelop(event, camera, now) for camera, event in events], *evidence)
            self._sockets.publish(messages)
            for message in messages:
                self._listener(message)
