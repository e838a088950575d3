"""Makes the nets' examples: python -m tools.training.make_examples WORK_FOLDER [--data FOLDER] [--rounds N]

The reader's lines are tracked and reconstructed by the product's own code. What the shipped detector finds
where there is no text becomes an example of "no text".
"""

import argparse
import multiprocessing
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from streamsr.core.frame import Frame
from streamsr.core.geometry import Box, Pixels, inverse, resizing
from streamsr.detect.net import DetectorNet
from streamsr.detect.search import brightened
from streamsr.recognize.alphabet import ALPHABET
from streamsr.reconstruct.estimator import Estimator
from streamsr.simulate.codec import compressed
from streamsr.simulate.sign import SEGMENTS, Line, Sign
from streamsr.track.track import Track
from tools.training import real
from tools.training.backdrops import log_uniform, photograph
from tools.training.brands import random_brand
from tools.training.closeups import SUBJECTS, Subject, crowded_clip, rough_sign
from tools.training.marking import marked, mosaics
from tools.training.material import PLAIN, photographs
from tools.training.mounting import Stock
from tools.training.scenes import Recipe, random_clip
from tools.training.shards import Example, Shard, save, shard_path

SHARD_LINES, SHARD_PICTURES = 1000, 250
DISPLAYS = 0.06
"""This share of the tiny clips has only seven-segment digits, large enough to show their decimal point."""
SIZES = (
    ((2.45, 3.6), (18, 26, 36)),
    ((2.45, 4.5), (14, 22, 32)),
    ((2.9, 5.5), (8, 14, 22)),
    ((3.4, 6.5), (6, 10, 16)),
    ((4, 8), (3, 6, 10)),
    ((2.45, 4.5), (3, 6, 10)),
    ((4.5, 10), (1, 3, 6)),
)
"""These are the heights of the tiny clips in pixels, each with the numbers of frames to fuse."""


@dataclass(frozen=True)
class Job:
    """A job is what one shard is made from."""

    rng: random.Random
    held_out: bool
    data: Path

    def photos(self) -> list[Pixels]:
        return self.rng.choice((photographs(self.held_out), real.backgrounds(self.data, self.held_out)))

    def faces(self) -> str:
        """Small text is seldom in a fancy face."""
        return PLAIN.pattern if not self.held_out and self.rng.random() < 0.35 else ""


def jittered(rng: random.Random, box: Box) -> Box:
    """Returns the box as loosely as the detector might give it."""
    left, right = ((rng.gauss(0.05, 0.14) + rng.random() * (rng.random() < 0.08)) * box.height for _ in range(2))
    return Box(
        box.x + (right - left) / 2,
        box.y + rng.gauss(0, 0.06) * box.height,
        max(box.length + left + right, box.height / 4),
        box.height * np.exp(rng.gauss(0, 0.08)),
        box.angle + rng.gauss(0, 0.1) * box.height / max(box.length, 2 * box.height),
    )


def _false_lines(job: Job, picture: Pixels, truth: list[Line], most: int) -> list[Line]:
    text = np.zeros_like(picture)
    for line in truth:
        cv2.fillConvexPoly(text, line.box.corners(0.4).round().astype(np.int32), 1)
    false = []
    for found in DetectorNet().find(brightened(picture)):
        area = cv2.fillConvexPoly(np.zeros_like(picture), found.box.corners(0.3).round().astype(np.int32), 1)
        if not (area & text).any():
            false.append(Line("", found.box, found.dark))
    return job.rng.sample(false, min(len(false), most))


def _example(rng: random.Random, frames: Sequence[Frame], line: Line, last: Line) -> Example | None:
    """Tracks and reconstructs a line, unless it is cut off or the tracker loses it. `last` is where it ends up."""
    corners = line.box.corners()
    if line.text and (corners.min() < 0 or (corners.max(axis=0) > frames[0].luma.shape[::-1]).any()):
        return None
    track = Track(jittered(rng, line.box), frames[0])
    on_grid = replace(line, box=line.box.mapped(inverse(track.pose)))
    for frame in frames[1:]:
        if not track.update(frame) and track.misses > 2:
            return None
    if not track.window or (line.text and (track.window.noise > 0.5 or track.box.cover(last.box) < 0.7)):
        return None
    result = Estimator().reconstruct(track.window)
    images = np.dstack([result.sharp, result.mean])
    stretch = min(2.0, 255 / (np.ptp(images) + 1))  # This keeps the overshoot, and the precision of faint lines.
    return ((images - images.min()) * stretch + 0.5).astype(np.uint8), on_grid, line.box.height


def _examples(job: Job, pictures: list[Pixels], first: list[Line], last: list[Line], false: int) -> list[Example]:
    """Returns a clip's lines, and up to `false` of the detector's mistakes in it."""
    fields = len(pictures) > 1 and job.rng.random() < 0.06
    frames = [Frame(p, i, i / 25, (1, 1 + fields), (0, i % 2 * fields)) for i, p in enumerate(pictures)]
    mistakes = _false_lines(job, pictures[0], first, false) if false else []
    pairs = zip(first + mistakes, last + mistakes, strict=True)
    return list(filter(None, (_example(job.rng, frames, line, end) for line, end in pairs if not line.incidental)))


def _tiny(job: Job) -> Iterator[Shard]:
    """Yields fused lines of signs and print, most of which no single frame shows."""
    rng = job.rng
    while True:
        displays = not job.held_out and rng.random() < DISPLAYS
        heights_px, counts = ((5, 14), (2, 3, 5)) if displays else rng.choice(SIZES)
        # These are gentler than the detector's scenes, since a line that nothing could read teaches a reader little.
        recipe = Recipe((288, 192), rng.choice(counts), 40, heights_px, 0.04, job.held_out, 4.6, 1.0, (10, 27, 17), 0.4)
        recipe = replace(recipe, faces=rng.choice(("DSEG", SEGMENTS)) if displays else job.faces(), photos=job.photos())
        scene, pictures = random_clip(rng, recipe)
        truth = scene.lines(0)
        lines = _examples(job, pictures, truth, scene.lines(recipe.frames - 1), 2 + len(truth) // 8)
        yield Shard(lines, [marked(pictures[0], truth)])


def _scenes(job: Job) -> Iterator[Shard]:
    """Yields pictures of signs and print for the detectors, at every size and angle."""
    rng = job.rng
    while True:
        heights_px = rng.choice(((2.3, 5), (2.3, 7), (3, 6), (3, 11), (4, 10), (5, 17), (2.3, 17), (4, 45)))
        signs, turned = rng.choice((0, 4, 10, 20, 30, 30)), rng.choice((0.05, 0.1, 0.4))
        recipe = Recipe((256, 256), rng.choice((1, 1, 2)), signs, heights_px, turned, job.held_out, 3.7, printed=0.4)
        scripts = rng.choice((0, 0, 0, 0.8))
        scene, pictures = random_clip(rng, replace(recipe, scripts=scripts, faces=job.faces(), photos=job.photos()))
        yield Shard([], [marked(pictures[-1], scene.lines(recipe.frames - 1))])


def _closeups(subject: Subject, legible_px: float, job: Job) -> Iterator[Shard]:
    """Yields lines, and the pictures that they are in. One frame shows a subject that is `legible_px` high."""
    rng = job.rng
    while True:
        fused = rng.random() < 0.15
        height_px = legible_px * rng.uniform(0.55, 1) if fused else log_uniform(rng, legible_px, 24)
        frames = 7 if fused else rng.choice(9 * (1,) + (3,))
        size = 16 * round(2 * height_px), 16 * round(max(8, 1.3 * height_px))
        scene, pictures = crowded_clip(rng, subject, Stock(job.held_out, job.photos()), size, height_px, frames)
        truth = scene.lines(0)
        lines = _examples(job, pictures, truth, scene.lines(frames - 1), 3 * (rng.random() < 0.3))
        # A detector meets a large subject on a shrunken level of its pyramid.
        yield Shard(lines, [marked(*_shrunk(pictures[0], truth, max(1.0, height_px / log_uniform(rng, 5.5, 20))))])


def _other_scripts(job: Job) -> Iterator[Shard]:
    """Yields lines that the detectors learn to find, and that a reader learns not to make Latin letters of."""
    subject = partial(job.rng.choice((rough_sign, random_brand)), scripts=1.0)
    for lines, pictures, _ in _closeups(subject, 9, job):
        yield Shard([one for one in lines if set(one[1].text) & set(ALPHABET) <= {" "}], pictures)


def _shrunk(picture: Pixels, lines: list[Line], factor: float) -> tuple[Pixels, list[Line]]:
    small = cv2.resize(picture, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)
    return small, [replace(line, box=line.box.mapped(resizing(1 / factor, 1 / factor))) for line in lines]


def _streets(job: Job) -> Iterator[Shard]:
    """Yields real street scenes, at any size for the detectors, and at about their own for the readers."""
    rng, scenes = job.rng, real.street_scenes(job.data, job.held_out)
    for picture, lines in rng.sample(scenes, len(scenes)):
        near, truth = _shrunk(picture, lines, 1 if job.held_out else rng.uniform(1, 1.6))
        far = marked(*_shrunk(picture, lines, log_uniform(rng, 1.1, 4.5)))
        yield Shard(_examples(job, [near], truth, truth, 0), [far])


def _backgrounds(job: Job) -> Iterator[Shard]:
    """Yields real pictures that have no text, through a codec, with the detector's mistakes in them."""
    rng = job.rng
    while True:
        photo = _shrunk(rng.choice(job.photos()), [], log_uniform(rng, 1, 3))[0]
        (picture,) = compressed([photograph(rng, [photo], 256, 192)], "libx264", rng.randint(14, 32))
        yield Shard(_examples(job, [picture], [], [], 6), [marked(picture, [])])


def _real_closeups(subject: Callable[..., Sign], legible_px: float, job: Job) -> Iterator[Shard]:
    return _closeups(partial(subject, job.data), legible_px, job)


KINDS: dict[str, tuple[Callable[[Job], Iterator[Shard]], int]] = {
    "tiny": (_tiny, 28),
    "scenes": (_scenes, 8),
    "brands": (partial(_closeups, SUBJECTS["brands"], 9), 19),
    "plates": (partial(_closeups, SUBJECTS["plates"], 8), 13),
    "displays": (partial(_closeups, SUBJECTS["displays"], 10), 11),
    "signs": (partial(_closeups, SUBJECTS["signs"], 7), 7),
    "dials": (partial(_closeups, SUBJECTS["dials"], 7), 1),
    "scripts": (_other_scripts, 3),
    "meters": (partial(_real_closeups, real.meter_number, 15), 2),
    "receipts": (partial(_real_closeups, real.receipt_number, 10), 1),
    "streets": (_streets, 3),
    "backgrounds": (_backgrounds, 4),
}
"""Each kind of example has its maker, and its share of the shards."""


def make_shard(work: Path, data: Path, kind: str, number: int) -> None:
    if (path := shard_path(work, kind, number)).exists():
        return
    job, lines, pictures = Job(random.Random(path.stem), number == 0, data), [], []
    for made in KINDS[kind][0](job):
        lines += made.lines
        pictures += made.pictures
        if len(lines) >= SHARD_LINES or len(pictures) >= SHARD_PICTURES:
            break
    save(Shard(lines, pictures, mosaics(job.rng, lines)), path)


def shard_order(rounds: int, first: int = 0) -> list[tuple[str, int]]:
    """Each kind comes as often as its share says, spread evenly, so that training can begin with the first shards."""
    shards = [
        ((number - 1) / share, kind, first + number)
        for kind, (_, share) in KINDS.items()
        for number in range(rounds * share + 1)
    ]
    return [(kind, number) for _, kind, number in sorted(shards)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--data", type=Path, default=Path("build/data"), help="the folder of real pictures")
    parser.add_argument("--rounds", type=int, default=3, help="of 100 shards, which take about ten minutes of CPU")
    parser.add_argument("--processes", type=int, help="by default, one for each core")
    args = parser.parse_args()
    cv2.setNumThreads(1)
    with multiprocessing.Pool(args.processes) as pool:
        pool.starmap(partial(make_shard, args.work, args.data), shard_order(args.rounds), chunksize=1)


if __name__ == "__main__":
    main()
