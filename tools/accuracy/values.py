"""Measures the reading of values: each labelled number in some clips is given a loose box.

python -m tools.accuracy.values CLIP.json...
"""

import argparse
import json
import re
from collections import Counter
from pathlib import Path

import numpy as np

from streamsr.config.camera import CameraConfig, ValueConfig
from streamsr.events import Value
from streamsr.inference import download
from tools.accuracy.jobs import analyzed, frames_of

NUMBER = re.compile(r"(?:[A-Za-z ]+= )?(-?\d+(?:\.\d+)?)(?: ?°?[A-Za-z]{1,2})?")
MARGIN_CAPS, MAX_TILT = (0.2, 0.6), 0.2
"""Each side of a box is this far from the digits. A number that is turned further, as on a dial, is left out."""


def boxed_numbers(labels: dict, rng: np.random.Generator) -> list[tuple[float, range, list[float]]]:
    """Returns each number with its frames, and a box around all the places that it has."""
    numbers = []
    for line in labels["lines"]:
        path = np.array(line["path"])
        corners = path[:, 1:].reshape(-1, 2)
        dx, dy = corners[1] - corners[0]
        if (number := NUMBER.fullmatch(line["text"])) and abs(dy) < MAX_TILT * dx:
            margins = line["height"] * rng.uniform(*MARGIN_CAPS, (2, 2))
            first, last = np.maximum(corners.min(axis=0) - margins[0], 0), corners.max(axis=0) + margins[1]
            frames = range(int(path[0, 0]), int(path[-1, 0]) + 1)
            numbers.append((float(number[1]), frames, np.round([*first, *(last - first)]).tolist()))
    return numbers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", type=Path, nargs="+")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    counts, rng = Counter[str](), np.random.default_rng(arguments.seed)
    for path in arguments.labels:
        labels = json.loads(path.read_text())
        numbers = boxed_numbers(labels, rng)
        for frames in dict.fromkeys(frames for _, frames, _ in numbers):
            shown = {str(place): one for place, one in enumerate(numbers) if one[1] == frames}
            camera = CameraConfig(url="-", values={name: ValueConfig(box=one[2]) for name, one in shown.items()})
            events = analyzed(frames_of(path.with_name(labels["clip"]), frames), camera, download.find(None))
            for name, (truth, _, _) in shown.items():
                read = {event.value for event in events if isinstance(event, Value) and event.name == name} - {None}
                counts[outcome := "wrong" if read - {truth} else "right" if read else "unread"] += 1
                if outcome != "right":
                    print(f"{path.stem}: {truth:g} is {outcome}", *read)
    print(f"{counts.total()} numbers: {counts['right']} right, {counts['unread']} unread, {counts['wrong']} wrong")


if __name__ == "__main__":
    main()
