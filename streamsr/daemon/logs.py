"""Logs go to stderr: in columns on a terminal, and as JSON elsewhere."""

import logging
import os
import sys
from contextlib import suppress
from typing import TextIO, cast

import structlog
from structlog.typing import EventDict, Processor

from streamsr.core.redact import printable


class _Stderr:
    """A log on a full disk, or with nobody left to read it, loses lines and stops nothing."""

    def write(self, text: str) -> None:
        with suppress(OSError):
            os.write(2, text.encode(errors="replace"))

    def flush(self) -> None:
        pass


def configure() -> None:
    terminal, stream = sys.stderr.isatty(), cast(TextIO, _Stderr())
    render: list[Processor] = (
        [_printable, structlog.dev.ConsoleRenderer(pad_event_to=16, sort_keys=False)]
        if terminal
        else [structlog.processors.JSONRenderer()]
    )
    stamp: list[Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper("%H:%M:%S" if terminal else "iso", utc=not terminal),
    ]
    structlog.configure([*stamp, *render], logger_factory=structlog.WriteLoggerFactory(stream))
    libraries = logging.StreamHandler(stream)
    libraries.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=[*stamp, structlog.processors.format_exc_info],
            processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, *render],
        )
    )
    logging.basicConfig(level=logging.WARNING, handlers=[libraries])


def _printable(_logger: object, _method: str, entry: EventDict) -> EventDict:
    return {
        key: "\n".join(map(printable, value.split("\n"))) if isinstance(value, str) else value
        for key, value in entry.items()
    }
