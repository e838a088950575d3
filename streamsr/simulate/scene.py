"""Signs before a background, and how they and the camera move. Time is counted in frames."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from streamsr.core.geometry import Image, Matrix, similarity
from streamsr.simulate.sign import CAP, Line, Sign

Motion = Callable[[int], Matrix]


@dataclass(frozen=True, slots=True)
class Placed:
    """This is a sign in a scene. The place, height and angle are those of its first frame."""

    sign: Sign
    x: float
    y: float
    height_px: float
    angle: float = 0.0
    velocity: tuple[float, float] = (0.0, 0.0)
    growth: float = 0.0
    """The relative change of size in each frame."""
    shear: float = 0.0
    frames: range = range(1 << 62)
    stretch: float = 1.0
    """The sign's width is scaled by this, as when it is seen from one side."""

    def pose(self, frame: int) -> Matrix:
        """Returns the transform from the sign's texels to the scene."""
        age = frame - self.frames.start
        rows, columns = self.sign.texels.shape[:2]
        x, y = self.x + age * self.velocity[0], self.y + age * self.velocity[1]
        skew: Matrix = np.array([[self.stretch, self.shear, 0], [0, 1, 0], [0, 0, 1]])
        centred = skew @ similarity(-columns / 2, -rows / 2)
        return similarity(x, y, self.height_px / CAP * (1 + self.growth) ** age, self.angle) @ centred


def sway(rng: np.random.Generator, reach_px: float, roll: float = 0.002) -> Motion:
    """A camera in the hand or on a pole moves in a few slow waves on each axis."""
    rates, phases = rng.uniform(0.05, 0.45, (3, 3)), rng.uniform(0, 2 * np.pi, (3, 3))

    def motion(frame: int) -> Matrix:
        x, y, turn = np.sin(rates * frame + phases).sum(axis=1) / 2
        return similarity(reach_px * x, reach_px * y, 1, roll * turn)

    return motion


def landscape(rng: np.random.Generator, width: int, height: int) -> Image:
    """Returns a background with detail at every scale, and no text."""
    picture = np.full((height, width), 115, np.float32)
    for cells, strength in ((3, 28), (9, 16), (27, 9), (81, 5)):
        noise = rng.normal(0, strength, (max(2, cells * height // width), cells)).astype(np.float32)
        picture += cv2.resize(noise, (width, height), interpolation=cv2.INTER_CUBIC)
    return picture


@dataclass(slots=True)
class Scene:
    """A scene is a background with signs before it, and the motion of the camera."""

    background: Image
    signs: list[Placed] = field(default_factory=list)
    """They are listed from the farthest to the nearest."""
    motion: Motion = lambda frame: similarity()
    """It gives each frame's transform from the scene to the picture."""

    def poses(self, frame: int) -> Iterator[tuple[Placed, Matrix]]:
        """Yields the signs present in a frame, each with the transform from its texels to the picture."""
        view = self.motion(frame)
        return ((placed, view @ placed.pose(frame)) for placed in self.signs if frame in placed.frames)

    def lines(self, frame: int) -> list[Line]:
        """Returns the truth: every line present in a frame, in the picture's pixels."""
        return [
            replace(line, box=line.box.mapped(pose)) for placed, pose in self.poses(frame) for line in placed.sign.lines
        ]
