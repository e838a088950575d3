"""`streamsr read`"""

import itertools
import os
import signal
import sys
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from streamsr.alerts.recordings import RecordingRules
from streamsr.cli.output import complain
from streamsr.cli.progress import ProgressBar
from streamsr.cli.read_output import Form, OpenFile, Output, output_for
from streamsr.cli.read_plan import Plan, make_plan
from streamsr.config.camera import is_url
from streamsr.core.process import limit_process
from streamsr.core.redact import printable
from streamsr.daemon import logs
from streamsr.errors import InputError, SourceError
from streamsr.events import envelop
from streamsr.journal.recordings import Checkpoint, Recording, RecordingStore, recording_store
from streamsr.journal.unfinished import ending
from streamsr.video.folders import Entry
from streamsr.video.recorded import start_of
from streamsr.worker.children import cores
from streamsr.worker.helpers import Keeper
from streamsr.worker.job import Job, prepare_nets
from streamsr.worker.parts import Part
from streamsr.worker.pool import WorkerPool
from streamsr.worker.protocol import Opening, Outcome, Report
from streamsr.worker.stitch import Step, Stitcher

INTERRUPTED = 130


def read_files(
    paths: Sequence[str],
    form: Form,
    kind: str | None,
    config_file: Path | None,
    camera: str | None,
    data_dir: Path | None,
    start: datetime | None,
    **flags: object,
) -> int:
    """Returns the exit status. A bad file gets its line, and the rest are still read."""
    limit_process()
    plan = make_plan(paths, config_file, camera, start, bool(data_dir), kind, **flags)
    if form in ("srt", "vtt") and (len(plan.files) > 1 or os.path.isdir(paths[0]) or data_dir):
        raise InputError(f"--{form} writes the captions of one whole video; give one file, and no --data-dir")
    logs.configure()
    with ExitStack() as stack:
        if plan.job.accelerator != "cpu":
            net_server = stack.enter_context(closing(Keeper("net_server")))
            plan = replace(plan, job=replace(plan.job, net_server=net_server.address))
        prepare_nets(plan.job)  # The workers inherit what is loaded here.
        if len(plan.files) > 1:
            from streamsr.worker.compiling import load_kernels

            load_kernels()
        store = stack.enter_context(recording_store(data_dir)) if data_dir else None
        # A bar would tear the lines of JSON or CSV, if both went to the terminal.
        bar = stack.enter_context(ProgressBar(hidden=form != "table" and sys.stdout.isatty()))
        return _Run(plan, store, output_for(form, plan.kind, bar.paused), bar).run()


@dataclass(frozen=True, slots=True)
class _File:
    """This is a file that has been given to the pool."""

    entry: Entry
    camera: str
    recording: Recording | None
    """This is None unless its events are stored."""
    resumed: Step | None
    given_lines: list[str]


def _checkpoint(step: Step, stitcher: Stitcher, is_end: bool = False) -> Checkpoint:
    return Checkpoint(step.pts_s, step.frame, stitcher.recent_ids, stitcher.given_lines, is_end)


def _resumed(store: RecordingStore, reached: Checkpoint) -> Step:
    messages = store.latest_events(reached.recent_ids)
    return Step(reached.pts_s, reached.frame, [replace(ending(one), type=one["type"]) for one in messages])


class _Run:
    """A run takes each file's reports through the stitcher and the rules, to the journal and the output."""

    def __init__(self, plan: Plan, store: RecordingStore | None, output: Output, bar: ProgressBar) -> None:
        self._plan, self._store, self._output, self._bar = plan, store, output, bar
        self._rules, self._seqs = RecordingRules(plan.rules), itertools.count(1)
        self._queued: deque[_File] = deque()
        self._counts = Counter({"failed": 0, "no video": plan.listing.passed_over})
        self._warned: set[str] = set()
        self._total_bytes = sum(entry.size for entry, _ in plan.files)
        self._pool = WorkerPool(self._jobs(), self._show_progress)

    def run(self) -> int:
        def interrupt(*_: object) -> None:
            """Ctrl-C stops after this frame, and shows what was read. A second one stops at once."""
            self._pool.stop()
            signal.signal(signal.SIGINT, signal.SIG_DFL)

        for fault in self._plan.listing.faults:
            self._fail(fault)
        with self._pool as pool:
            signal.signal(signal.SIGINT, interrupt)
            for reports in pool:
                file = self._queued.popleft()
                self._account_for(file.entry, self._read(file, reports))
        if self._store:
            self._store.commit()
        self._summarize()
        return INTERRUPTED if pool.stopped else int(self._counts["failed"] > 0)

    def _jobs(self) -> Iterator[Job]:
        left_bytes, given = self._total_bytes, set[Recording]()
        for entry, camera in self._plan.files:
            # Only a file that would leave other cores idle is cut.
            workers, left_bytes = cores() if entry.size * cores() > left_bytes else 1, left_bytes - entry.size
            try:
                recording = Recording.at(entry.path) if self._store else None
            except SourceError as error:
                self._fail(str(error))
                self._total_bytes -= entry.size
                continue
            resumed, reached, part = None, None, Part()
            if self._store and recording:
                reached = self._store.checkpoint(recording)
                if recording in given or (reached and reached.is_end):
                    self._counts["read before"] += 1
                    self._total_bytes -= entry.size
                    continue
                given.add(recording)
                if reached:
                    resumed, part = _resumed(self._store, reached), Part(reached.pts_s)
            self._queued.append(_File(entry, camera, recording, resumed, reached.given_lines if reached else []))
            job = self._plan.job.with_camera(url=entry.path)
            yield replace(job, part=part, workers=workers, in_folder=entry.in_folder, weight=entry.size)

    def _read(self, file: _File, reports: Iterator[Report]) -> Outcome:
        stitcher, opened, outcome = Stitcher(file.resumed, file.given_lines), None, Outcome()
        for report in reports:
            if report.opening and not opened:
                opened = self._begin(file, report.opening)
            for warning in report.warnings:
                self._warn(warning)
            if report.outcome and report.outcome.fatal:
                raise InputError(report.outcome.error)
            if report.outcome:
                outcome = replace(report.outcome, damage=report.outcome.damage or outcome.damage)
            for step in stitcher.add(report):
                assert opened
                self._give(file, opened, step, _checkpoint(step, stitcher))
            if self._store:
                self._store.commit(if_due=True)
        if opened:
            # After an interruption the journal keeps the sightings open, so that the next run can go on with them.
            steps, stopped = stitcher.finish(), not (outcome.reached_end or outcome.error)
            for step in steps:
                reached = None if stopped else _checkpoint(step, stitcher, outcome.reached_end)
                self._give(file, opened, step, reached, is_end=step is steps[-1])
            self._output.end()
            if outcome.damage:
                self._complain(f"{opened.label}: {outcome.damage}")
        elif outcome.error and not file.entry.is_named_as_video and os.access(file.entry.path, os.R_OK):
            return replace(outcome, no_video=True)  # FFmpeg goes by names too, and half knows .idx, .svg and others.
        return outcome

    def _begin(self, file: _File, opening: Opening) -> OpenFile:
        path = "" if is_url(file.entry.path) else os.path.abspath(file.entry.path)
        start = self._plan.start or start_of(path, opening.creation_time)
        for name in () if start else self._rules.needing_time:
            self._warn(f"rules.{name} has hours, and is left out where the time of filming is unknown; see --start")
        self._rules.begin(file.camera, start, file.resumed)
        opened = OpenFile(
            opening.label, printable(path) or opening.label, file.entry.in_folder, opening.interval_s, start
        )
        self._output.begin(opened)
        return opened

    def _give(
        self, file: _File, opened: OpenFile, step: Step, reached: Checkpoint | None, is_end: bool = False
    ) -> None:
        """Stores the step's events, if there is a journal and a checkpoint, and prints them."""
        messages = [envelop(event, file.camera, datetime.now(UTC)) for event in self._rules.apply(step, is_end)]
        for message in messages:
            pts_s = next((message[key] for key in ("pts", "last_seen") if key in message), step.pts_s)
            message.update(
                file=opened.path, recorded=opened.recorded(pts_s), seq=None if self._store else next(self._seqs)
            )
        if self._store and file.recording and reached:
            messages = self._store.add(file.recording, messages, step.evidence, reached)
        for message in messages:
            self._output.add(message)

    def _account_for(self, entry: Entry, outcome: Outcome) -> None:
        if outcome.no_video and entry.in_folder:
            self._counts["no video"] += 1
            if entry.is_named_as_video:  # It may be a recording that was lost.
                self._complain(f"{outcome.error}; passed over")
        elif outcome.error:
            self._fail(outcome.error)
        else:
            self._counts["read" if outcome.reached_end else "read in part"] += 1

    def _show_progress(self, done_bytes: float) -> None:
        files, finished = self._plan.files, self._counts.total() - self._plan.listing.passed_over
        name = files[0][1] if len(files) == 1 else f"{min(finished + 1, len(files))} of {len(files)} files"
        self._bar.show(name, done_bytes, self._total_bytes or None)

    def _summarize(self) -> None:
        counts = +self._counts
        if self._plan.has_folder and not self._pool.stopped and set(counts) <= {"no video"}:
            self._fail(f"no video in the folder; files passed over: {counts['no video']}")
        elif self._plan.has_folder or counts["read before"]:
            names = {"no video": "passed over as no video"}
            self._complain("files: " + ", ".join(f"{n} {names.get(name, name)}" for name, n in counts.most_common()))

    def _fail(self, message: str) -> None:
        self._counts["failed"] += 1
        self._complain(message)

    def _warn(self, warning: str) -> None:
        if warning not in self._warned:
            self._warned.add(warning)
            self._complain(warning)

    def _complain(self, message: str) -> None:
        with self._bar.paused():
            complain(message)
