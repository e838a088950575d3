"""`streamsr run`"""

import asyncio
from collections.abc import Sequence
from pathlib import Path

from streamsr.config.settings import settings
from streamsr.daemon import logs
from streamsr.daemon.service import Daemon, on_this_machine
from streamsr.web.server import serve


def run_daemon(sources: Sequence[str], config_file: Path | None, **flags: object) -> None:
    logs.configure()
    daemon = Daemon(lambda: settings(config_file, sources, **flags), config_file=config_file)
    if daemon.config.cluster:
        from streamsr.cluster.launch import on_ray
    asyncio.run(daemon.run(serve, on_ray if daemon.config.cluster else on_this_machine))
