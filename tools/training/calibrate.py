"""Fits the confidence: python -m tools.training.calibrate (PPOCR_MODEL DATA | tesseract) [--clips N]

It runs the whole pipeline, with the nets in streamsr/models, on clips that they were not trained on: real street
photographs from the folder DATA, and simulated signs, plates and displays. It fits a logistic curve to whether each
reading was whole and right, and rewrites that reader's models in calibration.json.
"""

import argparse
import json
import math
import random
import tarfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from itertools import chain, combinations
from pathlib import Path
from string import ascii_uppercase, digits
from typing import NamedTuple

import cv2
import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from streamsr.api import frames_of
from streamsr.config.methods import Methods
from streamsr.core.geometry import Box, Pixels, similarity, to_pixels
from streamsr.core.process import limit_process
from streamsr.core.text import normalized_text
from streamsr.inference.net import MODELS
from streamsr.inference.ppocr import load_ppocr
from streamsr.pipeline import Pipeline
from streamsr.sightings.line import Line
from streamsr.simulate.camera import Camera, film
from streamsr.simulate.codec import compressed
from streamsr.simulate.scene import Placed, Scene, sway
from streamsr.simulate.sign import Style, draw_sign
from tools.accuracy.truth import box_of
from tools.methods import signs
from tools.training.backdrops import log_uniform, outdoors
from tools.training.closeups import closeup_clip
from tools.training.material import fonts, photographs
from tools.training.scenes import Recipe, random_camera, random_clip

SEED = 1_000_000
SIMULATED = ("plates", "small", "brands", "displays", "signs", "plates", "small", "labels")
KINDS = (*SIMULATED, *9 * ("street",))
EITHER_SIGN = ("constant", "size", "shortness", "lone", "number", "short and small", "plain shapes")
"""All other features may only raise the confidence. Free weights that cancel in simulation do not on real footage."""
LEAST_WEIGHTS = {"cut": 7.0, "way up": 1.0, "own differs": 2.5, "second agrees": 0.5}
"""These mistakes are too rare in the clips for the fit to learn, and among the worst. Nor do the clips' frames differ
as much as real ones, so agreement between views would count for too little."""
REAL_WEIGHT = 3
"""A reading of a real photograph counts this many times, as our nets know the simulator's faces too well."""
RIDGE = 5
"""The features overlap, and without this pull towards nothing their weights swing from one run to the next."""
UNSETTLED_WEIGHT = 0.3
"""A reading is seldom published before its line has settled."""
UNLABELLED_BELOW_PX = 12
"""The photographs have some text that is smaller than this, and has no label."""

_load_once = cache(load_ppocr)

Judge = Callable[[str, Box, int], bool | None]
"""Says whether a text at a box, in a frame, is right. None says that it is not known."""


class Trial(NamedTuple):
    """A trial is one reading, and whether it was right. The readings of one line share a weight."""

    model: str
    features: dict[str, float]
    right: bool
    weight: float


class Clip(NamedTuple):
    """A clip is some pictures, the time between them, and what knows their text."""

    pictures: list[Pixels]
    interval_s: float
    judge: Judge


def _phrases(text: str) -> set[str]:
    words = text.split()
    return {normalized_text(" ".join(words[first:last])) for first, last in combinations(range(len(words) + 1), 2)}


def _simulated(scene: Scene, pictures: list[Pixels], interval_s: float = 0.04) -> Clip:
    def judge(text: str, box: Box, frame: int) -> bool | None:
        there = [true for true in scene.lines(frame) if true.box.overlap(box) > 0.3]
        if any(normalized_text(text) == normalized_text(true.text) for true in there):
            return True
        # Words that were split off at a wide space are not misread, and say nothing about the readers.
        unknown = any(true.incidental or normalized_text(text) in _phrases(true.text) for true in there)
        return None if unknown else False

    return Clip(pictures, interval_s, judge)


def _small_signs(rng: random.Random, *heights_px: tuple[float, float]) -> Clip:
    heights = rng.choice(heights_px)
    recipe = Recipe((320, 224), rng.choice((12, 20, 32)), 10, heights, 0.05, True, 5.0, 1.0, (12, 28, 18), 0.25)
    return _simulated(*random_clip(rng, recipe))


def _labels(rng: random.Random) -> Clip:
    """Lone characters and short codes. In the other clips, most readings that short are of no text at all."""
    numbers, height_px = np.random.default_rng(rng.getrandbits(32)), log_uniform(rng, 5, 22)
    scene = Scene(outdoors(rng, photographs(True), 400, 224), motion=sway(numbers, 1.5))
    for row, column in np.ndindex(2, 3):
        font, greys = rng.choice(fonts(True)), rng.choice(((30, 220), (225, 45)))
        text = "".join(rng.choices(sorted(font.characters & set(ascii_uppercase + digits)), k=rng.choice((1, 1, 2, 3))))
        sign = draw_sign([text], Style(font.path, *greys))
        scene.signs.append(Placed(sign, 70 + 130 * column, 56 + 112 * row, height_px, rng.gauss(0, 0.03)))
    return _simulated(scene, compressed(film(scene, Camera(), 8, numbers)), 0.07)


@cache
def _street_labels(data: Path) -> list[dict]:
    labels = map(json.loads, (data / "icdar2015" / "labels.jsonl").read_text().splitlines())
    return [label for label in labels if label["image"].startswith("test_")]


def _street(rng: random.Random, data: Path, number: int) -> Clip:
    """A photograph, filmed by a swaying camera from further away. Each frame has a smear and a loss of its own."""
    label = _street_labels(data)[number % len(_street_labels(data))]
    with tarfile.open(data / "icdar2015" / "images.tar") as archive:
        photograph = cv2.imdecode(np.frombuffer(archive.extractfile(label["image"]).read(), np.uint8), cv2.IMREAD_COLOR)
    scale, numbers = rng.choice((1, 0.75, 0.5, 0.35)), np.random.default_rng(rng.getrandbits(32))
    motion, (rows, columns) = sway(numbers, rng.uniform(0.5, 2)), photograph.shape[:2]
    soft = cv2.GaussianBlur(photograph[..., ::-1], (0, 0), 0.35 / scale) if scale < 1 else photograph[..., ::-1]

    def view(frame: int) -> np.ndarray:
        return motion(frame) @ similarity(scale=scale)

    def picture(frame: int) -> Pixels:
        size = round(scale * columns), round(scale * rows)
        seen = cv2.warpAffine(soft, view(frame)[:2], size, None, cv2.INTER_CUBIC, cv2.BORDER_REPLICATE)
        streak = cv2.line(
            np.zeros((5, 5), np.float32), (2, 2), tuple((2 + numbers.normal(0, 1, 2)).round().astype(int)), 1
        )
        noisy = to_pixels(cv2.filter2D(seen, -1, streak / streak.sum()) + numbers.normal(0, 2, (*seen.shape[:2], 1)))
        return cv2.imdecode(
            cv2.imencode(".jpg", noisy, (cv2.IMWRITE_JPEG_QUALITY, rng.randint(50, 90)))[1], cv2.IMREAD_COLOR
        )

    def judge(text: str, box: Box, frame: int) -> bool | None:
        words = [
            (box_of(np.array(word["polygon"], float)).mapped(view(frame)), word["text"]) for word in label["lines"]
        ]
        under = [(box.offset_of(place)[0], word) for place, word in words if _lies_on(box, place)]
        if any(word is None for _, word in under) or not (under or box.height >= UNLABELLED_BELOW_PX * scale):
            return None
        return normalized_text(" ".join(word for _, word in sorted(under))) == normalized_text(text)

    return Clip([picture(frame) for frame in range(8)], 0.1, judge)


def _lies_on(box: Box, word: Box) -> bool:
    along, across = box.offset_of(word)
    shared = (box.length + word.length) / 2 - abs(along)
    return abs(across) < max(box.height, word.height) / 2 and shared > 0.4 * min(box.length, word.length)


def builtin_trials(second_reader: Path, data: Path, seed: int) -> list[Trial]:
    """One clip in three is read without the second reader."""
    rng, kind = random.Random(seed), KINDS[seed % len(KINDS)]
    if kind == "street":
        made = trials(_pipeline(second_reader, seed), _street(rng, data, seed * 7))
        return [trial._replace(weight=REAL_WEIGHT * trial.weight) for trial in made]
    if kind == "small":
        clip = _small_signs(rng, (2.5, 5), (3, 7), (4, 9), (5, 20))
    elif kind == "labels":
        clip = _labels(rng)
    else:
        clips = (closeup_clip(kind, seed + 10**6 * k, frames=8, size=(400, 224), held_out=True) for k in range(2))
        return [one for clip in clips for one in trials(_pipeline(second_reader, seed), _simulated(*clip, 0.07))]
    return trials(_pipeline(second_reader, seed), clip)


def _pipeline(second_reader: Path, seed: int) -> Pipeline:
    return Pipeline(second_reader=_load_once(second_reader) if seed % 3 else None)


def tesseract_trials(seed: int) -> list[Trial]:
    """Two clips in three are in English, and the rest in other languages."""
    rng = random.Random(seed)
    if seed % 3:
        return trials(Pipeline(methods=Methods(language="eng")), _small_signs(rng, (3, 7), (4, 9), (5, 20)))
    language = rng.choice(list(signs.LANGUAGES))
    texts, font = rng.sample(signs.phrases(language, "practice"), 10), rng.choice(signs.fonts(language))
    clip = signs.sign_clip(texts, font, log_uniform(rng, 4, 14), seed, random_camera(rng), 24)
    return trials(Pipeline(methods=Methods(language=language)), _simulated(*clip))


def _readings(pipeline: Pipeline, clip: Clip) -> Iterator[tuple[Line, Trial]]:
    counted = {}
    for frame in frames_of(clip.pictures, clip.interval_s):
        pipeline.process(frame)
        for line in pipeline.lines:
            if (reading := line.reading).text and counted.get(line) is not reading:
                counted[line] = reading
                if (right := clip.judge(reading.text, line.track.box, line.track.seen_index)) is not None:
                    yield line, Trial(reading.model, reading.features, right, 1.0 if line.settled else UNSETTLED_WEIGHT)


def trials(pipeline: Pipeline, clip: Clip) -> list[Trial]:
    """A line that a rival beats is never published, so its readings do not count."""
    made = [(line, trial) for line, trial in list(_readings(pipeline, clip)) if not line.successor]
    counts = Counter(line for line, _ in made)
    return [trial._replace(weight=trial.weight / math.sqrt(counts[line])) for line, trial in made]


def fit(model: str, made: list[Trial]) -> dict[str, float]:
    names = list(made[0].features)
    features = np.array([[trial.features[name] for name in names] for trial in made])
    right, shares = np.array([trial.right for trial in made]), np.array([trial.weight for trial in made])

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        odds = features @ weights
        value = shares @ np.logaddexp(0, np.where(right, -odds, odds)) + RIDGE * weights @ weights / 2
        return value, features.T @ (shares * (expit(odds) - right)) + RIDGE * weights

    bounds = [(None if name in EITHER_SIGN else LEAST_WEIGHTS.get(name, 0), None) for name in names]
    weights = minimize(loss, np.zeros(len(names)), jac=True, bounds=bounds).x
    sure = expit(features @ weights) >= 0.9
    print(f"{model}: {len(made)} readings, {right.mean():.1%} right; {sure.sum()} sure, {right[sure].mean():.1%} right")
    return dict(zip(names, weights.round(4).tolist(), strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reader")
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--clips", type=int, default=1190)
    args = parser.parse_args()
    limit_process()
    run = tesseract_trials if args.reader == "tesseract" else partial(builtin_trials, Path(args.reader), args.data)
    by_model = defaultdict(list)
    with ProcessPoolExecutor(2) as pool:
        for trial in chain.from_iterable(pool.map(run, range(SEED, SEED + args.clips))):
            by_model[trial.model].append(trial)
    path = MODELS / "calibration.json"
    weights = json.loads(path.read_text()) | {model: fit(model, made) for model, made in by_model.items()}
    path.write_text(json.dumps(weights, indent=2) + "\n")


if __name__ == "__main__":
    main()
