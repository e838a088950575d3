"""`streamsr run`"""

import asyncio
import signal
from collections.abc import Sequence
from pathlib import Path

from streamsr.config import settings


def run_daemon(sources: Sequence[str], config_file: Path | None, **flags: object) -> None:
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # Until the daemon listens for it.
    from streamsr.daemon import logs
    from streamsr.daemon.service import Daemon

    logs.configure()
    asyncio.run(Daemon(lambda: settings(config_file, sources, **flags)).run())
