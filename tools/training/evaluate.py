"""Compares nets on the held-out examples: python -m tools.training.evaluate WORK_FOLDER NET.onnx ...

Each net is run alone, with no tracker, word list or second reader. A file is a reader or a detector by its name.
"""

import argparse
import random
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np

from streamsr.core.geometry import Box
from streamsr.core.text import normalized_text
from streamsr.detect.net import DetectorNet
from streamsr.detect.search import brightened
from streamsr.recognize.crop import Framing
from streamsr.recognize.net import ReaderNet
from streamsr.reconstruct.result import Reconstruction
from streamsr.simulate.sign import Line
from tools.training.make_examples import KINDS, jittered
from tools.training.shards import Shard, held_out

Scores = dict[str, list[float]]


def _group(kind: str, height_px: float) -> str:
    """The kinds that have tiny text are scored by height."""
    if kind not in ("tiny", "scenes"):
        return kind
    return f"{kind}, from {max(least for least in (0, 3.5, 4.5, 7) if height_px >= least):3.1f} px"


def score_reader(model: Path, kinds: dict[str, Shard]) -> Scores:
    """Counts the lines that are read exactly, in boxes as loose as the detector's."""
    net, rng, scores = ReaderNet(model), random.Random(0), defaultdict(list)
    for kind, shard in kinds.items():
        for images, line, height_px in shard.lines:
            image = Reconstruction(*images.astype(np.float32).transpose(2, 0, 1), 0).straightened(line.box, line.sag)
            text = net.read(image, Framing(jittered(rng, line.box), line.dark)).text
            truth = "" if kind == "scripts" else line.text
            group = _group(kind, height_px) if line.text or kind == "scripts" else "no text"
            scores[f"{group}: right, %"].append(100 * (normalized_text(text) == normalized_text(truth)))
    return scores


def _is_whole(line: Line, box: Box, dark: bool) -> bool:
    along, across = line.box.offset_of(box)
    ends = abs(along) + abs(box.length - line.box.length) / 2
    fits = ends < 0.7 * line.box.height and abs(across) < 0.25 * line.box.height
    return fits and 0.75 < box.height / line.box.height < 1.33 and dark == line.dark


def score_detector(model: Path, kinds: dict[str, Shard]) -> Scores:
    """Counts the lines that are found whole, with their height and polarity, and the detections on no text."""
    net, scores = DetectorNet(model), defaultdict(list)
    for kind, shard in kinds.items():
        for picture, lines, owners in shard.pictures:
            found = net.find(brightened(picture))
            for line in lines:
                corners = line.box.corners()
                inside = corners.min() >= 0 and (corners.max(axis=0) <= picture.shape[::-1]).all()
                if inside and 2.5 <= line.box.height <= 16:
                    whole = any(_is_whole(line, one.box, one.dark) for one in found)
                    scores[f"{_group(kind, line.box.height)}: found, %"].append(100 * whole)
            false = sum(not owners[round(one.box.y), round(one.box.x)] for one in found)
            scores[f"{kind}: false in a megapixel"].append(1e6 * false / picture.size)
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("models", type=Path, nargs="+")
    args = parser.parse_args()
    cv2.setNumThreads(1)
    kinds = {kind: held_out(args.work, kind) for kind in KINDS}
    columns = [(score_reader if "reader" in model.name else score_detector)(model, kinds) for model in args.models]
    print(*args.models, sep=", ")
    for name in sorted(columns[0]):
        print(f"{name:40} of {len(columns[0][name]):5}", *(f"{np.mean(scores[name]):7.1f}" for scores in columns))


if __name__ == "__main__":
    main()
