"""Runs a job that is not in real time: reads a file, or a part of one, and drops no frame."""

import math
import os
import threading
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from streamsr.core.frame import Frame
from streamsr.core.redact import printable
from streamsr.errors import InputError, NotVideoError, SourceError
from streamsr.video.decode import Video
from streamsr.video.source import locate
from streamsr.worker.job import Job
from streamsr.worker.protocol import Opening, Outcome, Progress, Report

if TYPE_CHECKING:
    from streamsr.worker.analyzer import Analysis, Analyzer

PROGRESS_EVERY_S = 0.5
"""This is by the video's time, which the rules' timers follow."""


def read_file(job: Job, send: Callable[[Report], None], stop: threading.Event) -> None:
    """The last report has the outcome, and the events that end what was still in view."""
    try:
        with Video(locate(job.camera), start_s=job.part.lead_in_from_s) as video:
            if job.in_folder and not video.is_footage:
                raise NotVideoError(f"{video.source.label}: a picture or a playlist")
            _Reader(job, video, send).run(stop)
    except InputError as error:
        no_video, fatal = isinstance(error, NotVideoError), not isinstance(error, SourceError)
        send(Report([], None, outcome=Outcome(printable(str(error)), fatal, no_video=no_video)))


class _Reader:
    """This passes one part's frames to an analyzer, and says in each report how far it has come."""

    def __init__(self, job: Job, video: Video, send: Callable[[Report], None]) -> None:
        self._job, self._video, self._send = job, video, send
        self._duration_s = video.duration_s if os.path.isfile(job.camera.url) else None
        self._cuts = job.part.cuts(self._duration_s or 0.0, job.workers)
        self._part = job.part.split(self._cuts)[0]
        self._frame: Frame | None = None
        self._reported_s = -math.inf

    @cached_property
    def _analyzer(self) -> "Analyzer":
        """It is slow to import. A bad file does not need it, and the other parts' workers should not wait for it."""
        from streamsr.worker.compiling import load_kernels

        load_kernels()
        from streamsr.worker.analyzer import Analyzer

        return Analyzer(self._job)

    def run(self, stop: threading.Event) -> None:
        try:
            reached_end = self._read(stop)
        except SourceError as error:
            if not self._frame:
                raise
            outcome = Outcome(printable(str(error)))
        else:
            outcome = Outcome(damage=self._video.damage(reached_end), reached_end=reached_end)
        self._send(replace(self._report(self._analyzer.finish()), outcome=outcome))

    def _read(self, stop: threading.Event) -> bool:
        """Returns whether it reached the end of the file."""
        part, video = self._part, self._video
        for frame in video:
            if not (last := self._frame):
                opening = Opening(printable(video.source.label), video.interval_s, video.creation_time, self._cuts)
                self._send(Report([], None, opening=opening))
            elif stop.is_set() or part.ends_before(frame.pts_s):
                return False
            elif part.begins_after(last.pts_s) and not part.begins_after(frame.pts_s):
                self._send(Report([], None, progress=self._progress()))  # The cut is at this picture.
            self._frame = frame
            if frame.pts_s >= part.lead_in_from_s:
                analysis = self._analyzer.process(frame)
                if any(analysis) or frame.pts_s - self._reported_s >= PROGRESS_EVERY_S:
                    self._send(self._report(analysis))
                    self._reported_s = frame.pts_s
        return True

    def _report(self, analysis: "Analysis") -> Report:
        progress = self._progress()
        return Report([*analysis.events], None, analysis.warnings, evidence=analysis.evidence, progress=progress)

    def _progress(self) -> Progress | None:
        if not (frame := self._frame):
            return None
        share = min(frame.pts_s / self._duration_s, 1.0) if self._duration_s else 0.0
        return Progress(frame.pts_s, frame.index, share, self._part.begins_after(frame.pts_s))
