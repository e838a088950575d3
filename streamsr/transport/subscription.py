"""The Python client."""

import asyncio
import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import Self

import zmq
import zmq.asyncio

from streamsr.config import defaults
from streamsr.config.addresses import check_endpoint
from streamsr.errors import InputError
from streamsr.events import Message
from streamsr.transport.keys import load_client
from streamsr.transport.subscriber import Subscriber, Wait

log = logging.getLogger("streamsr")


class Subscription:
    """A subscription yields a daemon's events, once each and in order. Use `for` or `async for`, in one thread.

    It waits for a daemon that is not up yet, and stays subscribed through restarts. `since` is the last `seq` that
    you have dealt with; without it, events start from now. `key` is the file that `streamsr keys` made for this client.
    `on_warning` is told of events that have expired, and of a replay that failed.
    """

    def __init__(
        self,
        endpoint: str = defaults.PUBLISH,
        *,
        since: int | None = None,
        key: str | os.PathLike[str] | None = None,
        heartbeats: bool = False,
        on_warning: Callable[[str], None] = log.warning,
    ) -> None:
        try:
            check_endpoint(endpoint)
        except ValueError as error:
            raise InputError(f"endpoint: {error}") from None
        if since is not None and not (type(since) is int and 0 <= since < 2**63):
            raise InputError("since: expected a whole number from 0")
        self._subscriber = Subscriber(endpoint, since, None if key is None else load_client(Path(key)), on_warning)
        self._steps, self._heartbeats = self._subscriber.steps(), heartbeats
        self._wait: Wait | None = None
        """A wait that is interrupted is kept here, so that the next call resumes it."""
        self._closed = False

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Message:
        while isinstance(step := self._step(), Wait):
            zmq.zmq_poll([(socket, zmq.POLLIN) for socket in step.sockets], step.timeout_ms)
            self._wait = None
        if step is None:
            raise StopIteration
        return step

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Message:
        await asyncio.sleep(0)  # A long backlog must not hold up the caller's other tasks.
        while isinstance(step := self._step(), Wait):
            poller = zmq.asyncio.Poller()
            for socket in step.sockets:
                poller.register(socket, zmq.POLLIN)
            await poller.poll(step.timeout_ms)
            self._wait = None
        if step is None:
            raise StopAsyncIteration
        return step

    def close(self) -> None:
        if not self._closed:
            self._closed, self._wait = True, None
            self._steps.close()
            self._subscriber.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    def _step(self) -> Message | Wait | None:
        if self._wait:
            return self._wait
        for step in self._steps:
            if isinstance(step, Wait):
                self._wait = step
                return step
            if self._heartbeats or step["type"] != "heartbeat":
                return step
        return None
