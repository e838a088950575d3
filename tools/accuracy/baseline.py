"""Measures the accuracy that CI holds the code to, and rewrites it: python -m tools.accuracy.baseline PPOCR_MODEL"""

import argparse
import json
from pathlib import Path

from streamsr.core.text import normalized_text
from streamsr.inference.ppocr import PPOCR
from streamsr.pipeline import Pipeline
from tools.accuracy.scenes import SCENES
from tools.accuracy.truth import Clip, assign

BASELINE = Path(__file__).with_name("baseline.json")


def score(clip: Clip, second_reader: PPOCR | None, min_confidence: float) -> dict[str, int]:
    """The lines whose last text is right, and all else that was said: misread, repeated or stray."""
    published = assign(list(Pipeline(min_confidence, second_reader).run(clip.frames)), clip.lines)
    right = sum(normalized_text(line.text) in map(normalized_text, published[line][-1:]) for line in clip.lines)
    return {"right": right, "wrong": sum(map(len, published.values())) - right}


def measure(second_reader: PPOCR) -> dict[str, dict[str, dict[str, int]]]:
    """For each way of running, the score of each scene."""
    clips = {name: make() for name, make in SCENES.items()}
    ways = {"default": (second_reader, 0.9), "alone": (None, 0.9), "best guess, alone": (None, 0.0)}
    return {way: {name: score(clip, *settings) for name, clip in clips.items()} for way, settings in ways.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("second_reader", type=Path)
    BASELINE.write_text(json.dumps(measure(PPOCR(parser.parse_args().second_reader)), indent=1) + "\n")


if __name__ == "__main__":
    main()
