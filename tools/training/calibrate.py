"""Fits the confidence: python -m tools.training.calibrate PPOCR_MODEL [--clips N]

It runs the whole pipeline, with the nets in streamsr/models, on simulated clips in held-out fonts, and
fits a logistic curve to whether each verdict was right. It writes streamsr/models/calibration.json.
"""

import argparse
import json
import random
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression

from streamsr.nets import MODELS
from streamsr.pipeline import Pipeline
from streamsr.recognize.gist import gist
from streamsr.recognize.ppocr import PPOCR
from streamsr.video.frame import Frame
from tools.training.scenes import Recipe, random_clip

SEED = 1_000_000


def verdicts(pipeline: Pipeline, seed: int) -> Iterator[tuple[tuple[float, ...], bool]]:
    """The evidence for each verdict that could be published, and whether it was right."""
    rng = random.Random(seed)
    heights_px = rng.choice(((2.5, 5), (3, 7), (4, 9), (5, 20)))
    recipe = Recipe((384, 256), rng.choice((12, 20, 32)), 12, heights_px, 0.05, True, 4.8, 1.0, (12, 30, 19))
    scene, pictures = random_clip(rng, recipe)
    counted = {}
    for index, picture in enumerate(pictures):
        pipeline.process(Frame(picture, index, index / 25))
        for line in pipeline.lines:
            if line.confirmed and counted.get(line) is not line.verdict:
                counted[line], box = line.verdict, line.track.box
                there = [true.text for true in scene.lines(line.track.seen_index) if true.box.cover(box) > 0.3]
                yield line.verdict.evidence, gist(line.verdict.text) in map(gist, there)
    pipeline.finish()


def fit(second_reader: Path | None, clips: int) -> list[float]:
    pipeline = Pipeline(second_reader=PPOCR(second_reader) if second_reader else None)
    pairs = [pair for seed in range(SEED, SEED + clips) for pair in verdicts(pipeline, seed)]
    longest = max(len(evidence) for evidence, _ in pairs)  # the second reader is not asked about every line
    pairs = [pair for pair in pairs if len(pair[0]) == longest]
    evidence, right = np.array([pair[0] for pair in pairs]), np.array([pair[1] for pair in pairs])
    model = LogisticRegression(fit_intercept=False, C=3, max_iter=1000).fit(evidence, right)
    sure = model.predict_proba(evidence)[:, 1] >= 0.9
    print(f"{len(right)} verdicts, {right.mean():.1%} right; {sure.mean():.1%} sure, of which {right[sure].mean():.1%}")
    return model.coef_[0].round(4).tolist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("second_reader", type=Path)
    parser.add_argument("--clips", type=int, default=100)
    args = parser.parse_args()
    with ProcessPoolExecutor(2) as pool:
        alone, with_second = pool.map(fit, (None, args.second_reader), (args.clips, args.clips))
    weights = {"alone": alone, "with_second": with_second}
    (MODELS / "calibration.json").write_text(json.dumps(weights, indent=2) + "\n")


if __name__ == "__main__":
    main()
