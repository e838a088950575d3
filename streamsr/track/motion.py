"""Predicts where a line will be."""

import math

VELOCITY_HOLDS_S = 0.25
"""After this long a camera's sway may have turned round, so only the mean velocity is trusted."""
SMOOTHING = 0.6
LEAST_AGE_S = 0.2

Vector = tuple[float, float]


class Motion:
    """This is a constant-velocity model of one line in the picture. Lengths are in pixels, and times in seconds."""

    def __init__(self) -> None:
        self.velocity: Vector = (0.0, 0.0)
        self.travel: Vector = (0.0, 0.0)
        """The whole displacement since the track began."""
        self.mean_velocity: Vector = (0.0, 0.0)
        """The velocity over the track's life, in which a camera's sway cancels out."""
        self.known = False
        """Whether any step has been measured."""

    def update(self, step: Vector, elapsed_s: float, age_s: float) -> None:
        (dx, dy), (x, y), (speed_x, speed_y) = step, self.travel, self.velocity
        age_s = max(age_s, LEAST_AGE_S)
        self.travel, self.mean_velocity = (x + dx, y + dy), ((x + dx) / age_s, (y + dy) / age_s)
        if elapsed_s:
            share, self.known = SMOOTHING if self.known else 1, True
            self.velocity = speed_x + share * (dx / elapsed_s - speed_x), speed_y + share * (dy / elapsed_s - speed_y)

    def shift(self, elapsed_s: float) -> Vector:
        """The displacement that is expected over this time."""
        soon_s = min(elapsed_s, VELOCITY_HOLDS_S)
        (x, y), (mean_x, mean_y) = self.velocity, self.mean_velocity
        return x * soon_s + mean_x * (elapsed_s - soon_s), y * soon_s + mean_y * (elapsed_s - soon_s)

    @property
    def speed(self) -> float:
        return math.hypot(*self.mean_velocity)
