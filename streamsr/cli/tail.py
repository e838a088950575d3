"""`streamsr tail`"""

import signal
from contextlib import closing, suppress

from streamsr.cli.output import complain, show
from streamsr.config import check_endpoint
from streamsr.deliver.follow import follow
from streamsr.errors import InputError


def print_events(endpoint: str, as_json: bool, since: int | None) -> None:
    try:
        check_endpoint(endpoint)
    except ValueError as error:
        raise InputError(f"ENDPOINT: {error}") from None
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    with suppress(KeyboardInterrupt), closing(follow(endpoint, since, complain)) as messages:
        for message in messages:
            show(message, as_json)
