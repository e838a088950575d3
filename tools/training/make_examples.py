"""Makes both nets' examples: python -m tools.training.make_examples WORK_FOLDER [--data FOLDER] [KIND=SHARDS ...]

The reader's lines are tracked and reconstructed by the product's own code. What the shipped detector finds
where there is no text becomes an example of "no text".
"""

import argparse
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
from streamsr.recognize.alphabet import ALPHABET
from streamsr.reconstruct.estimator import Estimator
from streamsr.simulate.sign import SEGMENTS, Line, Sign
from streamsr.track.track import Track
from tools.training import real
from tools.training.backdrops import log_uniform
from tools.training.closeups import SUBJECTS, Subject, crowded_clip, rough_sign
from tools.training.material import photographs
from tools.training.mounting import Stock
from tools.training.scenes import Recipe, random_clip
from tools.training.shards import Example, Shard, save, shard_path

SHARD_LINES, HELD_OUT_LINES, SHARD_PICTURES = 3000, 1000, 300
DISPLAYS = 0.12
"""This share of the tiny clips has only seven-segment digits, large enough to show their decimal point."""
SIZES = (
    ((2.45, 3.6), (18, 26, 36)),
    ((2.45, 4.5), (14, 22, 32)),
    ((2.9, 5.5), (8, 14, 22)),
    ((3.4, 6.5), (6, 10, 16)),
    ((4, 8), (3, 6, 10)),
    ((4.5, 9), (1, 3, 6)),
    ((6, 16), (1, 3)),
    ((8, 30), (1, 2, 4)),
)
"""These are the heights of the tiny clips in pixels, each with the numbers of frames to fuse."""


@dataclass(frozen=True)
class Job:
    """A job is what one shard is made from."""

    rng: random.Random
    held_out: bool
    detector: DetectorNet
    data: Path
    scripts: float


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


def loosened(rng: random.Random, box: Box) -> Box:
    """Returns the box of a legible line as it may come from one frame of real footage, which is looser still."""
    left, right = (rng.triangular(-0.35, 0.7, 0.05) * box.height for _ in range(2))
    length, height = max(box.length + left + right, box.height / 4), box.height * rng.triangular(0.78, 1.32, 1)
    return replace(jittered(rng, box), x=box.x + (right - left) / 2, length=length, height=height)


def _false_lines(job: Job, picture: Pixels, truth: list[Line], most: int) -> list[Line]:
    text = np.zeros_like(picture)
    for line in truth:
        cv2.fillConvexPoly(text, line.box.corners(0.4).round().astype(np.int32), 1)
    false = []
    for found in job.detector.find(picture):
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
        heights_px, counts = ((7, 18), (2, 3, 5)) if displays else rng.choice(SIZES)
        # These are gentler than the detector's scenes, since a line that nothing could read teaches a reader little.
        recipe = Recipe((288, 192), rng.choice(counts), 40, heights_px, 0.04, job.held_out, 5.0, 1.0, (10, 27, 17), 0.4)
        recipe = replace(recipe, faces=rng.choice(("DSEG", SEGMENTS))) if displays else recipe
        scene, pictures = random_clip(rng, replace(recipe, scripts=job.scripts))
        truth = scene.lines(0)
        yield Shard(_examples(job, pictures, truth, scene.lines(recipe.frames - 1), 2 + len(truth) // 8), [])


def _scenes(job: Job) -> Iterator[Shard]:
    """Yields pictures of signs and print for the detector, at every size and angle."""
    rng = job.rng
    for _ in range(SHARD_PICTURES):
        heights_px = rng.choice(((2.3, 5), (2.3, 7), (3, 6), (3, 11), (4, 10), (5, 17), (2.3, 17), (4, 45)))
        signs, turned = rng.choice((0, 4, 10, 20, 30, 30)), rng.choice((0.05, 0.1, 0.4))
        recipe = Recipe((256, 256), rng.choice((1, 1, 2)), signs, heights_px, turned, job.held_out, 3.7, printed=0.5)
        scene, pictures = random_clip(rng, replace(recipe, scripts=job.scripts))
        yield Shard([], [(pictures[-1], scene.lines(recipe.frames - 1))])


def _closeups(subject: Subject, legible_px: float, job: Job) -> Iterator[Shard]:
    """Yields lines, and the pictures that they are in. One frame shows a subject that is `legible_px` high."""
    rng, stock = job.rng, Stock(job.held_out, photographs(job.held_out) + real.backgrounds(job.data, job.held_out)[::3])
    while True:
        fused = rng.random() < 0.1
        height_px = legible_px * rng.uniform(0.65, 1) if fused else log_uniform(rng, legible_px, 24)
        frames = 6 if fused else rng.choice(9 * (1,) + (3,))
        size = 16 * round(2 * height_px), 16 * round(max(8, 1.3 * height_px))
        scene, pictures = crowded_clip(rng, subject, stock, size, height_px, frames)
        truth = scene.lines(0)
        lines = _examples(job, pictures, truth, scene.lines(frames - 1), 3 * (rng.random() < 0.3))
        # The detector meets a large subject on a shrunken level of its pyramid.
        yield Shard(lines, [_shrunk(pictures[0], truth, max(1.0, height_px / log_uniform(rng, 6, 20)))])


def _other_scripts(job: Job) -> Iterator[Shard]:
    """Yields lines in other scripts as "no text", so that the reader does not make Latin letters of them."""
    for lines, _ in _closeups(partial(rough_sign, scripts=1.0), 9, job):
        foreign = [one for one in lines if len(one[1].text) > 1 and set(one[1].text) & set(ALPHABET) <= {" "}]
        yield Shard([(images, replace(line, text=""), height_px) for images, line, height_px in foreign], [])


def _shrunk(picture: Pixels, lines: list[Line], factor: float) -> tuple[Pixels, list[Line]]:
    small = cv2.resize(picture, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)
    return small, [replace(line, box=line.box.mapped(resizing(1 / factor, 1 / factor))) for line in lines]


def _streets(job: Job) -> Iterator[Shard]:
    """Yields each real street scene, at three sizes for the detector and at its own for the reader."""
    for picture, lines in real.street_scenes(job.data, job.held_out):
        sizes = [_shrunk(picture, lines, job.rng.uniform(*span)) for span in ((1.1, 1.8), (1.8, 2.8), (2.8, 4.5))]
        yield Shard(_examples(job, [picture], lines, lines, 0), sizes)


def _backgrounds(job: Job) -> Iterator[Shard]:
    """Yields each real picture that has no text, with the detector's mistakes in it."""
    for picture in real.backgrounds(job.data, job.held_out):
        for shown in (picture, _shrunk(picture, [], job.rng.uniform(1.3, 2.2))[0]):
            yield Shard(_examples(job, [shown], [], [], 6), [(shown, [])])


def _real_closeups(subject: Callable[..., Sign], legible_px: float, job: Job) -> Iterator[Shard]:
    return _closeups(partial(subject, job.data), legible_px, job)


KINDS: dict[str, tuple[Callable[[Job], Iterator[Shard]], int]] = {
    "tiny": (_tiny, 17),
    "scenes": (_scenes, 7),
    "plates": (partial(_closeups, SUBJECTS["plates"], 8), 10),
    "displays": (partial(_closeups, SUBJECTS["displays"], 10), 8),
    "signs": (partial(_closeups, SUBJECTS["signs"], 7), 7),
    "scripts": (_other_scripts, 2),
    "meters": (partial(_real_closeups, real.meter_number, 15), 2),
    "receipts": (partial(_real_closeups, real.receipt_number, 10), 2),
    "streets": (_streets, 2),
    "backgrounds": (_backgrounds, 2),
}
"""Each kind of example has its maker, and the number of shards that it gets by default."""
WHOLE = ("scenes", "streets", "backgrounds")
"""A shard of one of these kinds takes all that its maker yields."""


def make_shard(kind: str, job: Job) -> Shard:
    shard, enough = Shard([], []), HELD_OUT_LINES if job.held_out and kind != "tiny" else SHARD_LINES
    for lines, pictures in KINDS[kind][0](job):
        shard.lines.extend(lines)
        shard.pictures.extend(pictures)
        if len(shard.lines) >= enough and kind not in WHOLE:
            break
    return shard


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("amounts", nargs="*", metavar="KIND=SHARDS", help=f"by default, all of {', '.join(KINDS)}")
    parser.add_argument("--data", type=Path, default=Path("build/data"), help="the folder of real pictures")
    parser.add_argument("--scripts", type=float, default=0, help="the share of tiny lines and scenes that is not Latin")
    args = parser.parse_intermixed_args()
    cv2.setNumThreads(1)
    asked = {kind: int(shards) for kind, shards in (amount.split("=") for amount in args.amounts)}
    amounts = asked or {kind: shards for kind, (_, shards) in KINDS.items()}
    detector = DetectorNet()
    for number in range(max(amounts.values())):
        for kind in (kind for kind, shards in amounts.items() if number < shards):
            if not (path := shard_path(args.work, kind, number)).exists():
                job = Job(random.Random(path.stem), number == 0, detector, args.data, args.scripts)
                save(shard := make_shard(kind, job), path)
                print(f"{path.name}: {len(shard.lines)} lines, {len(shard.pictures)} pictures", flush=True)


if __name__ == "__main__":
    main()
