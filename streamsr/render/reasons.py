"""Finds why a line has not been published, from the pipeline's decisions and from the line's own pixels."""

from typing import Literal

import cv2
import numpy as np

from streamsr.core.view import Reason
from streamsr.pipeline import Pipeline
from streamsr.sightings.association import RIVAL_READS
from streamsr.sightings.line import Line
from streamsr.sightings.state import State

TEXT_CONFIDENCE, TEXT_LENGTH, TEXT_SCORE = 0.02, 4, 0.86
"""What reads worse and shorter than this, and has a lower score from the detector, is seldom text at all."""
WORD_CAPS = 3
"""The score alone does not tell a shorter line from a person or a wheel."""
BRIEF_HITS, FEW_OFFSETS, STILL_PX, SMALL_PX = 8, 3, 5.5, 4.0
BLURRED_CAPS, BLURRED_PX = 0.35, 2.4
"""Blur makes an edge wider than both of these. In sharp text it is about 0.2 heights wide, or 2 pixels if small."""
FAINT_GREYS = 30
CLEAR_PX, UNKNOWN_BELOW = 9.0, 0.5
"""Sharp text of this height reads with more confidence than this, if the readers know its characters."""


def is_text(line: Line) -> bool:
    """Returns whether a line is worth a mark. Text may be too blurred to give any reading."""
    reading = line.reading
    if reading.confidence >= TEXT_CONFIDENCE or len(reading.text) >= TEXT_LENGTH:
        return True
    window = line.track.window
    return _looks_like_words(line) and _contrast(window.mean()[window.grid.core]) >= FAINT_GREYS


def why_unpublished(line: Line, pipeline: Pipeline) -> Reason | Literal["reading"]:
    track = line.track
    if line in pipeline.clock_lines:
        return "camera clock"
    if pipeline.sightings.is_piece(line):
        return "partly hidden"
    is_sure = line.reading.confidence >= pipeline.min_confidence
    if line.state is State.TENTATIVE and line.reader.reads <= RIVAL_READS:
        return "reading"
    if line.is_cut:
        return "cut by the edge"
    if not line.visible and (is_sure or track.hits < BRIEF_HITS):
        return "too brief"
    return "reading" if is_sure else _fault_of_picture(line)


def _fault_of_picture(line: Line) -> Reason:
    window, height_px = line.track.window, line.track.best_height_px
    if window.offsets < FEW_OFFSETS and height_px < STILL_PX:
        return "no motion to fuse"
    if height_px < SMALL_PX:
        return "too small"
    greys = cv2.GaussianBlur(window.mean(), (0, 0), 0.7)[window.grid.core]
    contrast = _contrast(greys)
    edge_cells = contrast / (float(np.percentile(np.hypot(*np.gradient(greys)), 98)) + 1e-6)
    if edge_cells > max(BLURRED_CAPS * window.grid.box.height, BLURRED_PX * window.pixel_cells):
        return "too blurred"
    if contrast < FAINT_GREYS:
        return "too faint"
    is_clear = height_px >= CLEAR_PX and _looks_like_words(line)
    return "unknown characters" if is_clear and line.reading.confidence < UNKNOWN_BELOW else "unsure"


def _looks_like_words(line: Line) -> bool:
    return line.reader.score >= TEXT_SCORE and line.track.box.length >= WORD_CAPS * line.track.box.height


def _contrast(greys: np.ndarray) -> float:
    return float(np.ptp(np.percentile(greys, (2, 98))))
