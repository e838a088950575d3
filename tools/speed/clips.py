"""The speed benchmark's own clips: 1080p H.264, before pieces of the benchmark's footage that has no text."""

import itertools
import random
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import av
import cv2
import numpy as np

from streamsr.core.geometry import Image, Pixels, similarity
from streamsr.core.process import limit_process
from streamsr.simulate.camera import Camera, film
from streamsr.simulate.codec import write_clip
from streamsr.simulate.scene import Motion, Placed, Scene, landscape
from streamsr.simulate.sign import Style, draw_sign
from tools.accuracy.scenes import words_or_code
from tools.speed.usage import ffmpeg

WIDTH, HEIGHT, FPS, FRAMES = 1920, 1080, 25, 150
"""A clip is this long, and ends as it began, so that it can be looped."""
TILE = 360
PASSES, PASS_FRAMES, STREET_FRAMES = 10, 50, 2 * FRAMES
"""The street is longer, so that a sign that passes again has been gone long enough to be a new sighting."""

Pictures = Iterator[Pixels]


def _background(rng: random.Random, bench: Path) -> Image:
    photos = []
    for path in sorted(bench.glob("field/notext-*.mp4")):
        with av.open(path) as video:
            photos.append(next(video.decode(video=0)).to_ndarray(format="gray"))

    def tile() -> Pixels:
        photo = rng.choice(photos)
        top, left = (rng.randint(0, side - TILE) for side in photo.shape)
        return photo[top : top + TILE, left : left + TILE]

    return np.block([[tile() for _ in range(6)] for _ in range(HEIGHT // TILE)])[:, :WIDTH].astype(np.float32)


def _sway(rng: random.Random, reach_px: float) -> Motion:
    cycles, phases = np.array([[1, 4, 9], [2, 3, 7]]), np.reshape([rng.uniform(0, 6.3) for _ in range(6)], (2, 3))
    return lambda frame: similarity(*reach_px * np.sin(2 * np.pi * cycles * frame / FRAMES + phases).sum(axis=1) / 2)


def _sign(rng: random.Random, x: float, y: float, heights_px: tuple[float, float]) -> Placed:
    ink, paper = rng.choice(((30, 220), (225, 45)))
    sign = draw_sign([words_or_code(rng)], Style(ink=ink, paper=paper, weight=0.02, spacing=0.04))
    return Placed(sign, x, y, rng.uniform(*heights_px), rng.gauss(0, 0.015))


def signs(rng: random.Random, bench: Path, count: int = 20) -> Scene:
    """Nothing new appears."""
    places = rng.sample(list(itertools.product(range(120, WIDTH, 210), range(30, HEIGHT, 45))), count)
    return Scene(_background(rng, bench), [_sign(rng, x, y, (5, 12)) for x, y in places], _sway(rng, 1.0))


def street(rng: random.Random, bench: Path) -> Scene:
    """Ten signs stay, and ten more pass, each for two seconds."""
    scene = signs(rng, bench, 10)
    for number in range(PASSES):
        plate = _sign(rng, rng.uniform(400, 1500), 142 + 180 * (number % 5), (5.5, 10))
        first = 10 + number * (STREET_FRAMES - PASS_FRAMES - 20) // (PASSES - 1)
        velocity = rng.choice((-1, 1)) * rng.uniform(2, 4), rng.uniform(-0.1, 0.1)
        scene.signs.append(replace(plate, velocity=velocity, frames=range(first, first + PASS_FRAMES)))
    return scene


def filmed(scene: Scene, rng: random.Random, frames: int = FRAMES) -> Pictures:
    return film(scene, Camera(), frames, np.random.default_rng(rng.getrandbits(32)))


def _page(rng: random.Random, _: Path) -> Pictures:
    scene = Scene(np.full((HEIGHT, WIDTH), 215, np.float32), motion=_sway(rng, 1.0))
    for column, row in np.ndindex(10, 50):
        line = draw_sign([words_or_code(rng)], Style(opacity=0, weight=0.02, spacing=0.04))
        scene.signs.append(Placed(line, 96 + 192 * column, 25 + 21 * row, 7))
    return filmed(scene, rng)


def _rain(rng: random.Random, bench: Path) -> Pictures:
    for picture in filmed(signs(rng, bench), rng):
        drops = np.zeros_like(picture)
        for x, y in ((rng.randrange(WIDTH), rng.randrange(HEIGHT)) for _ in range(1500)):
            cv2.line(drops, (x, y), (x + 4, y + rng.randint(12, 40)), rng.randint(20, 70), 1, cv2.LINE_AA)
        yield cv2.add(picture, drops)


def _leaves(rng: random.Random, bench: Path) -> Pictures:
    numbers, rows = np.random.default_rng(rng.getrandbits(32)), HEIGHT // 2
    tree = np.full((rows, WIDTH), 60, np.uint8)
    for _ in range(30_000):
        place, size = (rng.randrange(WIDTH), rng.randrange(rows)), (rng.randint(2, 7), rng.randint(1, 3))
        cv2.ellipse(tree, place, size, rng.uniform(0, 180), 0, 360, rng.randint(20, 200), -1, cv2.LINE_AA)
    ys, xs = np.indices(tree.shape, np.float32)
    phases = [landscape(numbers, WIDTH, rows) / 4 for _ in range(2)]
    for frame, picture in enumerate(filmed(signs(rng, bench), rng)):
        dx, dy = (3 * np.sin(phase + np.float32(2 * np.pi * 6 * frame / FRAMES)) for phase in phases)
        picture[:rows] = cv2.remap(tree, xs + dx, ys + dy, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
        yield picture


def _pan(rng: random.Random, bench: Path) -> Pictures:
    scene = signs(rng, bench)
    scene.motion = lambda frame: similarity(6.3 * (min(frame, FRAMES - frame) - FRAMES / 4), 0)
    return filmed(scene, rng)


def _cuts(rng: random.Random, bench: Path) -> Pictures:
    for _ in range(3):
        yield from itertools.islice(filmed(signs(rng, bench), rng), FRAMES // 3)


KINDS: dict[str, Callable[[random.Random, Path], Pictures]] = {
    "street": lambda rng, bench: filmed(street(rng, bench), rng, STREET_FRAMES),
    "signs-4k": lambda rng, bench: (np.tile(picture, (2, 2)) for picture in filmed(signs(rng, bench), rng)),
    "signs": lambda rng, bench: filmed(signs(rng, bench), rng),
    "signs-200": lambda rng, bench: filmed(signs(rng, bench, 200), rng),
    "page": _page,
    "rain": _rain,
    "leaves": _leaves,
    "pan": _pan,
    "cuts": _cuts,
    "tiny": lambda *_: (np.full((64, 64), 128, np.uint8) for _ in range(5)),
}


@dataclass(frozen=True)
class Clips:
    """Each is made when it is first asked for, and kept in the folder."""

    folder: Path
    seed: int
    bench: Path

    def path(self, kind: str, seconds: int = 0) -> Path:
        """Looped to that length, if one is given."""
        path = self.folder / f"{kind}-{self.seed}.mp4"
        if not path.exists():
            part = path.with_suffix(".part.mp4")
            write_clip(part, KINDS[kind](random.Random(self.seed), self.bench), fps=FPS, quality=26)
            part.replace(path)
        return self.looped(path, seconds) if seconds else path

    def draw_all(self) -> None:
        with ProcessPoolExecutor(initializer=limit_process) as pool:
            list(pool.map(self.path, KINDS))

    def looped(self, clip: Path, seconds: int) -> Path:
        path = self.folder / f"{clip.stem}-{seconds}s.mp4"
        ffmpeg("-stream_loop", -1, "-i", clip, "-t", seconds, "-c", "copy", path)
        return path

    def of_bench(self, pattern: str) -> list[Path]:
        return sorted(path for path in self.bench.glob(f"{pattern}.*") if path.suffix != ".json")
