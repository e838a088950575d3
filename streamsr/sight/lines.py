"""The lines in view: which detections start one, and which lines are one and the same."""

from collections.abc import Iterator

from streamsr.detect.net import Detection
from streamsr.geometry import Box
from streamsr.sight.examine import Examiner, Nets, Stats
from streamsr.sight.line import Line
from streamsr.track.track import Track
from streamsr.video.frame import Frame

MAX_LINES = 256
MAX_LOOKS = 16
"""In one frame. The rest wait for the next."""
RIVAL_EVERY_S = 1.0
LONGER_CAPS = 0.7


def _is_longer(box: Box, other: Box) -> bool:
    return box.length > other.length + LONGER_CAPS * box.height


class Lines:
    def __init__(self, nets: Nets, stats: Stats) -> None:
        self._nets, self._stats = nets, stats
        self._lines: list[Line] = []

    def __iter__(self) -> Iterator[Line]:
        return iter(self._lines)

    def __len__(self) -> int:
        return len(self._lines)

    def follow(self, frame: Frame) -> None:
        """Move every line on to the frame, and look at those that are due."""
        self._lines = [line for line in self._lines if not line.is_gone(frame.pts_s)]
        for line in self._lines:
            line.follow(frame)
        urgency = {line: line.urgency(frame.pts_s) for line in self._lines}
        for line in sorted(urgency, key=urgency.__getitem__, reverse=True)[:MAX_LOOKS]:
            if urgency[line] >= 1 and line in self._lines:
                line.look(frame.pts_s)
                self._drop_doubles(line, frame.pts_s)

    def finish(self, now_s: float) -> None:
        for line in self._lines.copy():
            if line.unread and not line.lost and line in self._lines:
                line.look(now_s, last=True)
                self._drop_doubles(line, now_s)

    def admit(self, detections: list[Detection], frame: Frame) -> None:
        """Start a line at each detection that is new, or that shows more of a line than we hold."""
        if not detections:
            return
        held = [(line, line.track.box_at(frame.pts_s)) for line in self._lines if not line.track.misses > 1]
        for found in sorted(detections, key=lambda found: -found.score * found.box.length):
            same = [(line, box) for line, box in held if box.cover(found.box) > 0.3 or found.box.cover(box) > 0.6]
            if any(
                found.box.length < box.length + 1.3 * box.height or frame.pts_s - line.rivalled_s < RIVAL_EVERY_S
                for line, box in same
            ):
                continue
            if not self._make_room():
                return
            for line, _ in same:
                line.rivalled_s = frame.pts_s
            track = Track(found.box, frame)
            if track.window:
                self._lines.append(Line(Examiner(track, found.dark, self._nets, self._stats)))
                held.append((self._lines[-1], found.box))

    def _make_room(self) -> bool:
        if len(self._lines) >= MAX_LINES:
            idle = next((line for line in self._lines if not (line.track.fusing or line.verdict.text)), None)
            if idle is None:
                return False
            self._lines.remove(idle)
        return True

    def _drop_doubles(self, line: Line, now_s: float) -> None:
        """Of two lines on the same text keep the longer, or else the older."""
        if line.lost or not line.verdict.text:
            return
        box = line.track.box_at(now_s)
        for other in self._lines.copy():
            if other is line or other.track.misses or not other.examiner.looks:
                continue
            other_box = other.track.box_at(now_s)
            if max(box.cover(other_box), other_box.cover(box)) < 0.6:
                continue
            older = line.track.born_s < other.track.born_s and not _is_longer(other_box, box)
            if older or _is_longer(box, other_box) or not other.verdict.text:
                self._lines.remove(other)
            else:
                self._lines.remove(line)
                return
