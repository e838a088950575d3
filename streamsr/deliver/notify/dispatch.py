"""All the couriers, kept as the config says."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress

from streamsr.deliver.journal import Journal, JournalError
from streamsr.deliver.notify.courier import Courier
from streamsr.deliver.notify.routes import Routes
from streamsr.events import Message

DRAIN_S = 2.0


class Dispatch:
    def __init__(self, journal: Journal, states: Callable[[], Mapping[str, str]]) -> None:
        self.couriers: dict[str, Courier] = {}
        self._journal, self._states = journal, states
        self._tasks: list[asyncio.Task[None]] = []
        self._saved: dict[str, int] | None = None

    async def follow(self, routes: Routes, group: asyncio.TaskGroup) -> None:
        """A new target gets the alerts from now on. One that is gone loses those that were waiting."""
        await self._cancel()
        couriers = {}
        for route in routes.routes:
            courier = self.couriers.get(route.key) or Courier(route, self._journal, self._start(), self.save)
            courier.route, couriers[route.key] = route, courier
        self.couriers = couriers
        self.save()
        self._tasks = [group.create_task(broker.stay_connected(self._states)) for broker in routes.brokers]
        self._tasks += [group.create_task(courier.run()) for courier in couriers.values()]

    def tell(self, alert: Message) -> None:
        for courier in self.couriers.values():
            if courier.route.rule == alert["rule"]:
                courier.tell(alert)

    def save(self) -> None:
        """If this fails, some alerts may be sent again after a restart."""
        with suppress(JournalError):
            if self._saved is None:
                self._load()
            delivered = {key: courier.delivered for key, courier in self.couriers.items()}
            if delivered != self._saved:
                self._journal.using(lambda store: store.set_delivered(delivered))
                self._saved = delivered

    async def stop(self) -> None:
        """Gives the targets that work a moment to take what is left."""
        with suppress(TimeoutError):
            async with asyncio.timeout(DRAIN_S):
                while any(not courier.fault and courier.waiting() for courier in self.couriers.values()):  # noqa: ASYNC110
                    await asyncio.sleep(0.02)
        await self._cancel()

    def _start(self) -> int:
        """While the journal cannot be opened, nothing in it is sent."""
        return (self._journal.latest or 0) if self._saved is not None else 2**62

    def _load(self) -> None:
        self._saved = self._journal.using(lambda store: store.index.delivered())
        for key, courier in self.couriers.items():
            courier.delivered = min(self._saved.get(key, 2**62), self._journal.latest or 0)

    async def _cancel(self) -> None:
        for task in self._tasks:
            task.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks)
