"""Measures the accuracy that CI holds the code to, and rewrites it: python -m tools.accuracy.baseline PPOCR_MODEL"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

from streamsr.core.process import limit_process
from streamsr.core.text import normalized_text
from streamsr.inference.ppocr import PPOCR, load_ppocr
from streamsr.pipeline import Pipeline
from tools.accuracy.scenes import SCENES
from tools.accuracy.truth import Clip, assign

BASELINE = Path(__file__).with_name("baseline.json")


def score(clip: Clip, second_reader: PPOCR | None, min_confidence: float) -> dict[str, int]:
    """Counts the lines whose last text is right, and all else that was said: misread, repeated or stray.

    A switch is a further sighting of a line that already has one.
    """
    events = list(Pipeline(min_confidence, second_reader).run(clip.frames))
    published, started = assign(events, clip.lines), assign([e for e in events if e.type == "text.new"], clip.lines)
    right = sum(normalized_text(line.text) in map(normalized_text, published[line][-1:]) for line in clip.lines)
    switches = sum(len(started[line][1:]) for line in clip.lines)
    return {"right": right, "wrong": sum(map(len, published.values())) - right, "switches": switches}


def one_frame(clip: Clip) -> Clip:
    """The clip's middle frame alone, which shows what fusion adds."""
    frames = list(clip.frames)
    return replace(clip, frames=[frames[len(frames) // 2]])


def measure(second_reader: PPOCR) -> dict[str, dict[str, dict[str, int]]]:
    """For each way of running, the score of each scene."""
    clips = {name: make() for name, make in SCENES.items()}
    return {
        "default": {name: score(clip, second_reader, 0.9) for name, clip in clips.items()},
        "alone": {name: score(clip, None, 0.9) for name, clip in clips.items()},
        "best guess, alone": {name: score(clip, None, 0.0) for name, clip in clips.items()},
        "best guess, alone, one frame": {name: score(one_frame(clip), None, 0.0) for name, clip in clips.items()},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("second_reader", type=Path)
    limit_process()
    BASELINE.write_text(json.dumps(measure(load_ppocr(parser.parse_args().second_reader)), indent=1) + "\n")


if __name__ == "__main__":
    main()
