"""Registers a window again as Donaldson and Myers do: by translation alone, from all pairs of its observations."""

from dataclasses import replace

import cv2
import numpy as np

from streamsr.baselines.shifts import all_pairs
from streamsr.core.geometry import Matrix, apply, inverse, similarity
from streamsr.track.grid import STRAIGHT
from streamsr.track.window import Observation, Window

REACH_PX = 2
MAX_SLIP_PX = 0.75
"""An observation is left out if, turned or scaled as it is, no translation brings the line's ends this near."""


def by_all_pairs(window: Window) -> Window:
    """The tracker's fits only say which whole pixels to compare, and where the result lies as a whole."""
    box, newest = window.grid.box, window.observations[-1]
    ends = box.corners() - (box.x, box.y)

    def outline(seen: Observation) -> Matrix:
        """The box's corners about its centre, in the observation's pixels."""
        return np.asarray(ends @ inverse(seen.fit.to_grid)[:2, :2].T)

    kept = [seen for seen in window.observations if np.abs(outline(seen) - outline(newest)).max() < MAX_SLIP_PX]
    centres = np.array([apply(inverse(seen.fit.to_grid), np.array([box.x, box.y])) for seen in kept])
    whole = centres.round()
    width, height = (2 * (np.ceil(np.abs(outline(newest)).max(axis=0)).astype(int) + 1 + REACH_PX) + 1).tolist()
    crops = [cv2.getRectSubPix(seen.pixels, (width, height), at) for seen, at in zip(kept, whole.tolist(), strict=True)]
    places = whole + all_pairs(crops, REACH_PX) + (centres - whole).mean(axis=0)
    shape = np.eye(3)
    shape[:2, :2] = np.mean([seen.fit.to_grid[:2, :2] for seen in kept], axis=0)
    fits = (
        replace(seen.fit, to_grid=similarity(box.x, box.y) @ shape @ similarity(-x, -y), bend=STRAIGHT)
        for seen, (x, y) in zip(kept, places.tolist(), strict=True)
    )
    return Window.of(window.grid, (replace(seen, fit=fit) for seen, fit in zip(kept, fits, strict=True)))
