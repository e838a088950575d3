"""`streamsr tail`"""

import signal
from contextlib import suppress
from pathlib import Path

from streamsr.cli.output import complain, show
from streamsr.transport.subscription import Subscription


def print_events(endpoint: str, as_json: bool, since: int | None, key: Path | None) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    with (
        suppress(KeyboardInterrupt),
        Subscription(endpoint, since=since, key=key, heartbeats=True, on_warning=complain) as messages,
    ):
        for message in messages:
            show(message, as_json)
