"""Gathers the evidence for a camera's sightings: their pictures and their placements."""

import base64
from collections.abc import Sequence

import cv2
import numpy as np

from streamsr.core.evidence import Crops, Evidence
from streamsr.core.frame import Frame
from streamsr.core.geometry import Pixels, inverse, resizing, to_pixels
from streamsr.core.zones import Area
from streamsr.events import TextEvent
from streamsr.pipeline import Pipeline
from streamsr.sightings.blocks import Placer
from streamsr.sightings.line import Line

SCENE_PX, SCENE_QUALITY = 320, 55
RIM_CELLS, FRAME_ZOOM, FRAME_PX = 8, 3, 1200
ZONES_EVERY_S = 0.15


def jpeg(luma: Pixels, area: Area, longest_px: int, quality: int) -> str:
    """The picture, shrunk, with its masks black."""
    rows, columns = luma.shape
    scale = min(1.0, longest_px / max(rows, columns))
    step = max(1, int(0.5 / scale))  # Averaging every pixel would cost more than decoding them.
    size = max(1, round(scale * columns)), max(1, round(scale * rows))
    small = cv2.resize(luma[::step, ::step], size, interpolation=cv2.INTER_AREA)
    area.blacken_masks(small, resizing(size[0] / columns, size[1] / rows))
    return _encoded(".jpg", small, cv2.IMWRITE_JPEG_QUALITY, quality)


class EvidenceCollector:
    """This gathers what a worker reports beside its events: their pictures, and their placements."""

    def __init__(self, zone_names: Sequence[str]) -> None:
        self._placer, self._has_zones = Placer(zone_names), len(zone_names) > 1
        self._read: dict[str, Line] = {}
        self._placed_s = 0.0

    def on_reading(self, sighting: str, line: Line) -> None:
        self._read[sighting] = line

    def evidence(self, pipeline: Pipeline, frame: Frame, events: Sequence[TextEvent]) -> Evidence | None:
        """Returns what is new, after the pipeline has had this frame."""
        read, self._read = self._read, {}
        told = {event.id for event in events if event.type != "text.end"}
        placements = {}
        if told or (self._has_zones and frame.pts_s - self._placed_s >= ZONES_EVERY_S):
            self._placed_s = frame.pts_s
            placements = self._placer.changes(pipeline.sightings.with_just_ended(), told, pipeline.area, frame)
        crops = {sighting: one for sighting in told if (one := _crops(read[sighting], frame, pipeline.area))}
        scene = jpeg(frame.luma, pipeline.area, SCENE_PX, SCENE_QUALITY) if crops else ""
        return Evidence(placements, crops, scene) if placements or crops else None


def _crops(line: Line, frame: Frame, area: Area) -> Crops | None:
    """What the readers saw, beside the best of the frames that it was made from. Both have one stretch of greys."""
    if not (image := line.reader.image):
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
    to_grid, sharp_image = inverse(line.track.pose), image.sharp.copy()
    area.blacken_masks(large, resizing(zoom, zoom) @ to_grid)
    area.blacken_masks(sharp_image, to_grid)
    large = large[zoom * rows.start : zoom * rows.stop, zoom * columns.start : zoom * columns.stop]
    pictures = (to_pixels((one - low) * 255 / (high - low)) for one in (large, sharp_image[rows, columns]))
    single, sharp = (_encoded(".png", picture, cv2.IMWRITE_PNG_COMPRESSION, 4) for picture in pictures)
    corners = (line.track.box.corners(0.5) + 0.5) / frame.luma.shape[::-1]
    return Crops(single, sharp, corners.round(4).tolist())


def _encoded(kind: str, picture: cv2.typing.MatLike, *options: int) -> str:
    return base64.b64encode(cv2.imencode(kind, picture, options)[1].tobytes()).decode()
