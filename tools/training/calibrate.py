"""Fits the confidence: python -m tools.training.calibrate (PPOCR_MODEL | tesseract) [--clips N]

It runs the whole pipeline, with the nets in streamsr/models, on simulated clips in held-out fonts, and
fits a logistic curve to whether each verdict was right. It rewrites that reader's part of calibration.json.
"""

import argparse
import json
import random
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import chain, combinations
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from streamsr.config.methods import Methods
from streamsr.core.frame import Frame
from streamsr.core.geometry import Pixels
from streamsr.core.text import normalized_text
from streamsr.inference.net import MODELS
from streamsr.inference.ppocr import PPOCR
from streamsr.pipeline import Pipeline
from streamsr.simulate.scene import Scene
from tools.methods import signs
from tools.training.backdrops import log_uniform
from tools.training.scenes import Recipe, random_camera, random_clip

SEED = 1_000_000
EITHER_SIGN = ("constant", "size", "shortness", "short and small", "plain shapes")
"""All other features may only raise the confidence. Free weights that cancel in simulation do not on real footage."""

Trial = tuple[dict[str, float], bool]


def _phrases(text: str) -> set[str]:
    words = text.split()
    return {normalized_text(" ".join(words[first:last])) for first, last in combinations(range(len(words) + 1), 2)}


def _held_out_clip(rng: random.Random, *heights_px: tuple[float, float]) -> tuple[Scene, list[Pixels]]:
    heights = rng.choice(heights_px)
    recipe = Recipe((320, 224), rng.choice((12, 20, 32)), 10, heights, 0.05, True, 5.0, 1.0, (12, 28, 18), 0.25)
    return random_clip(rng, recipe)


def builtin_trials(second_reader: Path, seed: int) -> list[Trial]:
    pipeline = Pipeline(second_reader=PPOCR(second_reader) if seed % 3 else None)
    return trials(pipeline, *_held_out_clip(random.Random(seed), (2.5, 5), (3, 7), (4, 9), (5, 20)))


def tesseract_trials(seed: int) -> list[Trial]:
    """Two clips in three are in English, and the rest in other languages."""
    rng = random.Random(seed)
    if seed % 3:
        return trials(Pipeline(methods=Methods(language="eng")), *_held_out_clip(rng, (3, 7), (4, 9), (5, 20)))
    language = rng.choice(list(signs.LANGUAGES))
    texts, font = rng.sample(signs.phrases(language, "practice"), 10), rng.choice(signs.fonts(language))
    clip = signs.sign_clip(texts, font, log_uniform(rng, 4, 14), seed, random_camera(rng), 24)
    return trials(Pipeline(methods=Methods(language=language)), *clip)


def trials(pipeline: Pipeline, scene: Scene, pictures: list[Pixels]) -> list[Trial]:
    """The features for each verdict that could be published, and whether it was right."""
    counted, made = {}, []
    for index, picture in enumerate(pictures):
        pipeline.process(Frame(picture, index, index / 25))
        for line in pipeline.lines:
            if line.confirmed and line.track.has_room(1) and counted.get(line) is not line.verdict:
                counted[line], box = line.verdict, line.track.box
                there = [true.text for true in scene.lines(line.track.seen_index) if true.box.cover(box) > 0.3]
                read = normalized_text(line.verdict.text)
                right = read in map(normalized_text, there)
                # Words split off at a wide space are not misread, and say nothing about the readers.
                if right or not any(read in _phrases(text) for text in there):
                    made.append((line.verdict.features, right))
    return made


def fit(made: list[Trial]) -> dict[str, float]:
    names = list(made[0][0])
    features = np.array([[seen[name] for name in names] for seen, _ in made])
    right = np.array([was_right for _, was_right in made])

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        odds = features @ weights
        value = np.logaddexp(0, np.where(right, -odds, odds)).sum() + weights @ weights / 2
        return value, features.T @ (expit(odds) - right) + weights

    bounds = [(None if name in EITHER_SIGN else 0, None) for name in names]
    weights = minimize(loss, np.zeros(len(names)), jac=True, bounds=bounds).x
    sure = expit(features @ weights) >= 0.9
    print(f"{len(right)} verdicts, {right.mean():.1%} right; {sure.mean():.1%} sure, of which {right[sure].mean():.1%}")
    return dict(zip(names, weights.round(4).tolist(), strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reader")
    parser.add_argument("--clips", type=int, default=210)
    args = parser.parse_args()
    run = tesseract_trials if args.reader == "tesseract" else partial(builtin_trials, Path(args.reader))
    tables = defaultdict(list)
    with ProcessPoolExecutor(2) as pool:
        for trial in chain.from_iterable(pool.map(run, range(SEED, SEED + args.clips))):
            name = "tesseract" if run is tesseract_trials else "with_second" if "second" in trial[0] else "alone"
            tables[name].append(trial)
    path = MODELS / "calibration.json"
    weights = json.loads(path.read_text()) | {name: fit(made) for name, made in tables.items()}
    path.write_text(json.dumps(weights, indent=2) + "\n")


if __name__ == "__main__":
    main()
