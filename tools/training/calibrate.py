"""Fits the confidence: python -m tools.training.calibrate PPOCR_MODEL [--clips N]

It runs the whole pipeline, with the nets in streamsr/models, on simulated clips in held-out fonts, and
fits a logistic curve to whether each verdict was right. It writes streamsr/models/calibration.json.
"""

import argparse
import json
import random
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import combinations
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from streamsr.nets import MODELS
from streamsr.pipeline import Pipeline
from streamsr.recognize.gist import gist
from streamsr.recognize.ppocr import PPOCR
from streamsr.video.frame import Frame
from tools.training.scenes import Recipe, random_clip

SEED = 1_000_000
EITHER_SIGN = ("constant", "size", "shortness", "short and small", "plain shapes")
"""All other evidence may only raise the confidence. Free weights that cancel in simulation do not on real footage."""

Trial = tuple[dict[str, float], bool]


def _phrases(text: str) -> set[str]:
    words = text.split()
    return {gist(" ".join(words[first:last])) for first, last in combinations(range(len(words) + 1), 2)}


def trials(second_reader: Path, seed: int) -> list[Trial]:
    """The evidence for each verdict that could be published, and whether it was right."""
    rng, pipeline = random.Random(seed), Pipeline(second_reader=PPOCR(second_reader) if seed % 3 else None)
    heights_px = rng.choice(((2.5, 5), (3, 7), (4, 9), (5, 20)))
    recipe = Recipe((320, 224), rng.choice((12, 20, 32)), 10, heights_px, 0.05, True, 5.0, 1.0, (12, 28, 18), 0.25)
    scene, pictures = random_clip(rng, recipe)
    counted, made = {}, []
    for index, picture in enumerate(pictures):
        pipeline.process(Frame(picture, index, index / 25))
        for line in pipeline.lines:
            if line.confirmed and line.track.has_room(1) and counted.get(line) is not line.verdict:
                counted[line], box = line.verdict, line.track.box
                there = [true.text for true in scene.lines(line.track.seen_index) if true.box.cover(box) > 0.3]
                read = gist(line.verdict.text)
                right = read in map(gist, there)
                # Words split off at a wide space are not misread, and say nothing about the readers.
                if right or not any(read in _phrases(text) for text in there):
                    made.append((line.verdict.evidence, right))
    return made


def fit(made: list[Trial]) -> dict[str, float]:
    names = list(made[0][0])
    evidence = np.array([[seen[name] for name in names] for seen, _ in made])
    right = np.array([was_right for _, was_right in made])

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        odds = evidence @ weights
        value = np.logaddexp(0, np.where(right, -odds, odds)).sum() + weights @ weights / 2
        return value, evidence.T @ (expit(odds) - right) + weights

    bounds = [(None if name in EITHER_SIGN else 0, None) for name in names]
    weights = minimize(loss, np.zeros(len(names)), jac=True, bounds=bounds).x
    sure = expit(evidence @ weights) >= 0.9
    print(f"{len(right)} verdicts, {right.mean():.1%} right; {sure.mean():.1%} sure, of which {right[sure].mean():.1%}")
    return dict(zip(names, weights.round(4).tolist(), strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("second_reader", type=Path)
    parser.add_argument("--clips", type=int, default=210)
    args = parser.parse_args()
    with ProcessPoolExecutor(2) as pool:
        clips = pool.map(partial(trials, args.second_reader), range(SEED, SEED + args.clips))
        made = [trial for clip in clips for trial in clip]
    weights = {
        name: fit([trial for trial in made if ("second" in trial[0]) == with_second])
        for name, with_second in (("alone", False), ("with_second", True))
    }
    (MODELS / "calibration.json").write_text(json.dumps(weights, indent=2) + "\n")


if __name__ == "__main__":
    main()
