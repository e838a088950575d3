"""The lines that MSER finds, with super-resolution and without, and the classifiers' scores."""

import json
from concurrent.futures import Executor
from pathlib import Path

import numpy as np

from streamsr.baselines.keyframes import doubled, enlarged, shifts_from_first
from streamsr.baselines.mser import Classifier, find_lines
from streamsr.baselines.regions import find_regions, patch
from streamsr.config.methods import Methods
from streamsr.core.geometry import Box, Pixels, to_pixels
from streamsr.detect.net import Detection, DetectorNet
from streamsr.detect.pieces import joined
from tools.accuracy.truth import labelled
from tools.methods.bench import HEIGHTS_PX, Run, characters, ladders, scored
from tools.pages import table
from tools.training.make_patches import is_on, scores

KEY_FRAMES = (4, 20)
FOUND_SHARE = 0.8
WAYS = ("MSER on the key frame", "And on its bicubic double", "And on its Papoulis-Gerchberg double", "The default net")
COMPARED = Path(__file__).parents[1] / "training" / "classifiers.json"


def _key_frames(labels: Path) -> list[tuple[list[Pixels], list[tuple[float, Box]]]]:
    """Each with its two neighbours, and the height and box of each true line's capitals."""
    clip = labelled(labels)
    pictures = {frame.index: frame.luma for frame in clip.frames if frame.index <= max(KEY_FRAMES) + 1}
    return [
        (
            [pictures[key], pictures[key - 1], pictures[key + 1]],
            [(true.height_px, true.capitals(key)) for true in clip.lines],
        )
        for key in KEY_FRAMES
    ]


def _is_found(true: Box, detections: list[Detection]) -> bool:
    """Whether one of them has most of the line, and is not much longer."""
    return any(found.box.cover(true) >= FOUND_SHARE and true.cover(found.box) >= 0.6 for found in detections)


def _found(labels: Path) -> np.ndarray:
    """[way, height]: the share of lines found. A last column counts the detections that are on no line."""
    classifier, shares = Classifier(), []
    for pictures, truth in _key_frames(labels):
        key = pictures[0]
        doubles = [], [to_pixels(enlarged(key))], [doubled(pictures, shifts_from_first(pictures))]
        ways = [*(find_lines([key, *double], classifier) for double in doubles), joined(DetectorNet().find(key))]
        shares.append(
            [
                [np.mean([_is_found(box, found) for h, box in truth if h == height]) * 100 for height in HEIGHTS_PX]
                + [sum(not any(box.cover(one.box) for _, box in truth) for one in found)]
                for found in ways
            ]
        )
    return np.mean(shares, axis=0)


def lines_found(pool: Executor, bench: Path) -> str:
    shares = np.mean(list(pool.map(_found, ladders(bench))), axis=0)
    read = scored(pool, (Run(labels, Methods(detector="mser")) for labels in ladders(bench))).values()
    rows = [[way, *row] for way, row in zip(WAYS, shares, strict=True)]
    rows.append(
        ["Characters read, end to end, with `--detector mser`", *(characters(read, [h]) for h in HEIGHTS_PX), ""]
    )
    return table(["", *(f"{height:g} px" for height in HEIGHTS_PX), "False lines in a frame"], rows)


def _classified(labels: Path) -> np.ndarray:
    """[(is text, taken for text), region]"""
    pictures, truth = _key_frames(labels)[0]
    images = [pictures[0], doubled(pictures, shifts_from_first(pictures))]
    regions = find_regions(images)
    probabilities = Classifier().probabilities([patch(images, region) for region in regions])
    return np.array([[any(is_on(box, region) for _, box in truth) for region in regions], probabilities > 0.5])


def classifiers(pool: Executor, bench: Path) -> str:
    is_text, taken = np.hstack(list(pool.map(_classified, ladders(bench))))
    rows = json.loads(COMPARED.read_text()) | {"The shipped one, on the ladders": scores(is_text, taken)}
    return table(["", *next(iter(rows.values()))], ([name, *row.values()] for name, row in rows.items()))
