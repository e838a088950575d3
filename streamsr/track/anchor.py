"""Keeps a box on its place in the scene when the camera sways or is nudged."""

import cv2
import numpy as np

from streamsr.core.geometry import Image, Pixels, peak_offset

BOX_ROWS = 24
"""The match is made on a picture that is shrunk until the box is about this high."""
SURROUND, REACH = 24, 40
"""So much of that picture is matched on each side of the box, and sought so far from where it last was."""
MATCH_FROM, BETTER_BY, LEAST_TEXTURE = 0.6, 0.004, 0.5
RENEW_S = 60.0
"""The surroundings are learnt again this often while they match, since the light changes."""


class Anchor:
    """An anchor knows what lies around a box. What is inside may change, and is left out."""

    def __init__(self, luma: Pixels, box: tuple[float, float, float, float], now_s: float) -> None:
        self.x, self.y, width, height = box
        """The box's top left corner, in the latest frame."""
        self._step = max(1, round(height / BOX_ROWS))
        self._size = round(width / self._step) + 2 * SURROUND, round(height / self._step) + 2 * SURROUND
        self._ring = np.ones(self._size[::-1], np.float32)
        self._ring[SURROUND - 2 : 2 - SURROUND, SURROUND - 2 : 2 - SURROUND] = 0
        self._learn(luma, now_s)

    def update(self, luma: Pixels, now_s: float) -> None:
        """Moves the box to where its surroundings now are, if they can be found."""
        if self._known.std() < LEAST_TEXTURE:
            return self._learn(luma, now_s)
        picture, left, top = self._texture(luma, REACH)
        scores = cv2.matchTemplate(picture, self._known, cv2.TM_CCORR)
        _, best, _, (column, row) = cv2.minMaxLoc(scores)
        seen = picture[row : row + self._size[1], column : column + self._size[0]] * self._ring
        if (
            best < MATCH_FROM * cv2.norm(seen) * cv2.norm(self._known)
            or not 0 < min(row, column) <= max(row, column) < 2 * REACH
        ):
            return None
        if best < (1 + BETTER_BY) * scores[REACH, REACH]:  # Along a plain edge, every place matches alike.
            row = column = REACH
        across, down = peak_offset(scores[row, column - 1 : column + 2]), peak_offset(scores[row - 1 : row + 2, column])
        self.x = left + self._step * (column + across) + self._corner[0]
        self.y = top + self._step * (row + down) + self._corner[1]
        return self._learn(luma, now_s) if now_s - self._learnt_s > RENEW_S else None

    def _learn(self, luma: Pixels, now_s: float) -> None:
        picture, left, top = self._texture(luma, 0)
        self._known, self._corner, self._learnt_s = picture * self._ring, (self.x - left, self.y - top), now_s

    def _texture(self, luma: Pixels, reach: int) -> tuple[Image, int, int]:
        """Returns the fine detail around the box, which is 0 beyond the picture, and the pixel at which that begins."""
        step, (rows, columns) = self._step, luma.shape
        left, top = (round(side) - step * (SURROUND + reach) for side in (self.x, self.y))
        texture = np.zeros((self._size[1] + 2 * reach, self._size[0] + 2 * reach), np.float32)
        x0, y0 = max(0, -(left // step)), max(0, -(top // step))
        x1, y1 = min(texture.shape[1], (columns - left) // step), min(len(texture), (rows - top) // step)
        if x1 > x0 and y1 > y0:
            part = luma[top + step * y0 : top + step * y1, left + step * x0 : left + step * x1]
            small = cv2.resize(part, (x1 - x0, y1 - y0), interpolation=cv2.INTER_AREA).astype(np.float32)
            texture[y0:y1, x0:x1] = cv2.blur(small, (3, 3)) - cv2.blur(small, (11, 11))
        return texture, left, top
