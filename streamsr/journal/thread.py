"""Runs the journal in a thread of its own, so that no disk or lock can hold up the event loop."""

import asyncio
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import TypeVar

from streamsr.journal.journal import Journal

Result = TypeVar("Result")


class JournalThread:
    """This is the event loop's way to the journal. Calls run one at a time, and finish in the order made."""

    def __init__(self, journal: Journal, executor: ThreadPoolExecutor) -> None:
        self.journal = journal
        """Other threads may use its plain attributes, and `find_damage`."""
        self._executor = executor

    async def call(self, work: Callable[[Journal], Result]) -> Result:
        """The work is done even if the caller is cancelled."""
        return await asyncio.shield(asyncio.get_running_loop().run_in_executor(self._executor, work, self.journal))


@asynccontextmanager
async def in_thread(open_journal: Callable[[], Journal]) -> AsyncIterator[JournalThread]:
    with ThreadPoolExecutor(1, "journal") as executor:
        thread = JournalThread(await asyncio.get_running_loop().run_in_executor(executor, open_journal), executor)
        try:
            yield thread
        finally:
            await thread.call(Journal.close)
