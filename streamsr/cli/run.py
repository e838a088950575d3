"""`streamsr run`"""

import asyncio
from collections.abc import Sequence
from pathlib import Path

from streamsr.config import Config, load, with_flags
from streamsr.daemon import logs
from streamsr.daemon.service import Daemon


def run_daemon(sources: Sequence[str], config_file: Path | None, **flags: object) -> None:
    config = with_flags(load(config_file) if config_file else Config(), sources, **flags)
    logs.configure()
    asyncio.run(Daemon(config).run())
