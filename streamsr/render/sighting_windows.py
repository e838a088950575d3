"""Gathers the frames of each sighting in a source."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from streamsr.config.methods import Methods
from streamsr.core.frame import Frame
from streamsr.core.geometry import inverse
from streamsr.events import TextEvent
from streamsr.inference.ppocr import PPOCR
from streamsr.pipeline import Pipeline
from streamsr.sightings.line import Line
from streamsr.track.grid import Grid
from streamsr.track.window import Window


def sightings(
    frames: Iterable[Frame], min_confidence: float, second_reader: PPOCR | None, methods: Methods
) -> Iterator[tuple[TextEvent, Window]]:
    """As each sighting ends: its last event, but with the time of its first, and its window, laid level."""
    lines: dict[str, Line] = {}
    began_s: dict[str, float] = {}
    for event in Pipeline(
        min_confidence, second_reader, methods=methods, on_reading=lines.__setitem__, thorough=True
    ).run(frames):
        began_s.setdefault(event.id, event.pts)
        if event.type == "text.end":
            track = lines.pop(event.id).track
            grid, to_old = Grid.around(track.line)
            yield replace(event, pts=began_s.pop(event.id)), track.window.copied(grid, inverse(to_old))
