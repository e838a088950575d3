"""`streamsr read`"""

import ctypes
import importlib
import itertools
import signal
import sys
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from multiprocessing.sharedctypes import RawValue

from streamsr.cli.output import complain, show
from streamsr.cli.progress import progress
from streamsr.cli.table import SightingTable
from streamsr.config.settings import Config, with_flags
from streamsr.errors import InputError, SourceError
from streamsr.events import envelop
from streamsr.inference import download
from streamsr.inference.ppocr import load_ppocr
from streamsr.worker.file_pool import FilePool, FileReport
from streamsr.worker.file_worker import Done, FileJob, Progress

INTERRUPTED = 130


def read_files(files: Sequence[str], as_json: bool, **flags: object) -> int:
    """Returns the exit status. A bad file gets its line, and the rest are still read."""
    config, path = with_flags(Config(), files, **flags), download.find()
    job = FileJob(config, load_ppocr(path) if path else None, RawValue(ctypes.c_bool))
    if len(config.cameras) > 1:
        importlib.import_module("streamsr.pipeline")  # once, and not in each worker

    def interrupt(*_: object) -> None:
        """Ctrl-C stops after this frame, and shows what was read. A second one stops at once."""
        job.interrupted.value = True
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    signal.signal(signal.SIGINT, interrupt)
    pool, seqs, status = FilePool(job, config.cameras.values()), itertools.count(1), 0
    for name in config.cameras:
        try:
            _show_file(name, pool.next_file(), seqs if as_json else None)
        except SourceError as error:
            complain(str(error))
            status = 1
        if job.interrupted.value and not pool.has_started_more:
            return INTERRUPTED
    return status


def _show_file(name: str, messages: Iterator[FileReport], seqs: Iterator[int] | None) -> None:
    """As JSON if there are `seqs`, and else as a table."""
    table: SightingTable | None = None
    label, end = "", None
    # A bar would tear the lines of JSON, if both went to the terminal.
    with progress(name, hidden=bool(seqs) and sys.stdout.isatty()) as reached:
        for message in messages:
            if isinstance(message, Progress):
                label = message.label
                table = table or (None if seqs else SightingTable(label))
                reached(message.reached_s, message.duration_s)
            elif isinstance(message, Done | InputError):
                end = message
            elif seqs:
                show(envelop(message, name, datetime.now(UTC), next(seqs)), as_json=True)
            elif table:
                table.add(message)
    if table:
        table.print()
    if isinstance(end, InputError):
        raise end
    if end and end.damage:
        complain(f"{label}: {end.damage}")
