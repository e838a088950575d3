"""One line of text, tracked through the frames."""

import math
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from streamsr.core.frame import Frame
from streamsr.core.geometry import Box, Image, Matrix, Pixels, inverse, magnification, resizing, similarity, translated
from streamsr.core.kernel import kernel
from streamsr.track.cut import cut
from streamsr.track.grid import CAP_CELLS, END_CELLS, STRAIGHT, Grid, moved_bend
from streamsr.track.motion import Motion
from streamsr.track.register import Fit, register
from streamsr.track.residuals import ResidualMonitor
from streamsr.track.window import Window

STILL_PX_PER_S, SAME_GREYS = 0.5, 6
SEARCH_PX, FIRST_SEARCH_PX, FIRST_SEARCH_CAPS = 12, 28, 5.5
"""How far a line is sought from its predicted place. While its velocity is unknown, it is sought further."""
SEARCH_SHRINK, SEARCH_STEPS = 2, (8, 40)
"""The search runs on the grid shrunk by this factor, over at least and at most so many steps each way."""
MAY_CHANGE_S, UNALIASED_PX = 0.1, 7
"""A text may change between frames this far apart. From this height, one frame is enough to show that."""
NEARNESS = 5
"""An observation weighs this power of its size. One from further away is blurrier on the grid, and dulls the rest."""
CLARITY, USUAL_CONTRAST = 4, 0.92
"""It also weighs this power of its contrast, where that is below this share of the usual."""
FADING_WEIGHT = 0.2
"""One in which a character may have begun to change weighs this much, or the mean would follow the change."""


def clearest_plane(frame: Frame, box: Box) -> int:
    """Luma, unless the line stands out twice as well in a plane of chroma, which is coarser."""
    size = round(CAP_CELLS / 2 * box.length / box.height) + 1, CAP_CELLS // 2
    planes = cv2.cvtColor(frame.warped(box.crop_to_picture(size[1], size), size), cv2.COLOR_BGR2YCrCb)
    luma, red, blue = planes.std(axis=(0, 1)).tolist()
    return int(np.argmax([2 * luma, blue, red]))


@kernel("f8(f8[:, ::1], f8[:, ::1], f8[:, ::1], f8[:, ::1])")
def _correct(guess: Matrix, expected: Matrix, found: Matrix, pose: Matrix) -> float:
    """Makes `pose` equal to guess @ expected @ inverse(found). Returns its size, over that of the guess."""
    a, b, c, d = found[0, 0], found[0, 1], found[1, 0], found[1, 1]
    area = a * d - b * c
    for row in range(3):
        u = guess[row, 0] * expected[0, 0] + guess[row, 1] * expected[1, 0]
        v = guess[row, 0] * expected[0, 1] + guess[row, 1] * expected[1, 1]
        w = guess[row, 0] * expected[0, 2] + guess[row, 1] * expected[1, 2] + guess[row, 2]
        pose[row, 0], pose[row, 1] = (u * d - v * c) / area, (v * a - u * b) / area
        pose[row, 2] = w - pose[row, 0] * found[0, 2] - pose[row, 1] * found[1, 2]
    return math.sqrt(abs((expected[0, 0] * expected[1, 1] - expected[0, 1] * expected[1, 0]) / area))


@cache
def _distance_costs(reach: int) -> Image:
    squares = np.linspace(-1, 1, 2 * reach + 1, dtype=np.float32) ** 2
    return np.asarray(0.15 * np.sqrt(squares + squares[:, None]), np.float32)


class _Match(NamedTuple):
    pixels: Pixels
    fit: Fit
    pose: Matrix


class Track:
    """A track holds a line's motion, its place in the last frame that showed it, and its window of observations."""

    def __init__(self, box: Box, frame: Frame, height_cells: int = CAP_CELLS, plane: int = 0) -> None:
        """Starts at a box whose centre is in the frame. It is tracked and fused in this plane of each frame."""
        self.plane = plane
        grid, self.pose = Grid.around(box, height_cells)
        """The transform from the grid to the last frame that showed the line."""
        self.window, self.motion = Window(grid), Motion()
        self.line = grid.box
        self.born_s = self.seen_s = frame.pts_s
        self.seen_index, self._predicted = frame.index, (math.nan, self.box, self.box)
        self.frame: Frame | None = frame
        """The last frame that showed the line. Only a track that is fusing keeps it."""
        self.hits = self.misses = 0
        """How many later frames showed the line, and how many in a row have not."""
        self.changed_at: Box | None = None
        """Where the line is, if a frame since the last that showed it was refused for a change to only a part of it."""
        self._first_pose, self._first_size = self.pose, magnification(self.pose)
        self._residuals = ResidualMonitor()
        self._last_pixels: Pixels | None = None
        self._bend, self._gain, self._offset = STRAIGHT, 1.0, 0.0
        self._usual_gain = 1.0
        if first := cut(frame.plane(self.plane), self.pose, grid.shape):
            pixels, to_grid = first
            fit = Fit(to_grid, STRAIGHT, 1.0, 0.0, 0.05, 0.0, 0.0, np.zeros(0))
            self.window.add(pixels, fit, 1.0)

    @property
    def line(self) -> Box:
        """The best estimate of the line's box on the grid."""
        return self._line

    @line.setter
    def line(self, line: Box) -> None:
        self._line, self.box = line, line.mapped(self.pose)
        """`box` is where in the picture the line was last seen."""

    def box_at(self, pts_s: float) -> Box:
        """The line's predicted place."""
        if pts_s == self.seen_s:
            return self.box
        if self._predicted[0] != pts_s or self._predicted[1] is not self.box:
            self._predicted = pts_s, self.box, self.box.shifted(*self.motion.shift(pts_s - self.seen_s))
        return self._predicted[2]

    @property
    def growth(self) -> float:
        """The line's size now, over its size at first."""
        return magnification(self.pose) / self._first_size

    @property
    def evidence(self) -> float:
        """How much has been seen of the line, in observations like its first."""
        return float(self.window.added * max(self.growth, 1) ** NEARNESS)

    @property
    def best_height_px(self) -> float:
        """The line's height in the observations that weigh most. They are averaged down to about 12 pixels."""
        return self.line.height / self.window.pixel_cells

    @property
    def suspects_change(self) -> bool:
        return self._residuals.suspects_change

    def has_room(self, line: Box, caps: float) -> bool:
        """Whether any observation shows the whole of a box on the grid, and so many heights beyond each end."""
        return any(seen.shows(line, caps) for seen in reversed(self.window.observations))

    def update(self, frame: Frame, fusing: bool = True, near: Box | None = None) -> bool:
        """Finds the line in the next frame, at its predicted place or else `near` a detection that matches it.

        If it is `fusing`, the observation joins the window. Otherwise the line is only checked for change.
        """
        elapsed_s = 0 if frame.jolted else frame.pts_s - self.seen_s
        if not (fusing or self.suspects_change or self.misses) and self._is_as_it_was(frame):
            self._move(self.pose, frame, elapsed_s, fusing)
            return True
        guess = translated(self.pose, *self.motion.shift(elapsed_s))
        if near:
            zoom = similarity(near.x, near.y, near.length / self.box.length)
            guess = zoom @ similarity(-self.box.x, -self.box.y) @ self.pose
        found = self._find(frame, guess, fusing)
        may_differ = elapsed_s > MAY_CHANGE_S and self.box.height >= UNALIASED_PX
        if (
            not found
            or (may_differ and not self._residuals.could_be_unchanged(found.fit))
            or not self._residuals.accept(found.fit, fusing, self.box.height >= self.window.grid.box.height)
        ):
            self.misses += not near
            if found and not near and self._residuals.is_local(found.fit):
                self.changed_at = self.line.mapped(found.pose)
            return False
        (pixels, fit, pose), before = found, self.box
        self._move(pose, frame, elapsed_s, fusing)
        self._last_pixels, self._bend, self._gain, self._offset = pixels, fit.bend, fit.gain, fit.offset
        self._usual_gain += 0.15 * (fit.gain - self._usual_gain)
        if fusing:
            nearness = min(magnification(pose), 1.0) / min(self._first_size, 1.0)
            soundness = min(1.0, (self._residuals.usual + 0.02) / (fit.residual + 0.02))
            clarity = min(1.0, fit.gain / self._usual_gain / USUAL_CONTRAST)
            fade = FADING_WEIGHT if self._residuals.is_fading else 1
            self.window.step_cells = abs(before.offset_of(self.box)[0]) / magnification(pose)
            self.window.add(pixels, fit, nearness**NEARNESS * soundness * clarity**CLARITY * fade)
        return True

    def carry_on(self, earlier: "Track") -> None:
        """This track shows the next text of an earlier one, which changed in place and may still be fading."""
        self._residuals.carry_on(earlier._residuals)
        self.window.discount(FADING_WEIGHT)
        self.motion.velocity = earlier.motion.velocity

    def miss(self) -> None:
        """Counts a frame in which the line may not be sought."""
        self.misses, self.changed_at = self.misses + 1, None

    def first_shown_s(self, recent: Iterable[Frame]) -> float:
        """When the line appeared, as far as the recent frames tell. It may have been there before it was detected."""
        earlier = [frame for frame in recent if frame.pts_s < self.born_s]
        return self._shown_until_s(reversed(earlier), self._first_pose, self.born_s)

    def last_shown_s(self, recent: Iterable[Frame]) -> float:
        """When the line was last there, as far as the recent frames tell. An idle track is not shown them all."""
        return self._shown_until_s((frame for frame in recent if frame.pts_s > self.seen_s), self.pose, self.seen_s)

    def reframe(self, line: Box) -> Matrix:
        """Lays a new grid around a better estimate of the line. Returns the transform from the old grid to it."""
        grid, to_old = Grid.around(line)
        to_new = inverse(to_old)
        self.window.move(grid, to_new)
        self.pose, self._first_pose = self.pose @ to_old, self._first_pose @ to_old
        self.line, self._bend = grid.box, moved_bend(self._bend, to_new)
        self._first_size *= magnification(to_old)
        self._residuals.forget_places()
        return to_new

    def _shown_until_s(self, frames: Iterable[Frame], pose: Matrix, shown_s: float) -> float:
        for frame in frames:
            found = self._find(frame, translated(pose, *self.motion.shift(frame.pts_s - shown_s)), fine=False)
            if not found or not self._residuals.is_good(found.fit):
                break
            pose, shown_s = found.pose, frame.pts_s
        return shown_s

    def _is_as_it_was(self, frame: Frame) -> bool:
        """Before a fixed camera, a codec all but repeats the pixels, and they need not be aligned again."""
        if self._last_pixels is None or max(map(abs, self.motion.velocity)) > STILL_PX_PER_S:
            return False
        now = cut(frame.plane(self.plane), self.pose, self.window.grid.shape)
        if not now or now[0].shape != self._last_pixels.shape:
            return False
        return cv2.norm(now[0], self._last_pixels, cv2.NORM_INF) <= SAME_GREYS

    def _move(self, pose: Matrix, frame: Frame, elapsed_s: float, fusing: bool) -> None:
        before, self.pose, self.box = self.box, pose, self.line.mapped(pose)
        self.seen_s, self.seen_index = frame.pts_s, frame.index
        self.frame = frame if fusing and not self._residuals.is_fading else None
        self.hits, self.misses, self.changed_at = self.hits + 1, 0, None
        self.motion.update((self.box.x - before.x, self.box.y - before.y), elapsed_s, self.seen_s - self.born_s)

    def _find(self, frame: Frame, guess: Matrix, fine: bool) -> _Match | None:
        found = self._align(frame, guess, fine)
        if found and self._residuals.is_good(found.fit):
            return found
        other = self._align(frame, self._search(frame, guess), fine)
        return other if other and (not found or other.fit.residual < 0.8 * found.fit.residual) else found

    def _align(self, frame: Frame, guess: Matrix, fine: bool) -> _Match | None:
        if not (found := cut(frame.plane(self.plane), guess, self.window.grid.shape)):
            return None
        pixels, to_grid = found
        template = self.window.mean(stale=0.4)
        if not (fit := register(template, pixels, to_grid, self._bend, self._gain, self._offset, fine)):
            return None
        pose = np.empty((3, 3))
        return _Match(pixels, fit, pose) if 0.8 < _correct(guess, to_grid, fit.to_grid, pose) < 1.25 else None

    def _search(self, frame: Frame, guess: Matrix) -> Matrix:
        """Corrects a guess to within a pixel or so, by correlation. Of equal matches the nearest wins."""
        top, left = CAP_CELLS * 2 // 3, END_CELLS * 2 // 3
        inner = self.window.mean(stale=0.4)[top:-top, left:-left]
        size = inner.shape[1] // SEARCH_SHRINK, inner.shape[0] // SEARCH_SHRINK
        template = cv2.resize(inner, size, interpolation=cv2.INTER_AREA)
        to_frame = guess @ similarity(left, top) @ resizing(inner.shape[1] / size[0], inner.shape[0] / size[1])
        predictable = self.motion.known and not frame.jolted
        reach_px = SEARCH_PX if predictable else max(FIRST_SEARCH_PX, FIRST_SEARCH_CAPS * self.box.height)
        reach = max(SEARCH_STEPS[0], min(SEARCH_STEPS[1], round(reach_px / magnification(to_frame))))
        area = cv2.warpAffine(
            frame.plane(self.plane).luma,
            (to_frame @ similarity(-reach, -reach))[:2],
            (size[0] + 2 * reach, size[1] + 2 * reach),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )
        scores = cv2.matchTemplate(area.astype(np.float32), template, cv2.TM_CCOEFF_NORMED)
        _, _, _, (x, y) = cv2.minMaxLoc(scores - _distance_costs(reach))
        return translated(guess, *(to_frame[:2, :2] @ (x - reach, y - reach)).tolist())
