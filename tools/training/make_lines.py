"""Makes the reader's examples: python -m tools.training.make_lines WORK_FOLDER [--shards N] [--scripts SHARE]

Each is a simulated line that the product itself has tracked and reconstructed. What the detector in the
work folder finds where there is no text becomes an example of "no text".
"""

import argparse
import pickle
import random
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from streamsr.core.frame import Frame
from streamsr.core.geometry import Box, Pixels, inverse
from streamsr.detect.net import DetectorNet
from streamsr.reconstruct.estimator import Estimator
from streamsr.simulate.sign import SEGMENTS, Line
from streamsr.track.track import Track
from tools.training.scenes import Recipe, random_clip

SHARD_LINES = 3000
DISPLAYS = 0.12
"""The share of clips that have only seven-segment digits, large enough to show their tiny decimal point."""
WIDTH, HEIGHT = 288, 192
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
"""Heights in pixels, each with the numbers of frames to fuse."""

Example = tuple[Pixels, Line, float]
"""The sharp image and the mean on the grid, the truth on that grid, and the line's height in the picture."""


def jittered(rng: random.Random, box: Box) -> Box:
    """The box as loosely as the detector might give it."""
    left, right = ((rng.gauss(0.05, 0.14) + rng.random() * (rng.random() < 0.08)) * box.height for _ in range(2))
    return Box(
        box.x + (right - left) / 2,
        box.y + rng.gauss(0, 0.06) * box.height,
        max(box.length + left + right, box.height / 4),
        box.height * np.exp(rng.gauss(0, 0.08)),
        box.angle + rng.gauss(0, 0.1) * box.height / max(box.length, 2 * box.height),
    )


def _false_lines(rng: random.Random, detector: DetectorNet, picture: Pixels, truth: list[Line]) -> list[Line]:
    text = np.zeros_like(picture)
    for line in truth:
        cv2.fillConvexPoly(text, line.box.corners(0.4).round().astype(np.int32), 1)
    false = []
    for found in detector.find(picture):
        area = cv2.fillConvexPoly(np.zeros_like(picture), found.box.corners(0.3).round().astype(np.int32), 1)
        if not (area & text).any():
            false.append(Line("", found.box, found.dark))
    return rng.sample(false, min(len(false), 2 + len(truth) // 8))


def examples(rng: random.Random, detector: DetectorNet, held_out: bool, scripts: float) -> Iterator[Example]:
    while True:
        displays = not held_out and rng.random() < DISPLAYS
        heights_px, counts = ((7, 18), (2, 3, 5)) if displays else rng.choice(SIZES)
        frame_count, signs = rng.choice(counts), 40
        # Gentler than the detector's scenes: a line that nothing could read teaches a reader little.
        recipe = Recipe((WIDTH, HEIGHT), frame_count, signs, heights_px, 0.04, held_out, 5.0, 1.0, (10, 27, 17), 0.4)
        recipe = replace(recipe, scripts=scripts)
        scene, pictures = random_clip(
            rng, replace(recipe, faces=rng.choice(("DSEG", SEGMENTS))) if displays else recipe
        )
        fields = rng.random() < 0.06
        frames = [Frame(p, i, i / 25, (1, 1 + fields), (0, i % 2 * fields)) for i, p in enumerate(pictures)]
        truth = scene.lines(0)
        later = dict(zip(map(id, truth), scene.lines(frame_count - 1), strict=True))
        for line in truth + _false_lines(rng, detector, pictures[0], truth):
            corners = line.box.corners()
            if line.text and (corners.min() < 0 or (corners.max(axis=0) > (WIDTH, HEIGHT)).any()):
                continue
            track = Track(jittered(rng, line.box), frames[0])
            on_grid = replace(line, box=line.box.mapped(inverse(track.pose)))
            for frame in frames[1:]:
                if not track.follow(frame) and track.misses > 2:
                    break
            if not track.window or track.misses > 2 or (line.text and track.window.noise > 0.5):
                continue
            if line.text and track.box.cover(later[id(line)].box) < 0.7:
                continue
            result = Estimator().reconstruct(track.window)
            images = np.dstack([result.sharp, result.mean])
            stretch = min(2.0, 255 / (np.ptp(images) + 1))  # keeps the overshoot, and the precision of faint lines
            yield ((images - images.min()) * stretch + 0.5).astype(np.uint8), on_grid, line.box.height


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--shards", type=int, default=65, help=f"of {SHARD_LINES} lines; the first has held-out fonts")
    parser.add_argument("--scripts", type=float, default=0, help="the share of lines that are not Latin")
    args = parser.parse_args()
    cv2.setNumThreads(1)
    for shard in range(args.shards):
        path = args.work / f"lines-{shard:03}.pickle"
        if not path.exists():
            made = examples(random.Random(shard), DetectorNet(args.work / "detector.onnx"), shard == 0, args.scripts)
            path.with_suffix(".part").write_bytes(pickle.dumps(list(islice(made, SHARD_LINES))))
            path.with_suffix(".part").replace(path)


if __name__ == "__main__":
    main()
