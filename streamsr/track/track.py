"""One line of text, followed through the frames."""

import math

import cv2
import numpy as np

from streamsr.geometry import Box, Matrix, Pixels, apply, inverse, magnification, resizing, similarity
from streamsr.track.grid import CAP_CELLS, END_CELLS, STRAIGHT, Grid, moved_bend
from streamsr.track.register import Fit, register
from streamsr.track.window import Window
from streamsr.video.frame import Frame

MAX_MISFIT = 1.2
MAX_WORST_RISE, WORST_ALLOWED = 4.0, 0.1
"""An observation is rejected when a stretch of it fits this many times worse than usual, unless it still fits well."""
MAX_LASTING_RISE, LASTING_ALLOWED = 2.1, 0.3
SEARCH_PX, FIRST_SEARCH_PX = 12, 28
SEARCH_SHRINK = 2
SETTLING_HITS = 25
VELOCITY_HOLDS_S = 0.25
NEARNESS = 5
"""An observation weighs this power of its size. One from further away is blurrier on the grid, and dulls the rest."""
CLARITY, USUAL_CONTRAST = 4, 0.92
"""And this power of its contrast, where that is below this share of the usual: it is blurred, dim or veiled."""


def _cut(frame: Frame, pose: Matrix, box: Box) -> tuple[Pixels, Matrix] | None:
    """A copy of the frame's samples around a grid, averaged down if they are finer than it, and their place."""
    seen = box.mapped(pose)
    cell_px = seen.height / box.height
    along, across = seen.length / 2 + cell_px * (END_CELLS + CAP_CELLS), seen.height / 2 + cell_px * 1.2 * CAP_CELLS
    cos, sin = abs(math.cos(seen.angle)), abs(math.sin(seen.angle))
    reach = along * cos + across * sin, along * sin + across * cos
    spans, shrinks, place = [], [], np.eye(3)
    for axis, centre in enumerate((seen.x, seen.y)):
        step, origin = frame.step[axis], frame.origin[axis]
        shrink = max(1, int(cell_px / step + 0.25))
        stride = step * shrink
        first = origin + max(0, math.floor((centre - reach[axis] - origin) / stride)) * stride
        count = (min(frame.luma.shape[1 - axis] + step - 1, math.ceil(centre + reach[axis]) + stride) - first) // stride
        if count < 2:
            return None
        spans.append(slice(first, first + count * stride, step))
        shrinks.append(shrink)
        place[axis, axis], place[axis, 2] = stride, first + step * (shrink - 1) / 2
    pixels = frame.luma[spans[1], spans[0]]
    if shrinks == [1, 1]:
        return pixels.copy(), place
    small = cv2.resize(pixels, None, fx=1 / shrinks[0], fy=1 / shrinks[1], interpolation=cv2.INTER_AREA)
    return np.asarray(small, np.uint8), place


class Track:
    def __init__(self, box: Box, frame: Frame, height_cells: int = CAP_CELLS) -> None:
        """Start at a box whose centre is in the frame."""
        grid, self.pose = Grid.around(box, height_cells)
        """From the grid to the last frame that the line was seen in."""
        self.window = Window(grid)
        self.line = grid.box
        """The best estimate of the line's box on the grid."""
        self.velocity = np.zeros(2)
        self.travel = np.zeros(2)
        self.born_s = self.seen_s = frame.pts_s
        self.seen_index = frame.index
        self.hits = self.misses = 0
        """Observations that fitted, and the run of those since the last that did not."""
        self.fusing = True
        self._bend, self._gain, self._offset = STRAIGHT, 1.0, 0.0
        self._usual_gain = 1.0
        self._usual_misfit = self._usual_worst = 0.0
        self._lasting: Matrix | float = 0.0
        self._usual_lasting = 0.0
        self._first_size = magnification(self.pose)
        if cut := _cut(frame, self.pose, grid.box):
            self.window.add(cut[0], Fit(inverse(self.pose) @ cut[1], STRAIGHT, 1.0, 0.0, 0.05, 0.0, np.zeros(0)), 1.0)

    @property
    def box(self) -> Box:
        """Where the line was last seen."""
        return self.line.mapped(self.pose)

    def box_at(self, pts_s: float) -> Box:
        """Where the line should be by now."""
        box, (dx, dy) = self.box, self._shift(pts_s - self.seen_s)
        return Box(box.x + dx, box.y + dy, box.length, box.height, box.angle)

    @property
    def growth(self) -> float:
        """Its size now, over its size at first."""
        return magnification(self.pose) / self._first_size

    @property
    def drift(self) -> tuple[float, float]:
        """The velocity over the track's whole life, in which a camera's sway cancels out."""
        x, y = (self.travel / max(self.seen_s - self.born_s, 0.2)).tolist()
        return x, y

    @property
    def best_height_px(self) -> float:
        """The line's height in the pixels that weigh most in its window."""
        return self.line.height / self.window.pixel_cells

    def has_room(self, caps: float) -> bool:
        """Whether any observation shows the whole line, and so many capitals' height beyond each end."""
        line = self.line
        corners = Box(line.x, line.y, line.length + 2 * caps * line.height, 0.8 * line.height, line.angle).corners()
        for seen in reversed(self.window.observations):
            rows, columns = seen.pixels.shape
            points = apply(inverse(seen.fit.to_grid), corners)
            if points.min() >= -0.5 and (points <= (columns - 0.5, rows - 0.5)).all():
                return True
        return False

    def follow(self, frame: Frame) -> bool:
        """Find the line in the next frame, and add it to the window unless `fusing` is off."""
        elapsed_s = 0 if frame.jolted else frame.pts_s - self.seen_s
        guess = similarity(*self._shift(elapsed_s)) @ self.pose
        found = self._align(frame, guess)
        if not (found and self.hits and self._fits(found[1]) and found[1].misfit < 3 * self._usual_misfit + 0.05):
            other = self._align(frame, self._search(frame, guess))
            if other and (not found or other[1].misfit < 0.8 * found[1].misfit):
                found = other
        if not (found and self._fits(found[1])) or self._has_changed(found[1]):
            self.misses += 1
            return False

        pixels, fit, pose = found
        moved = (pose - self.pose)[:2] @ (self.line.x, self.line.y, 1)
        self.travel += moved
        if elapsed_s > 0:
            self.velocity += (0.6 if self.hits else 1) * (moved / elapsed_s - self.velocity)
        self.pose, self._bend, self._gain, self._offset = pose, fit.bend, fit.gain, fit.offset
        self.seen_s, self.seen_index = frame.pts_s, frame.index
        self.hits, self.misses = self.hits + 1, 0
        memory = self._memory
        self._usual_misfit += memory * (fit.misfit - self._usual_misfit)
        self._usual_gain += 0.15 * (fit.gain - self._usual_gain)
        self._usual_worst += memory * (fit.worst - self._usual_worst)
        if self.fusing:
            nearness = min(magnification(pose), 1.0) / min(self._first_size, 1.0)
            soundness = min(1.0, (self._usual_misfit + 0.02) / (fit.misfit + 0.02))
            clarity = min(1.0, fit.gain / self._usual_gain / USUAL_CONTRAST)
            self.window.add(pixels, fit, nearness**NEARNESS * soundness * clarity**CLARITY)
        return True

    def reframe(self, line: Box) -> Matrix:
        """Lay a new grid around a better estimate of the line. Returns the transform from the old grid to it."""
        grid, to_old = Grid.around(line)
        to_new = inverse(to_old)
        self.window.move(grid, to_new)
        self.pose, self.line = self.pose @ to_old, grid.box
        self._bend = moved_bend(self._bend, to_new)
        self._first_size *= magnification(to_old)
        self._lasting = 0.0
        return to_new

    @property
    def _memory(self) -> float:
        """How fast the usual residuals follow the latest. With the window at rest they stop, so a slow change shows."""
        return max(0.1, 1 / max(1, self.hits)) if self.fusing or self.hits < SETTLING_HITS else 0.0

    def _shift(self, elapsed_s: float) -> tuple[float, float]:
        """The latest velocity holds for a moment. Past that, a sway may have turned round, and only the drift holds."""
        soon_s = min(elapsed_s, VELOCITY_HOLDS_S)
        (x, y), (drift_x, drift_y) = self.velocity.tolist(), self.drift
        return x * soon_s + drift_x * (elapsed_s - soon_s), y * soon_s + drift_y * (elapsed_s - soon_s)

    def _fits(self, fit: Fit) -> bool:
        if fit.misfit > MAX_MISFIT or not 0.6 < fit.gain / self._gain < 1.6:
            return False
        return self.hits < 2 or fit.worst < max(WORST_ALLOWED, MAX_WORST_RISE * self._usual_worst)

    def _has_changed(self, fit: Fit) -> bool:
        """Whether a residual stays in one place, as when one stroke of a digit goes. Noise and aliasing do not."""
        self._lasting = self._lasting + 0.4 * (fit.patches - self._lasting)
        peak = float(np.abs(self._lasting).max())
        if self.hits >= 6 and peak > max(LASTING_ALLOWED, MAX_LASTING_RISE * self._usual_lasting):
            return True
        self._usual_lasting += self._memory * (peak - self._usual_lasting)
        return False

    def _align(self, frame: Frame, guess: Matrix) -> tuple[Pixels, Fit, Matrix] | None:
        if not (cut := _cut(frame, guess, self.window.grid.box)):
            return None
        pixels, place = cut
        template = self.window.mean(stale=0.4)
        fit = register(template, pixels, inverse(guess) @ place, self._bend, self._gain, self._offset)
        if not fit:
            return None
        pose = place @ inverse(fit.to_grid)
        return (pixels, fit, pose) if 0.8 < magnification(pose) / magnification(guess) < 1.25 else None

    def _search(self, frame: Frame, guess: Matrix) -> Matrix:
        """Correct a guess to within a pixel or so, by correlation. Of equal matches the nearest wins."""
        top, left = CAP_CELLS * 2 // 3, END_CELLS * 2 // 3
        inner = self.window.mean(stale=0.4)[top:-top, left:-left]
        size = inner.shape[1] // SEARCH_SHRINK, inner.shape[0] // SEARCH_SHRINK
        template = cv2.resize(inner, size, interpolation=cv2.INTER_AREA)
        to_frame = guess @ similarity(left, top) @ resizing(inner.shape[1] / size[0], inner.shape[0] / size[1])
        reach_px = SEARCH_PX if self.hits and not frame.jolted else FIRST_SEARCH_PX
        reach = max(8, min(40, round(reach_px / magnification(to_frame))))
        area = cv2.warpAffine(
            frame.luma,
            (to_frame @ similarity(-reach, -reach))[:2],
            (size[0] + 2 * reach, size[1] + 2 * reach),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )
        scores = cv2.matchTemplate(area.astype(np.float32), template, cv2.TM_CCOEFF_NORMED)
        far = np.linspace(-1, 1, 2 * reach + 1, dtype=np.float32) ** 2
        _, _, _, (x, y) = cv2.minMaxLoc(scores - 0.15 * np.sqrt(far + far[:, None]))
        return similarity(*(to_frame[:2, :2] @ (x - reach, y - reach))) @ guess
