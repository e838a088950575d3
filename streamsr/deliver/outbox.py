"""Stores each event, then publishes it, and replays it on request."""

import asyncio
import sqlite3
import time
from collections.abc import Sequence
from datetime import UTC, datetime

import structlog
from pydantic import BaseModel, Field, ValidationError

from streamsr.deliver.journal import Journal
from streamsr.deliver.sockets import Sockets
from streamsr.events import Event, Heartbeat, Message, envelop

PAGE_EVENTS = 500
PRUNE_INTERVAL_S = 10.0

log = structlog.get_logger()


class ReplayRequest(BaseModel, strict=True):
    since: int = Field(ge=0, lt=2**63)


class Outbox:
    def __init__(self, journal: Journal, sockets: Sockets) -> None:
        self._journal = journal
        self._sockets = sockets
        self._failing = False

    def send(self, camera: str, events: Sequence[Event]) -> list[Message]:
        """Returns what was published. Events that cannot be stored still go out, with no `seq`."""
        now = datetime.now(UTC)
        messages = [envelop(event, camera, now) for event in events]
        try:
            messages = self._journal.append(messages, now.timestamp())
        except sqlite3.Error as error:
            self._note(error)
        else:
            self._note(None)
        for message in messages:
            self._sockets.publish(message)
        return messages

    def beat(self, cameras: dict[str, bool]) -> None:
        heartbeat = Heartbeat(self._sockets.replay_endpoint, cameras)
        self._sockets.publish(envelop(heartbeat, "", datetime.now(UTC), self._journal.latest))

    async def serve_replays(self) -> None:
        while True:
            request = await self._sockets.request()
            try:
                events = self._journal.after(ReplayRequest.model_validate_json(request).since, PAGE_EVENTS)
            except ValidationError:
                await self._sockets.reply({"error": 'expected {"since": SEQ}'}, [])
            except sqlite3.Error as error:
                await self._sockets.reply({"error": f"cannot read the journal: {error}"}, [])
            else:
                await self._sockets.reply({"latest": self._journal.latest}, events)
            await asyncio.sleep(0)  # A client that always has a request waiting must not hold up the cameras.

    async def keep_pruned(self) -> None:
        while True:
            try:
                more = self._journal.prune(time.time())
            except sqlite3.Error as error:
                self._note(error)
                more = False
            await asyncio.sleep(0 if more else PRUNE_INTERVAL_S)

    def _note(self, error: sqlite3.Error | None) -> None:
        """Logs when writing starts to fail, and when it works again."""
        if error and not self._failing:
            log.error("cannot write the journal; events go out with no seq", cause=str(error))
        elif self._failing and not error:
            log.info("the journal is written again")
        self._failing = error is not None
