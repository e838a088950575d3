"""Where a line of text is.

Pixel centres lie at whole coordinates, x runs right and y down. A transform is a 3 x 3 affine
matrix that acts on the column (x, y, 1).
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Image = NDArray[np.float32]
Pixels = NDArray[np.uint8]
Matrix = NDArray[np.float64]


def to_pixels(greys: np.ndarray) -> Pixels:
    return np.asarray(np.clip(greys + 0.5, 0, 255), np.uint8)


def similarity(x: float = 0.0, y: float = 0.0, scale: float = 1.0, angle: float = 0.0) -> Matrix:
    """Scale and turn about the origin, then move it to (x, y)."""
    cos, sin = scale * math.cos(angle), scale * math.sin(angle)
    return np.array([[cos, -sin, x], [sin, cos, y], [0.0, 0.0, 1.0]])


def translated(transform: Matrix, dx: float, dy: float) -> Matrix:
    moved = transform.copy()
    moved[0, 2] += dx
    moved[1, 2] += dy
    return moved


def resizing(scale_x: float, scale_y: float) -> Matrix:
    """The transform from an image to its resized copy, whose outer edges are the same."""
    return np.array([[scale_x, 0.0, (scale_x - 1) / 2], [0.0, scale_y, (scale_y - 1) / 2], [0.0, 0.0, 1.0]])


def inverse(transform: Matrix) -> Matrix:
    """This is several times quicker than numpy's general inverse, which would be a quarter of the cost of tracking."""
    (a, b, x), (c, d, y), _ = transform.tolist()
    k = 1 / (a * d - b * c)
    return np.array([[k * d, -k * b, k * (b * y - d * x)], [-k * c, k * a, k * (c * x - a * y)], [0.0, 0.0, 1.0]])


def apply(transform: Matrix, points: Matrix) -> Matrix:
    return points @ transform[:2, :2].T + transform[:2, 2]


def magnification(transform: Matrix) -> float:
    """The square root of the factor by which areas grow."""
    (a, b, _), (c, d, _), _ = transform.tolist()
    return math.sqrt(abs(a * d - b * c))


def peak_offset(three: np.ndarray) -> float:
    """Where the parabola through three scores is highest, from the middle one."""
    before, middle, after = three.tolist()
    bend = before - 2 * middle + after
    return min(max((before - after) / (2 * bend), -0.5), 0.5) if bend < 0 else 0.0


@dataclass(frozen=True, slots=True)
class Box:
    """A box covers a line from its first ink to its last, and from its baseline to the top of its capitals."""

    x: float
    y: float
    length: float
    height: float
    angle: float = 0.0
    """The direction of reading, in radians clockwise from the x axis."""

    def corners(self, margin: float = 0.0) -> Matrix:
        """The four corners in reading order, `margin` heights further out."""
        u, v = self.length / 2 + margin * self.height, (0.5 + margin) * self.height
        x, y, cos, sin = self.x, self.y, math.cos(self.angle), math.sin(self.angle)
        return np.array(
            [(x + a * cos - b * sin, y + a * sin + b * cos) for a, b in ((-u, -v), (u, -v), (u, v), (-u, v))]
        )

    def mapped(self, transform: Matrix) -> "Box":
        (a, b, x), (c, d, y), *_ = transform.tolist()
        cos, sin = math.cos(self.angle), math.sin(self.angle)
        along_x, along_y = a * cos + b * sin, c * cos + d * sin
        stretch = math.hypot(along_x, along_y)
        return Box(
            a * self.x + b * self.y + x,
            c * self.x + d * self.y + y,
            self.length * stretch,
            self.height * abs(a * d - b * c) / stretch,
            math.atan2(along_y, along_x),
        )

    def turned(self) -> "Box":
        """The same place, read from its other end."""
        return Box(self.x, self.y, self.length, self.height, math.remainder(self.angle + math.pi, math.tau))

    def taller(self, factor: float) -> "Box":
        """The box with its height scaled, on the same baseline."""
        rise = (factor - 1) * self.height / 2
        x, y = self.x + rise * math.sin(self.angle), self.y - rise * math.cos(self.angle)
        return Box(x, y, self.length, factor * self.height, self.angle)

    def shifted(self, dx: float, dy: float) -> "Box":
        return Box(self.x + dx, self.y + dy, self.length, self.height, self.angle)

    def overhang(self, other: "Box") -> tuple[float, float]:
        """How far the other reaches beyond this box's start, and beyond its end, in heights."""
        along, _ = self.offset_of(other)
        longer = (other.length - self.length) / 2
        return (longer - along) / self.height, (longer + along) / self.height

    def joined(self, other: "Box") -> "Box":
        """This box, lengthened to take in another on the same line."""
        return self.lengthened(*(max(0.0, caps) for caps in self.overhang(other)))

    def lengthened(self, start_caps: float, end_caps: float) -> "Box":
        """This box, with each end moved out by so many heights."""
        first, last = -self.length / 2 - start_caps * self.height, self.length / 2 + end_caps * self.height
        x, y = self.x + math.cos(self.angle) * (first + last) / 2, self.y + math.sin(self.angle) * (first + last) / 2
        return Box(x, y, last - first, self.height, self.angle)

    def offset_of(self, other: "Box") -> tuple[float, float]:
        """How far the other's centre lies along this line, and below it."""
        cos, sin = math.cos(self.angle), math.sin(self.angle)
        dx, dy = other.x - self.x, other.y - self.y
        return dx * cos + dy * sin, dy * cos - dx * sin

    def is_parallel(self, other: "Box") -> bool:
        return abs(math.sin(self.angle - other.angle)) < 0.5

    def cover(self, other: "Box") -> float:
        """The share of the other's length that lies on this same line of text."""
        along, across = self.offset_of(other)
        tall, short = max(self.height, other.height), min(self.height, other.height)
        if abs(across) > 0.6 * tall or tall > 2.2 * short:
            return 0.0
        shared = min(self.length / 2, along + other.length / 2) - max(-self.length / 2, along - other.length / 2)
        if shared <= 0 or not (self.is_parallel(other) or other.length < 2 * other.height):
            return 0.0
        return shared / other.length

    def overlap(self, other: "Box") -> float:
        """The share of the shorter box that lies on the same line of text as the longer."""
        return max(self.cover(other), other.cover(self))

    def crop_to_picture(self, cap_px: float, size: tuple[int, int]) -> Matrix:
        """The transform from a crop of (width, height), which has this box level and `cap_px` high in its middle."""
        centred = similarity((1 - size[0]) / 2, (1 - size[1]) / 2)
        return similarity(self.x, self.y, self.height / cap_px, self.angle) @ centred
