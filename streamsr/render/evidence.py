"""Gathers the evidence for a camera's sightings: their pictures and their placements."""

import base64
from collections.abc import Sequence

import cv2
import numpy as np

from streamsr.core.evidence import Crops, Evidence
from streamsr.core.frame import Frame
from streamsr.core.geometry import Matrix, Pixels, apply, inverse, magnification, resizing, similarity, to_pixels
from streamsr.core.zones import Area
from streamsr.events import TextEvent
from streamsr.pipeline import Pipeline
from streamsr.sightings.blocks import Placer
from streamsr.sightings.line import Line

SCENE_PX, SCENE_QUALITY = 960, 55
RIM_CELLS, FRAME_ZOOM, FRAME_PX = 8, 3, 1200
ZONES_EVERY_S = 0.15


def jpeg(frame: Frame, area: Area, longest_px: int, quality: int) -> str:
    """Returns the picture, shrunk and then converted to colour, with its masks black."""
    rows, columns = frame.luma.shape
    scale = min(1.0, longest_px / max(rows, columns))
    size = max(1, round(scale * columns)), max(1, round(scale * rows))
    small = frame.colour(slice(None), slice(None), size)
    area.blacken_masks(small, resizing(size[0] / columns, size[1] / rows))
    return _encoded(".jpg", small, cv2.IMWRITE_JPEG_QUALITY, quality)


def pictures_of(line: Line, frame: Frame, area: Area) -> tuple[Crops, str] | None:
    """Returns a line's crops and its scene, from a frame that shows it."""
    crops = _crops(line, frame, area)
    return (crops, jpeg(frame, area, SCENE_PX, SCENE_QUALITY)) if crops else None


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
        # A fast vehicle may have left by the time that its plate is published.
        left_s = min((read[one].track.seen_s for one in told if not read[one].visible), default=frame.pts_s)
        shown = next((one for one in pipeline.recent if one.pts_s >= left_s), frame)
        crops = {sighting: one for sighting in told if (one := _crops(read[sighting], shown, pipeline.area))}
        scene = jpeg(shown, pipeline.area, SCENE_PX, SCENE_QUALITY) if crops else ""
        return Evidence(placements, crops, scene) if placements or crops else None


def _crops(line: Line, frame: Frame, area: Area) -> Crops | None:
    """Returns what the readers saw, beside the line in one frame. A reconstruction takes its hues from that frame.

    If the frame does not show the line, the best observation stands in for it, and both pictures are grey.
    """
    if not (image := line.reader.image):
        return None
    track, grid = line.track, line.track.window.grid
    rows, columns = grid.rimmed(RIM_CELLS)
    zoom = max(1, min(FRAME_ZOOM, FRAME_PX // grid.shape[1]))
    size = columns.stop - columns.start, rows.stop - rows.start
    large_size, from_large = (zoom * size[0], zoom * size[1]), resizing(1 / zoom, 1 / zoom)
    from_crop = similarity(columns.start, rows.start)
    is_shown = track.born_s <= frame.pts_s and (line.visible or frame.pts_s <= track.seen_s)
    at_s = frame.pts_s if is_shown else track.seen_s
    to_frame = similarity(*track.motion.shift(at_s - track.seen_s)) @ track.pose @ from_crop
    sharp = to_pixels(image.sharp[rows, columns])
    if is_shown:
        single = _own_pixels(frame, to_frame @ from_large, large_size)
    else:
        best = track.window.best
        single = _sampled(best.pixels, inverse(best.fit.to_grid) @ from_crop @ from_large, large_size)
    if is_shown and not track.plane:
        hues = cv2.cvtColor(frame.warped(to_frame, size), cv2.COLOR_BGR2YCrCb)
        hues[..., 0] = sharp
        sharp = np.asarray(cv2.cvtColor(hues, cv2.COLOR_YCrCb2BGR), np.uint8)
    single, sharp = _stretched(single), _stretched(sharp)
    area.blacken_masks(single, inverse(to_frame @ from_large))
    area.blacken_masks(sharp, inverse(to_frame))
    corners = (track.box_at(at_s).corners(0.5) + 0.5) / frame.luma.shape[::-1]
    single_png, sharp_png = (_encoded(".png", picture, cv2.IMWRITE_PNG_COMPRESSION, 4) for picture in (single, sharp))
    return Crops(single_png, sharp_png, corners.round(4).tolist())


def _own_pixels(frame: Frame, to_frame: Matrix, size: tuple[int, int]) -> Pixels:
    """Returns a crop in colour. Where it is enlarged, each of the frame's pixels stays a square."""
    if magnification(to_frame) >= 1:
        return frame.warped(to_frame, size)
    corners = apply(to_frame, np.array([[0.0, 0], [size[0], 0], size, [0, size[1]]]))
    left, top = np.floor(corners.min(axis=0)).astype(int).tolist()
    right, bottom = np.ceil(corners.max(axis=0)).astype(int).tolist()
    part = frame.warped(similarity(left, top), (right - left + 1, bottom - top + 1))
    return _sampled(part, similarity(-left, -top) @ to_frame, size)


def _sampled(picture: Pixels, to_picture: Matrix, size: tuple[int, int]) -> Pixels:
    flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    return np.asarray(cv2.warpAffine(picture, to_picture[:2], size, None, flags, cv2.BORDER_REPLICATE), np.uint8)


def _stretched(picture: Pixels) -> Pixels:
    """Spreads the levels, so that faint text can be seen. All the channels get one stretch, which keeps the hues."""
    low, high = np.percentile(picture[::2, ::2], (1, 99)).tolist()
    low, high = max(low - 0.2 * (high - low) - 2, 0), min(high + 0.2 * (high - low) + 2, 255)
    return np.asarray(cv2.LUT(picture, to_pixels((np.arange(256) - low) * 255 / (high - low))), np.uint8)


def _encoded(kind: str, picture: cv2.typing.MatLike, *options: int) -> str:
    return base64.b64encode(cv2.imencode(kind, picture, options)[1].tobytes()).decode()
