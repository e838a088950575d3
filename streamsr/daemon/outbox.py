"""Stores each event, then publishes it, and replays it on request."""

import asyncio
import math
import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import partial

from pydantic import BaseModel, Field, ValidationError

from streamsr.core.evidence import Evidence
from streamsr.events import Event, Heartbeat, Message, envelop
from streamsr.journal.journal import Journal, JournalError
from streamsr.journal.rule_states import RuleState
from streamsr.journal.thread import JournalThread
from streamsr.journal.unfinished import ending
from streamsr.transport.sockets import Sockets

PAGE_EVENTS = 500
MAINTAIN_EVERY_S, INSPECT_EVERY_S = 2.0, 86400.0
REJOIN_S = 0.5
"""Subscribers that outlived the last daemon need a moment to join this one."""
STALLED_S = 10.0
"""When one commit has taken this long, events go out without being stored."""
MAX_QUEUED, MAX_QUEUED_PICTURES = 100_000, 2000


class ReplayRequest(BaseModel, strict=True):
    """A replay request asks for the stored events after a `seq`."""

    since: int = Field(ge=0, lt=2**63)


class Outbox:
    """The outbox queues events for the journal's thread, and publishes them in order once they are stored."""

    def __init__(self, journal: JournalThread, sockets: Sockets, listener: Callable[[Message], None]) -> None:
        """`listener` is called with each event published, other than heartbeats."""
        self._journal, self._sockets, self._listener = journal, sockets, listener
        self.latest = journal.journal.latest
        """This is the last `seq` that was published. The journal may be ahead of it."""
        self.damaged_journals = 0
        self._messages: list[Message] = []
        self._evidence: list[Evidence] = []
        self._states: dict[tuple[str, str, str], RuleState] = {}
        self._queued, self._storing = asyncio.Event(), asyncio.Lock()
        self._storing_since_s = math.inf

    @property
    def fault(self) -> str | None:
        """This says why events are not being stored."""
        stalled = time.monotonic() - self._storing_since_s > STALLED_S
        return "its disk does not answer" if stalled else self._journal.journal.fault

    def send(
        self, camera: str, events: Sequence[Event], evidence: Evidence | None = None, states: Sequence[RuleState] = ()
    ) -> None:
        """Never waits. What is sent in one call shares one commit."""
        now = datetime.now(UTC)
        self._messages += (envelop(event, camera, now) for event in events)
        self._states.update(((state.kind, state.rule, state.key), state) for state in states)
        if evidence and evidence.crops and len(self._evidence) < MAX_QUEUED_PICTURES:
            self._evidence.append(evidence)
        if self._messages or self._states or self._evidence:
            self._queued.set()
        if len(self._messages) > MAX_QUEUED:
            self._publish_unstored()

    async def run(self) -> None:
        while await self._queued.wait():
            await self.flush()

    async def flush(self) -> None:
        """Stores and publishes what is queued. Events that cannot be stored still go out, with no `seq`."""
        async with self._storing:
            self._queued.clear()
            messages, evidence, states = self._messages, self._evidence, self._states.values()
            self._messages, self._evidence, self._states = [], [], {}
            if not (messages or evidence or states):
                return
            self._storing_since_s = time.monotonic()
            commit = asyncio.ensure_future(self._journal.call(lambda j: j.append(messages, *evidence, states=states)))
            while not (await asyncio.wait([commit], timeout=STALLED_S / 20))[0]:
                if time.monotonic() - self._storing_since_s > STALLED_S:
                    self._publish_unstored()
            self._storing_since_s = math.inf
            self._publish(commit.result())

    def beat(self, cameras: dict[str, bool]) -> None:
        heartbeat = Heartbeat(self._sockets.replay_endpoint, cameras)
        self._sockets.publish([envelop(heartbeat, "", datetime.now(UTC), self.latest)])

    async def end_unfinished(self) -> None:
        """Ends what a daemon that was killed left open."""
        if left := await self._journal.call(Journal.take_unfinished):
            await asyncio.sleep(REJOIN_S)
            for message in left:
                self.send(message["camera"], [ending(message)])

    async def serve_replays(self) -> None:
        while True:
            await self._sockets.reply(*await self.replay(await self._sockets.request()))
            await asyncio.sleep(0)  # A client that always has a request waiting must not hold up the cameras.

    async def replay(self, request: bytes) -> tuple[dict[str, object], list[bytes]]:
        """Returns the reply's header and events."""
        try:
            return await self.after(ReplayRequest.model_validate_json(request).since)
        except ValidationError:
            return {"error": 'expected {"since": SEQ}'}, []

    async def after(self, since: int) -> tuple[dict[str, object], list[bytes]]:
        try:
            rows, latest = await self._journal.call(lambda j: (j.after(since, PAGE_EVENTS), j.latest or 0))
        except JournalError as error:
            return {"error": f"cannot read the journal: {error}"}, []
        gone = rows[0][0] - 1 if rows else latest
        return {"latest": latest, **({"expired": gone} if gone > since else {})}, [body for _, _, body in rows]

    async def maintain_journal(self) -> None:
        while True:
            started_s = time.monotonic()
            more, self.damaged_journals = await self._journal.call(lambda j: (j.maintain(), j.count_damaged()))
            if self.latest is None:  # A journal on a full disk may only now have opened.
                async with self._storing:
                    self.latest = self._journal.journal.latest
            await self.end_unfinished()
            await asyncio.sleep(4 * (time.monotonic() - started_s) if more else MAINTAIN_EVERY_S)

    async def inspect_journal(self) -> None:
        while True:
            if cause := await asyncio.to_thread(self._journal.journal.find_damage):
                await self._journal.call(partial(Journal.set_aside, cause=cause))
            await asyncio.sleep(INSPECT_EVERY_S)

    def _publish_unstored(self) -> None:
        messages, self._messages, self._evidence = self._messages, [], []
        self._publish(messages)

    def _publish(self, messages: list[Message]) -> None:
        self._sockets.publish(messages)
        for message in messages:
            self.latest = message["seq"] or self.latest
            self._listener(message)
