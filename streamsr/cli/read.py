"""`streamsr read`"""

import importlib
import itertools
import signal
import sys
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from streamsr.cli.output import complain, show
from streamsr.cli.progress import progress
from streamsr.cli.table import SightingTable
from streamsr.config.settings import Config, with_flags
from streamsr.core.process import limit_process
from streamsr.errors import InputError
from streamsr.events import TextEvent, envelop
from streamsr.inference import download
from streamsr.worker.job import Job, load_second_reader
from streamsr.worker.pool import WorkerPool
from streamsr.worker.protocol import Outcome, Report

INTERRUPTED = 130


def read_files(files: Sequence[str], as_json: bool, **flags: object) -> int:
    """Returns the exit status. A bad file gets its line, and the rest are still read."""
    limit_process()
    config, second_reader = with_flags(Config(), files, **flags), download.find()
    # The workers inherit what is loaded here.
    load_second_reader(second_reader)
    if len(config.cameras) > 1:
        importlib.import_module("streamsr.worker.analyzer")
    jobs = (
        Job(camera, config.min_confidence, second_reader, config.methods, realtime=False, evidence=False)
        for camera in config.cameras.values()
    )

    def interrupt(*_: object) -> None:
        """Ctrl-C stops after this frame, and shows what was read. A second one stops at once."""
        pool.stop()
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    seqs, status = itertools.count(1), 0
    with WorkerPool(jobs) as pool:
        signal.signal(signal.SIGINT, interrupt)
        for name, reports in zip(config.cameras, pool, strict=False):
            outcome = _show_file(name, reports, seqs if as_json else None)
            if outcome.fatal:
                raise InputError(outcome.error)
            if outcome.error:
                complain(outcome.error)
                status = 1
    return INTERRUPTED if pool.stopped else status


def _show_file(name: str, reports: Iterator[Report], seqs: Iterator[int] | None) -> Outcome:
    """Prints JSON if there are `seqs`, and otherwise a table."""
    table: SightingTable | None = None
    label, outcome = "", Outcome()
    # A bar would tear the lines of JSON, if both went to the terminal.
    with progress(name, hidden=bool(seqs) and sys.stdout.isatty()) as reached:
        for report in reports:
            if report.progress:
                label = report.progress.label
                table = table or (None if seqs else SightingTable(label))
                reached(report.progress.reached_s, report.progress.duration_s)
            for event in report.events:
                if seqs:
                    show(envelop(event, name, datetime.now(UTC), next(seqs)), as_json=True)
                elif table and isinstance(event, TextEvent):
                    table.add(event)
            outcome = report.outcome or outcome
    if table:
        table.print()
    if outcome.damage:
        complain(f"{label}: {outcome.damage}")
    return outcome
