"""All the couriers, kept as the config says."""

import asyncio
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress

from streamsr.alerts.delivery import Courier
from streamsr.alerts.targets.routes import Routes
from streamsr.events import Message
from streamsr.journal.journal import Journal, JournalError

DRAIN_S = 2.0
_NEVER = 2**62


def _heirs(old: Collection[str], new: Collection[str]) -> dict[str, str]:
    """The old key that each new one carries on: its own, or that of the one URL at its host which it has replaced."""
    heirs = {key: key for key in new if key in old}
    gone, came = [key for key in old if key not in new], [key for key in new if key not in old]
    for key in came:
        before, after = ([one for one in keys if one[:-8] == key[:-8]] for keys in (gone, came))
        if len(before) == len(after) == 1:
            heirs[key] = before[0]
    return heirs


class Dispatch:
    def __init__(self, journal: Journal, states: Callable[[], Mapping[str, str]]) -> None:
        self.couriers: dict[str, Courier] = {}
        self._journal, self._states = journal, states
        self._tasks: list[asyncio.Task[None]] = []
        self._loaded = False

    async def follow(self, routes: Routes, group: asyncio.TaskGroup) -> None:
        """A new target gets the alerts from now on. One that is gone loses those that were waiting."""
        await self._cancel()
        couriers, heirs = {}, _heirs(self.couriers, [route.key for route in routes.routes])
        for route in routes.routes:
            old = self.couriers.get(heirs.get(route.key, ""))
            courier = old or Courier(route, self._journal, self._start(), self.save)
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
            if not self._loaded:
                self._load()
            delivered = {key: courier.delivered for key, courier in self.couriers.items()}
            if delivered != self._journal.using(lambda store: store.index.delivered()):
                self._journal.using(lambda store: store.set_delivered(delivered))

    async def stop(self) -> None:
        """Gives the targets that work a moment to take what is left."""
        with suppress(TimeoutError):
            async with asyncio.timeout(DRAIN_S):
                while any(not courier.fault and courier.waiting() for courier in self.couriers.values()):  # noqa: ASYNC110
                    await asyncio.sleep(0.02)
        await self._cancel()

    def _start(self) -> int:
        """While the journal cannot be opened, nothing in it is sent."""
        return (self._journal.latest or 0) if self._loaded else _NEVER

    def _load(self) -> None:
        saved = self._journal.using(lambda store: store.index.delivered())
        heirs, self._loaded = _heirs(saved, self.couriers), True
        for key, courier in self.couriers.items():
            courier.delivered = min(saved.get(heirs.get(key, ""), _NEVER), self._journal.latest or 0)

    async def _cancel(self) -> None:
        for task in self._tasks:
            task.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks)
