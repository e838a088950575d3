"""Gathers the evidence for a camera's sightings: their pictures, their zones and their blocks."""

import base64
from collections import defaultdict
from collections.abc import Sequence

import cv2
import numpy as np

from streamsr.core.evidence import Crops, Evidence, Placement
from streamsr.core.frame import Frame
from streamsr.core.geometry import Pixels, resizing, to_pixels
from streamsr.events import TextEvent
from streamsr.pipeline import Pipeline
from streamsr.sightings.line import Line

SCENE_PX, SCENE_QUALITY = 320, 55
RIM_CELLS, FRAME_ZOOM, FRAME_PX = 8, 3, 1200
ZONES_EVERY_S = 0.15


def jpeg(luma: Pixels, longest_px: int, quality: int) -> str:
    rows, columns = luma.shape
    scale = min(1.0, longest_px / max(rows, columns))
    step = max(1, int(0.5 / scale))  # Averaging every pixel would cost more than decoding them.
    size = max(1, round(scale * columns)), max(1, round(scale * rows))
    small = cv2.resize(luma[::step, ::step], size, interpolation=cv2.INTER_AREA)
    return _encoded(".jpg", small, cv2.IMWRITE_JPEG_QUALITY, quality)


class Witness:
    def __init__(self, zone_names: Sequence[str]) -> None:
        self._zone_names = zone_names
        self._read: dict[str, Line] = {}
        self._placed: dict[str, Placement] = {}
        self._blocks: dict[str, str] = {}
        self._zoned_s = 0.0

    def on_reading(self, sighting: str, line: Line) -> None:
        self._read[sighting] = line

    def evidence(self, pipeline: Pipeline, frame: Frame, events: Sequence[TextEvent]) -> Evidence | None:
        """What is new, after the pipeline has had this frame."""
        read, self._read = self._read, {}
        told = {event.id: event.block for event in events if event.type != "text.end"}
        self._blocks |= told
        placements = {}
        if told or (len(self._zone_names) > 1 and frame.pts_s - self._zoned_s >= ZONES_EVERY_S):
            self._zoned_s, placements = frame.pts_s, self._place(pipeline, pipeline.sighted() | read, frame, told)
        for event in events:
            if event.type == "text.end":
                self._placed.pop(event.id, None)
                self._blocks.pop(event.id, None)
        crops = {sighting: one for sighting in told if (one := _crops(read[sighting], frame))}
        scene = jpeg(frame.luma, SCENE_PX, SCENE_QUALITY) if crops else ""
        return Evidence(placements, crops, scene) if placements or crops else None

    def _place(
        self, pipeline: Pipeline, lines: dict[str, Line], frame: Frame, told: dict[str, str]
    ) -> dict[str, Placement]:
        blocks: dict[str, list[str]] = defaultdict(list)
        for sighting in lines:
            blocks[self._blocks[sighting]].append(sighting)
        changed, news = {}, set(told.values())
        for block, members in blocks.items():
            if block not in news and len(self._zone_names) < 2:
                continue
            boxes = {sighting: lines[sighting].track.box_at(frame.pts_s) for sighting in members}
            across = {sighting: boxes[members[0]].offset_of(box)[1] for sighting, box in boxes.items()}
            order = sorted(members, key=across.__getitem__)
            for sighting, box in boxes.items():
                seen = lines[sighting].track.box if lines[sighting].lost else box
                placement = Placement(
                    [self._zone_names[k] for k in pipeline.area.zones_at(seen)],
                    order,
                    frame.index,
                    round(frame.pts_s, 3),
                    (seen.corners() + 0.5).round(1).tolist(),
                )
                before = self._placed.get(sighting)
                if sighting in told or not before or before.zones != placement.zones:
                    changed[sighting] = self._placed[sighting] = placement
        return changed


def _crops(line: Line, frame: Frame) -> Crops | None:
    """What the readers saw, beside the best of the frames that it was made from. Both have one stretch of greys."""
    if not (image := line.examiner.image):
        return None
    window = line.track.window
    rows, columns = window.grid.rimmed(RIM_CELLS)
    low, high = np.percentile(window.mean()[rows, columns], (1, 99)).tolist()
    low, high = low - 0.2 * (high - low) - 2, high + 0.2 * (high - low) + 2
    best, (height, width) = window.best, window.grid.shape
    zoom = max(1, min(FRAME_ZOOM, FRAME_PX // width))
    greys = (best.pixels.astype(np.float32) - best.fit.offset) / best.fit.gain
    to_large = (resizing(zoom, zoom) @ best.fit.to_grid)[:2]
    large = cv2.warpAffine(
        greys, to_large, (zoom * width, zoom * height), None, cv2.INTER_NEAREST, cv2.BORDER_REPLICATE
    )
    large = large[zoom * rows.start : zoom * rows.stop, zoom * columns.start : zoom * columns.stop]
    pictures = (to_pixels((one - low) * 255 / (high - low)) for one in (large, image.sharp[rows, columns]))
    single, sharp = (_encoded(".png", picture, cv2.IMWRITE_PNG_COMPRESSION, 4) for picture in pictures)
    corners = (line.track.box.corners(0.5) + 0.5) / frame.luma.shape[::-1]
    return Crops(single, sharp, corners.round(4).tolist())


def _encoded(kind: str, picture: cv2.typing.MatLike, *options: int) -> str:
    return base64.b64encode(cv2.imencode(kind, picture, options)[1].tobytes()).decode()
