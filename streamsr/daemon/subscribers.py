"""Hands each published event to the subscribers inside the daemon, and never waits for one."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from streamsr.events import Message

MAX_WAITING = 1000


class Subscriber:
    """A subscriber has a short queue. If that overflows, it must read the rest from the journal."""

    def __init__(self) -> None:
        self.is_behind = False
        self._waiting: list[Message] = []
        self._arrived = asyncio.Event()

    def put(self, message: Message) -> None:
        if len(self._waiting) >= MAX_WAITING:
            self._waiting, self.is_behind = [], True
        self._waiting.append(message)
        self._arrived.set()

    async def take(self, wait_s: float) -> list[Message]:
        """Returns the events that are waiting, or none if none has come in time."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._arrived.wait(), wait_s)
        self._arrived.clear()
        taken, self._waiting = self._waiting, []
        return taken


class Subscribers:
    """These are the subscribers that are connected now."""

    def __init__(self) -> None:
        self._all: set[Subscriber] = set()

    def __len__(self) -> int:
        return len(self._all)

    def publish(self, message: Message) -> None:
        for subscriber in self._all:
            subscriber.put(message)

    @contextmanager
    def subscribe(self) -> Iterator[Subscriber]:
        self._all.add(subscriber := Subscriber())
        try:
            yield subscriber
        finally:
            self._all.remove(subscriber)
