"""One line of text, followed through the frames."""

import cv2
import numpy as np

from streamsr.core.frame import Frame
from streamsr.core.geometry import Box, Matrix, Pixels, apply, inverse, magnification, resizing, similarity
from streamsr.core.kernel import kernel
from streamsr.track.cut import cut
from streamsr.track.grid import CAP_CELLS, END_CELLS, STRAIGHT, Grid, moved_bend
from streamsr.track.register import Fit, register
from streamsr.track.window import Window

MAX_RESIDUAL = 1.2
MAX_WORST_RISE, WORST_ALLOWED = 4.0, 0.1
"""An observation is rejected when a stretch of it fits this many times worse than usual, unless it still fits well."""
MAX_LASTING_RISE, LASTING_ALLOWED = 2.1, 0.3
UNEASY = 0.7
"""The share of that limit at which a sleeping line is checked in every frame."""
STILL_PX_PER_S, SAME_GREYS = 0.5, 6
SEARCH_PX, FIRST_SEARCH_PX = 12, 28
SEARCH_SHRINK = 2
SETTLING_HITS = 25
VELOCITY_HOLDS_S = 0.25
NEARNESS = 5
"""An observation weighs this power of its size. One from further away is blurrier on the grid, and dulls the rest."""
CLARITY, USUAL_CONTRAST = 4, 0.92
"""And this power of its contrast, where that is below this share of the usual: it is blurred, dim or veiled."""


@kernel("f8(f8[:, ::1], f8[:, ::1])")
def _blend(lasting: Matrix, latest: Matrix) -> float:
    """Move the lasting residuals towards the latest, and return the largest."""
    lasting += 0.4 * (latest - lasting)
    return float(np.abs(lasting).max())


class Track:
    def __init__(self, box: Box, frame: Frame, height_cells: int = CAP_CELLS) -> None:
        """Start at a box whose centre is in the frame."""
        grid, self.pose = Grid.around(box, height_cells)
        """From the grid to the last frame that the line was seen in."""
        self.window = Window(grid)
        self.line = grid.box
        self.travel = self._velocity = (0.0, 0.0)
        self.drift = (0.0, 0.0)
        """The velocity over the track's whole life, in which a camera's sway cancels out."""
        self.born_s = self.seen_s = frame.pts_s
        self.seen_index = frame.index
        self.hits = self.misses = 0
        """Observations that fitted, and the run of those since the last that did not."""
        self.missed_s = frame.pts_s
        """When the last run of misses began. A line that dozes may have been there until then."""
        self.fusing = True
        self.uneasy = False
        """Whether the last frame hints at a change that only the next few can confirm."""
        self._last_pixels: Pixels | None = None
        self._bend, self._gain, self._offset = STRAIGHT, 1.0, 0.0
        self._usual_gain = 1.0
        self._usual_residual = self._usual_worst = 0.0
        self._lasting: Matrix | None = None
        self._usual_lasting = 0.0
        self._first_size = magnification(self.pose)
        if first := cut(frame, self.pose, grid.box):
            pixels, place = first
            self.window.add(pixels, Fit(inverse(self.pose) @ place, STRAIGHT, 1.0, 0.0, 0.05, 0.0, np.zeros(0)), 1.0)

    @property
    def line(self) -> Box:
        """The best estimate of the line's box on the grid."""
        return self._line

    @line.setter
    def line(self, line: Box) -> None:
        self._line, self.box = line, line.mapped(self.pose)
        """`box` is where in the picture the line was last seen."""

    def box_at(self, pts_s: float) -> Box:
        """Where the line should be by now."""
        box, (dx, dy) = self.box, self._shift(pts_s - self.seen_s)
        return Box(box.x + dx, box.y + dy, box.length, box.height, box.angle)

    @property
    def growth(self) -> float:
        """Its size now, over its size at first."""
        return magnification(self.pose) / self._first_size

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
        if not (self.fusing or self.uneasy or self.misses) and self._is_as_it_was(frame):
            self._move(self.pose, frame, frame.pts_s - self.seen_s)
            self.hits += 1
            return True
        elapsed_s = 0 if frame.jolted else frame.pts_s - self.seen_s
        guess = similarity(*self._shift(elapsed_s)) @ self.pose
        found = self._align(frame, guess)
        if not (found and self._fits(found[1]) and found[1].residual < 3 * self._usual_residual + 0.05):
            other = self._align(frame, self._search(frame, guess))
            if other and (not found or other[1].residual < 0.8 * found[1].residual):
                found = other
        if not (found and self._fits(found[1])) or self._has_changed(found[1]):
            self.miss(frame)
            return False

        pixels, fit, pose = found
        self._move(pose, frame, elapsed_s)
        self._last_pixels, self._bend, self._gain, self._offset = pixels, fit.bend, fit.gain, fit.offset
        self.hits, self.misses = self.hits + 1, 0
        memory = self._memory
        self._usual_residual += memory * (fit.residual - self._usual_residual)
        self._usual_gain += 0.15 * (fit.gain - self._usual_gain)
        self._usual_worst += memory * (fit.worst_residual - self._usual_worst)
        if self.fusing:
            nearness = min(magnification(pose), 1.0) / min(self._first_size, 1.0)
            soundness = min(1.0, (self._usual_residual + 0.02) / (fit.residual + 0.02))
            clarity = min(1.0, fit.gain / self._usual_gain / USUAL_CONTRAST)
            self.window.add(pixels, fit, nearness**NEARNESS * soundness * clarity**CLARITY)
        return True

    def miss(self, frame: Frame) -> None:
        self.missed_s, self.misses = self.missed_s if self.misses else frame.pts_s, self.misses + 1

    def reframe(self, line: Box) -> Matrix:
        """Lay a new grid around a better estimate of the line. Returns the transform from the old grid to it."""
        grid, to_old = Grid.around(line)
        to_new = inverse(to_old)
        self.window.move(grid, to_new)
        self.pose, self.line = self.pose @ to_old, grid.box
        self._bend = moved_bend(self._bend, to_new)
        self._first_size *= magnification(to_old)
        self._lasting = None
        return to_new

    def _is_as_it_was(self, frame: Frame) -> bool:
        """Before a fixed camera, a codec all but repeats the pixels, and they need not be aligned again."""
        if self._last_pixels is None or max(map(abs, self._velocity)) > STILL_PX_PER_S:
            return False
        now = cut(frame, self.pose, self.window.grid.box)
        if not now or now[0].shape != self._last_pixels.shape:
            return False
        return cv2.norm(now[0], self._last_pixels, cv2.NORM_INF) <= SAME_GREYS

    def _move(self, pose: Matrix, frame: Frame, elapsed_s: float) -> None:
        before, (x, y), (speed_x, speed_y) = self.box, self.travel, self._velocity
        self.pose, self.box = pose, self.line.mapped(pose)
        self.seen_s, self.seen_index = frame.pts_s, frame.index
        dx, dy, age_s = self.box.x - before.x, self.box.y - before.y, max(self.seen_s - self.born_s, 0.2)
        self.travel, self.drift = (x + dx, y + dy), ((x + dx) / age_s, (y + dy) / age_s)
        if elapsed_s > 0:
            share = 0.6 if self.hits else 1
            self._velocity = speed_x + share * (dx / elapsed_s - speed_x), speed_y + share * (dy / elapsed_s - speed_y)

    @property
    def _memory(self) -> float:
        """How fast the usual residuals follow the latest. With the window at rest they stop, so a slow change shows."""
        return max(0.1, 1 / max(1, self.hits)) if self.fusing or self.hits < SETTLING_HITS else 0.0

    def _shift(self, elapsed_s: float) -> tuple[float, float]:
        """The latest velocity holds for a moment. Past that, a sway may have turned round, and only the drift holds."""
        soon_s = min(elapsed_s, VELOCITY_HOLDS_S)
        (x, y), (drift_x, drift_y) = self._velocity, self.drift
        return x * soon_s + drift_x * (elapsed_s - soon_s), y * soon_s + drift_y * (elapsed_s - soon_s)

    def _fits(self, fit: Fit) -> bool:
        if fit.residual > MAX_RESIDUAL or not 0.6 < fit.gain / self._gain < 1.6:
            return False
        return self.hits < 2 or fit.worst_residual < max(WORST_ALLOWED, MAX_WORST_RISE * self._usual_worst)

    def _has_changed(self, fit: Fit) -> bool:
        """Whether a residual stays in one place, as when one stroke of a digit goes. Noise and aliasing do not."""
        if self._lasting is None:
            self._lasting = np.zeros_like(fit.patches)
        peak = _blend(self._lasting, fit.patches)
        limit = max(LASTING_ALLOWED, MAX_LASTING_RISE * self._usual_lasting)
        self.uneasy = peak > UNEASY * limit
        if self.hits >= 6 and peak > limit:
            return True
        self._usual_lasting += self._memory * (peak - self._usual_lasting)
        return False

    def _align(self, frame: Frame, guess: Matrix) -> tuple[Pixels, Fit, Matrix] | None:
        if not (found := cut(frame, guess, self.window.grid.box)):
            return None
        pixels, place = found
        template = self.window.mean(stale=0.4)
        fit = register(template, pixels, inverse(guess) @ place, self._bend, self._gain, self._offset, self.fusing)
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
