"""The text classifier's examples: the MSER regions of simulated clips, as the detector would find them."""

import random
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.metrics import f1_score, precision_score, recall_score

from streamsr.baselines.keyframes import doubled, shifts_from_first
from streamsr.baselines.regions import Region, find_regions, patch
from streamsr.core.geometry import Box, Pixels
from streamsr.simulate.scene import Scene
from tools.methods import signs
from tools.training.scenes import Recipe, random_camera, random_clip

PARTS = {"training": (0, 600_000), "validation": (1, 10_000), "test": (2, 20_000)}
"""Each part's seed and size. The last two have only fonts and photographs that the first lacks."""
PER_CLIP = 150
SCRIPTS = 0.06
"""The share of training clips that are in other scripts."""
THESIS_TEXT_SHARE = 190 / 245
"""This is the share of text among the thesis's test patches. An F-score rises with this share."""


class Patches(NamedTuple):
    images: np.ndarray
    is_text: np.ndarray


def scores(is_text: np.ndarray, taken: np.ndarray) -> dict[str, float]:
    """Returns the scores in per cent. `taken` says which were taken for text."""
    share = is_text.mean()
    weights = np.where(is_text, THESIS_TEXT_SHARE / share, (1 - THESIS_TEXT_SHARE) / (1 - share))
    shares = {
        "Text": share,
        "Precision": precision_score(is_text, taken),
        "Recall": recall_score(is_text, taken),
        "F": f1_score(is_text, taken),
        "F at the thesis's share of text": f1_score(is_text, taken, sample_weight=weights),
    }
    return {name: round(100 * float(value), 2) for name, value in shares.items()}


def is_on(line: Box, region: Region) -> bool:
    """Says whether a region is a letter of the line, a part of one, or several together."""
    along, across = line.offset_of(Box(region.x, region.y, 1, 1))
    thickness = region.height - region.width * abs(np.sin(line.angle))
    return abs(along) < line.length / 2 and abs(across) < 0.7 * line.height and thickness < 1.5 * line.height + 1


def _clip(rng: random.Random, held_out: bool) -> tuple[Scene, list[Pixels]]:
    if not held_out and rng.random() < SCRIPTS:
        language = rng.choice(("jpn", "hin", "ben", "mal"))
        texts, font = rng.sample(signs.phrases(language, "practice"), 6), rng.choice(signs.fonts(language))
        return signs.sign_clip(texts, font, rng.uniform(6, 20), rng.getrandbits(32), random_camera(rng), 3)
    heights_px = rng.choice(((3.5, 8), (4, 12), (6, 40)))
    return random_clip(rng, Recipe((320, 224), 3, 8, heights_px, 0.0, held_out, printed=0.2, photos_held_out=held_out))


def _examples(rng: random.Random, held_out: bool) -> Iterator[tuple[np.ndarray, bool]]:
    while True:
        scene, (before, key, after) = _clip(rng, held_out)
        pictures = [key, before, after]
        images = [key, doubled(pictures, shifts_from_first(pictures))]
        regions, lines = find_regions(images), [line.box for line in scene.lines(1)]
        for region in rng.sample(regions, min(len(regions), PER_CLIP)):
            yield patch(images, region), any(is_on(line, region) for line in lines)


def patches(work: Path, part: str) -> Patches:
    """Returns one part's patches, which are made once and kept in the work folder."""
    path, (seed, size) = work / f"patches-{part}.npz", PARTS[part]
    if not path.exists():
        examples = _examples(random.Random(seed), part != "training")
        images, is_text = zip(*islice(examples, size), strict=True)
        np.savez(path.with_suffix(".part.npz"), images=np.array(images, np.float16), is_text=is_text)
        path.with_suffix(".part.npz").replace(path)
    with np.load(path) as saved:
        return Patches(saved["images"].astype(np.float32), saved["is_text"])
