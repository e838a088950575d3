"""Gathers the frames of each sighting in a source."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from streamsr.config.methods import Methods
from streamsr.core.frame import Frame
from streamsr.core.geometry import inverse
from streamsr.events import TextEvent
from streamsr.inference.ppocr import PPOCR
from streamsr.pipeline import Pipeline
from streamsr.render.comparison import Colour
from streamsr.sightings.line import Line
from streamsr.track.grid import Grid
from streamsr.track.window import Window

NEARER = 1.2
"""A line's colour is taken again when it has grown by this much."""


def sightings(
    frames: Iterable[Frame], min_confidence: float, second_reader: PPOCR | None, methods: Methods
) -> Iterator[tuple[TextEvent, Window, Colour | None]]:
    """As each sighting ends: its last event, but with the time of its first, and its window and colour, laid level."""
    lines: dict[str, Line] = {}
    began_s: dict[str, float] = {}
    colours: dict[Line, tuple[Grid, float, Colour]] = {}
    pipeline = Pipeline(min_confidence, second_reader, methods=methods, on_reading=lines.__setitem__, thorough=True)

    def colour_of(line: Line) -> Colour | None:
        """It is on the line's present grid. The first frames are used if possible, as the last may be half hidden."""
        track = line.track
        grid, growth, colour = colours.get(line) or (None, 0.0, None)
        if track.frame and (grid is not track.window.grid or track.growth > NEARER * growth):
            grid, colour = track.window.grid, Colour.of(track.frame, track.pose, track.window.grid, track.plane)
            colours[line] = grid, track.growth, colour
        return colour if grid is track.window.grid else None

    def watched() -> Iterator[Frame]:
        for frame in frames:
            yield frame
            for line in pipeline.lines:
                colour_of(line)
            for line in colours.keys() - {*pipeline.lines, *lines.values()}:
                del colours[line]

    for event in pipeline.run(watched()):
        began_s.setdefault(event.id, event.pts)
        if event.type == "text.end":
            line = lines.pop(event.id)
            (grid, to_old), colour = Grid.around(line.track.line), colour_of(line)
            window = line.track.window.copied(grid, inverse(to_old))
            yield replace(event, pts=began_s.pop(event.id)), window, colour and colour.moved(grid, to_old)
