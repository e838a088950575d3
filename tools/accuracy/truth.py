"""Clips with known text: simulated scenes, and video files with labels beside them."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from streamsr.core.frame import Frame
from streamsr.core.geometry import Box, Pixels
from streamsr.events import TextEvent
from streamsr.simulate.scene import Placed, Scene
from streamsr.video.decode import Video
from streamsr.video.source import locate


@dataclass(frozen=True, eq=False)
class TrueLine:
    text: str
    frames: range
    box: Callable[[int], Box]
    height_px: float
    """Of its capitals. A label's box may be taller."""

    def capitals(self, frame: int) -> Box:
        return replace(self.box(frame), height=self.height_px)

    def holds(self, box: Box, frame: int) -> bool:
        """Whether something found at that box, in that frame, is on this line."""
        if frame not in self.frames:
            return False
        true = self.box(frame)
        along, across = true.offset_of(box)
        return abs(along) < true.length / 2 + 0.2 * true.height and abs(across) < 0.7 * true.height


@dataclass(frozen=True)
class Clip:
    frames: Iterable[Frame]
    lines: list[TrueLine]


def simulated(scene: Scene, pictures: list[Pixels]) -> Clip:
    def box(placed: Placed, on_sign: Box, frame: int) -> Box:
        return on_sign.mapped(scene.motion(frame) @ placed.pose(frame))

    lines = [
        TrueLine(
            line.text,
            placed.frames[: len(pictures) - placed.frames.start],
            partial(box, placed, line.box),
            placed.height_px,
        )
        for placed in scene.signs
        for line in placed.sign.lines
    ]
    return Clip([Frame(picture, index, index / 25) for index, picture in enumerate(pictures)], lines)


def box_of(corners: np.ndarray) -> Box:
    (x, y), (dx, dy) = corners.mean(axis=0) - 0.5, corners[1] - corners[0]
    return Box(x, y, math.hypot(dx, dy), math.dist(corners[0], corners[3]), math.atan2(dy, dx))


def _along_path(path: np.ndarray, frame: int) -> Box:
    return box_of(np.array([np.interp(frame, path[:, 0], column) for column in path[:, 1:].T]).reshape(4, 2))


def labelled(labels: Path) -> Clip:
    """From {"clip": FILE, "lines": [{"text": TEXT, "path": [[FRAME, X0, Y0, ... X3, Y3], ...]}, ...]}.

    A line may also give the "height" of its capitals.
    """
    table = json.loads(labels.read_text(encoding="utf-8-sig"))

    def frames() -> Iterator[Frame]:
        with Video(locate(str(labels.parent / table["clip"]))) as video:
            yield from video

    def true(line: dict) -> TrueLine:
        path = np.array(line["path"])
        seen, box = range(int(path[0, 0]), int(path[-1, 0]) + 1), partial(_along_path, path)
        return TrueLine(line["text"], seen, box, line.get("height", box(seen.start).height))

    return Clip(frames(), [true(line) for line in table["lines"] if not line.get("ignore")])


def assign(events: list[TextEvent], lines: list[TrueLine]) -> dict[TrueLine | None, list[str]]:
    """The text of each new sighting and each update, under the line where it began. Strays are under None."""
    assigned, owners = defaultdict(list), {}
    for event in events:
        if event.type == "text.new":
            box = box_of(np.array(event.polygon))
            owners[event.id] = next((line for line in lines if line.holds(box, event.frame)), None)
        if event.type != "text.end":
            assigned[owners[event.id]].append(event.text)
    return assigned
