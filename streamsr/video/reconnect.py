"""Keeps a source connected. An attempt that hangs never delays the next, so a camera that returns is soon back."""

import threading
import time

from streamsr.core.backoff import Backoff
from streamsr.core.frame import Frame
from streamsr.core.stats import Stats
from streamsr.errors import SourceError
from streamsr.video.demux import OPEN_TIMEOUT_S, READ_TIMEOUT_S
from streamsr.video.feed import Feed
from streamsr.video.source import LoginError, Source
from streamsr.video.timeline import Timeline

ATTEMPT_EVERY_S, MAX_ATTEMPTS = 2.0, 3
"""While an attempt gives nothing, others start beside it. The oldest is kept, since the camera may only be slow."""
STALL_S, WARM_UP_S, WARM_UP_PICTURES = 3.0, 5.0, 10
"""A camera that gives no picture for STALL_S has stalled. It gets longer until its frame rate is known."""
STUCK_S = 60.0
"""This is longer than any of FFmpeg's time-outs."""
LOGIN_WAITS_S = 20.0, 120.0, 600.0, 1800.0
"""These are the waits after each refused login in a row. Many cameras lock an account at five in half an hour."""


class StuckError(SourceError):
    """A thread is stuck inside FFmpeg, and only a new process can free the source."""


class Reconnector:
    """A reconnector gives the frames of a source across its outages, opening a new feed after each."""

    def __init__(self, source: Source, stats: Stats) -> None:
        self._source, self._stats, self._timeline = source, stats, Timeline()
        self._feed: Feed | None = None
        self._attempts: list[Feed] = []
        self._closing: dict[Feed, float] = {}
        """Feeds whose threads are still inside FFmpeg, and since when."""
        self._backoff, self._due_s = Backoff(first_s=0.25, longest_s=1.5), 0.0
        self._online_s = self._passed_s = time.monotonic()
        self._quiet_s = self._longest_quiet_s = 0.0
        self._first_index, self._one_viewer = 0, False
        self._refusals, self._login_works = 0, not source.has_password

    @property
    def lag_s(self) -> float:
        return self._feed.lag_s if self._feed else 0.0

    def get(self, timeout_s: float) -> Frame | None:
        """The next frame, or None if none came in time. Raises at each outage and each failed attempt, and goes on.

        That is a SourceError, or EOFError if the source just ended.
        """
        if not self._feed:
            return self._connect(timeout_s)
        try:
            frame = self._feed.get(timeout_s)
            self._note_quiet(self._feed, 0.0 if frame else timeout_s)
        except (SourceError, EOFError) as error:
            self._drop(self._feed)
            now_s = time.monotonic()
            self._feed, self._due_s = None, now_s + self._backoff.after(now_s - self._online_s)
            if isinstance(error, LoginError):
                self._wait_after_refusals(1)
            raise
        if frame:
            self._passed_s = time.monotonic()
            self._forget_closed()
        return frame

    def close(self) -> None:
        for feed in [self._feed] if self._feed else self._attempts:
            feed.close()

    def _note_quiet(self, feed: Feed, waited_s: float) -> None:
        """It adds up the waits and reads no clock, so a pause of this process is not blamed on the camera."""
        if not waited_s or feed.is_skipping:
            self._longest_quiet_s, self._quiet_s = max(self._longest_quiet_s, self._quiet_s), 0.0
            return
        self._quiet_s += waited_s
        recent = time.monotonic() - self._quiet_s - self._online_s < WARM_UP_S
        few = self._timeline.index - self._first_index < WARM_UP_PICTURES
        limit_s = max(
            READ_TIMEOUT_S if few else WARM_UP_S if recent else STALL_S, min(2 * self._longest_quiet_s, STUCK_S)
        )
        if self._source.live and self._quiet_s > (limit_s if feed.is_continuous else STUCK_S):
            raise SourceError(f"{self._source.label}: the pictures stopped")

    def _connect(self, timeout_s: float) -> Frame | None:
        now_s = time.monotonic()
        self._timeline.skip(now_s - self._passed_s)
        self._passed_s = now_s
        self._forget_closed()
        if any(now_s - since_s > STUCK_S for since_s in self._closing.values()):
            raise StuckError(f"{self._source.label}: a connection cannot be closed")
        # A camera may be slow to refuse a password, and each attempt beside the first would be another failed login.
        parallel = self._source.allows_parallel_attempts and self._login_works and not self._one_viewer
        if now_s >= self._due_s and (parallel or not self._attempts):
            if len(self._attempts) == MAX_ATTEMPTS:
                self._drop(self._attempts.pop(1))
            self._attempts.append(Feed(self._source, self._timeline, self._stats))
            self._due_s = now_s + ATTEMPT_EVERY_S
        if not self._attempts:
            threading.Event().wait(timeout_s)
        for feed in list(self._attempts):
            if frame := self._try(feed, timeout_s / len(self._attempts)):
                self._attempts.remove(feed)
                while self._attempts:
                    self._drop(self._attempts.pop())
                self._feed, self._online_s, self._quiet_s, self._longest_quiet_s = feed, now_s, 0.0, 0.0
                self._first_index, self._one_viewer = self._timeline.index, False
                self._refusals, self._login_works = 0, True
                return frame
        return None

    def _try(self, feed: Feed, timeout_s: float) -> Frame | None:
        try:
            frame = feed.get(timeout_s)
            if not frame and self._source.live and time.monotonic() - feed.started_s > STUCK_S:
                raise SourceError(f"{self._source.label}: no picture for {STUCK_S:.0f} s")
            return frame
        except LoginError:
            self._wait_after_refusals(len(self._attempts))
            while self._attempts:
                self._drop(self._attempts.pop())
            raise
        except (SourceError, EOFError):
            oldest = feed is self._attempts[0]
            self._attempts.remove(feed)
            self._drop(feed)
            now_s = time.monotonic()
            if not self._attempts:
                self._due_s, self._one_viewer = now_s + self._backoff.after(0), False
            elif oldest and now_s - feed.started_s < OPEN_TIMEOUT_S - 1:
                self._one_viewer = True  # It may have been dropped for the next, so let that one finish alone.
                return None
            if oldest:  # A camera may refuse a second viewer while it gets ready for the first.
                raise
            return None

    def _wait_after_refusals(self, count: int) -> None:
        self._refusals, self._login_works = self._refusals + count, False
        self._due_s = time.monotonic() + LOGIN_WAITS_S[min(self._refusals, len(LOGIN_WAITS_S)) - 1]

    def _forget_closed(self) -> None:
        if self._closing:
            self._closing = {feed: since_s for feed, since_s in self._closing.items() if not feed.has_ended}

    def _drop(self, feed: Feed) -> None:
        feed.close(0)
        self._closing[feed] = time.monotonic()
