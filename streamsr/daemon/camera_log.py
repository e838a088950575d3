"""What the log says of one camera. However the camera behaves, that is a few lines in ten minutes."""

import time
from collections import Counter
from functools import partial

import structlog

from streamsr.core.stats import Stats
from streamsr.worker.protocol import NO_FAULT

WINDOW_S, MAX_LINES = 600.0, 12
MAX_CAUSES = 8
SHED_AFTER_S = 5.0
"""One line tells what was shed, a little after it begins, so that it can say how far the shedding went."""
SHED = "shed_sweeps", "shed_solves", "dropped_frames"


class CameraLog:
    """This is the rate-limited log of one camera."""

    def __init__(self, name: str) -> None:
        self._log = structlog.get_logger().bind(camera=name)
        self._causes: set[str] = set()
        self._shed: Counter[str] = Counter()
        self._shed_due_s = self._window_ends_s = 0.0
        self._lines = 0
        self._held: partial[None] | None = None

    def write(self, level: str, event: str, **details: object) -> None:
        self.tick()
        if not self._lines:
            self._window_ends_s = time.monotonic() + WINDOW_S
        self._lines += 1
        line = partial(getattr(self._log, level), event, **details)
        if self._lines <= MAX_LINES:
            line()
            return
        if not self._held:
            self._log.warning("this camera keeps changing; its lines are held back for up to 10 minutes")
        self._held = line

    def tick(self) -> None:
        """When the window is over, the last line that was held back tells how things stand."""
        if time.monotonic() >= self._window_ends_s:
            if self._held:
                self._held(lines_skipped=self._lines - MAX_LINES - 1)
            self._lines, self._held = 0, None

    def offline(self, reason: str, new: bool) -> None:
        """A new cause is worth a line even in an old outage: a camera that was down may now refuse the password."""
        if new:
            self._causes.clear()
        if reason in NO_FAULT:
            if new:
                self._log.info("camera offline", reason=reason)
        elif reason not in self._causes and len(self._causes) < MAX_CAUSES:
            self._causes.add(reason)
            self.write("warning", "camera offline" if new else "camera still offline", reason=reason)

    def shed(self, before: Stats, now: Stats) -> None:
        now_s = time.monotonic()
        if not self._shed:
            self._shed_due_s = max(self._shed_due_s, now_s + SHED_AFTER_S)
        self._shed += Counter({key: getattr(now, key) - getattr(before, key) for key in SHED})
        if self._shed and now_s >= self._shed_due_s:
            # A sweep that is put off loses little, and a busy first second does it.
            write = self._log.warning if self._shed.keys() - {"shed_sweeps"} else self._log.info
            write("shedding work to keep up", **{key: self._shed[key] for key in SHED})
            self._shed, self._shed_due_s = Counter(), now_s + WINDOW_S
