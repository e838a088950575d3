"""Measures passages on simulated traffic, with lettering, queues and tailgating.

python -m tools.accuracy.vehicles [--vehicles 200] [--seed 0]
"""

import argparse
import random
import string
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

import numpy as np

from streamsr.alerts.engine import Engine, Now
from streamsr.alerts.rule import Rule
from streamsr.config.camera import CameraConfig
from streamsr.config.rules import RuleConfig
from streamsr.core.frame import Frame
from streamsr.core.geometry import Matrix, similarity
from streamsr.core.plates import differ_by_a_gap
from streamsr.core.text import normalized_text
from streamsr.events import Alert, Passage
from streamsr.inference import download
from streamsr.simulate.camera import Camera, film
from streamsr.simulate.codec import compressed
from streamsr.simulate.scene import Placed, Scene, landscape, sway
from streamsr.simulate.sign import CAP, Sign, Style, draw_sign
from tools.accuracy.jobs import analyzed

WIDTH, HEIGHT, FPS, PER_CLIP = 256, 320, 15, 10
LAYOUTS = {
    "GB": ("AA99 AAA", "AA99/AAA"),
    "DE": ("A AA 1999", "AA A 199", "AAA AA 19", "AA/AA 199"),
    "FR": ("AA-999-AA",),
    "ES": ("9999 CCC", "9999/CCC"),
    "NL": ("CC-999-C", "1-CCC-99"),
}
"""A is a letter, C a consonant, 9 a digit and 1 a digit other than 0. A slash begins a second row."""
LETTERING = "HARBOUR/0383 2362", "FRESH FISH", "TAXI", "0207 946 0958", "PLUMBING/HEATING", "EXPRESS 24"
ZONES = {"street": [[0, 0], [1, 0], [1, 0.5], [0, 0.5]], "yard": [[0, 0.5], [1, 0.5], [1, 1], [0, 1]]}
_DRAWN = {"A": "ABCDEFGHJKLMNOPRSTUVWXYZ", "C": "BCDFGHJKLMNPRSTVXZ", "9": string.digits, "1": string.digits[1:]}
_ALIKE = dict(zip("B8S5Z2G6DOCEFMN3149PRUV70", "8B5S2Z6GODGFENM8718RPVU18", strict=True))


@dataclass(frozen=True, slots=True)
class Driven(Placed):
    """This is a vehicle's front, which has its own place in each frame."""

    rows: list[float] = field(default_factory=list)

    def pose(self, frame: int) -> Matrix:
        return similarity(0, self.rows[frame - self.frames.start]) @ Placed.pose(self, frame)


def front(rng: random.Random, plate: str) -> Sign:
    """Returns a body with its plate and, on two in five, lettering above that."""
    body = rng.uniform(50, 190)
    parts = [draw_sign(plate.split("/"), Style(weight=0.02, spacing=0.05, margin=(0.5, 0.35), pitch=1.45))]
    if rng.random() < 0.4:
        parts.insert(0, draw_sign(rng.choice(LETTERING).split("/"), Style(ink=245 if body < 130 else 15, opacity=0)))
    width, top = max(12 * CAP, *(part.texels.shape[1] for part in parts)), 0 if parts[1:] else 3 * CAP
    texels = np.full((top + sum(len(part.texels) for part in parts), width, 2), (body, 1), np.float32)
    for part in parts:
        (rows, columns), left = part.texels.shape[:2], (width - part.texels.shape[1]) // 2
        place = texels[top : top + rows, left : left + columns, 0]
        place[:], top = place * (1 - part.texels[..., 1]) + part.texels[..., 0], top + rows
    return Sign(texels, ())


def traffic(seed: int, count: int) -> tuple[Scene, int, dict[str, list[str]]]:
    """Returns a scene, its number of frames, and each plate with the zones that it goes through."""
    rng, noise = random.Random(seed), np.random.default_rng(seed)
    scene, truth, start = Scene(landscape(noise, WIDTH, HEIGHT), motion=sway(noise, 0.7)), {}, 5
    while len(truth) < count:
        # A platoon goes one way. Its first may stop at a barrier, and the others then queue behind it.
        way, height_px, speed = rng.choice((1, -1)), rng.uniform(6, 12), rng.uniform(60, 140) / FPS
        barrier, opens = rng.uniform(0.65, 0.85) * HEIGHT, start + rng.choice((0, 0, 5 * FPS))
        ahead: dict[int, float] = {}
        for _ in range(min(rng.randint(1, 3), count - len(truth))):
            layout = rng.choice(LAYOUTS[rng.choice(list(LAYOUTS))])
            plate = "".join(rng.choice(_DRAWN.get(kind, kind)) for kind in layout)
            sign, frame, gone = front(rng, plate), start, []
            reach = len(sign.texels) * height_px / CAP / 2
            while not gone or gone[-1] < HEIGHT + reach:
                limit = min(ahead.get(frame, np.inf) - reach - 2 * height_px, barrier if frame < opens else np.inf)
                last = gone[-1] if gone else -reach
                gone.append(max(last, min(last + speed, limit)))
                frame += 1
            ahead = {start + age: place - reach for age, place in enumerate(gone)}
            rows = [place if way > 0 else HEIGHT - place for place in gone]
            x, angle = WIDTH / 2 + rng.uniform(-25, 25), rng.gauss(0, 0.02)
            scene.signs.append(Driven(sign, x, 0, height_px, angle, frames=range(start, frame), rows=rows))
            truth[plate.replace("/", " ")] = list(ZONES)[::way]
            start = max((at for at, place in ahead.items() if place < 0), default=start) + rng.randint(0, FPS // 2)
        start = frame + rng.randint(0, FPS)
    return scene, start, truth


def twins(plate: str) -> Iterator[str]:
    """Yields the plates that differ from this in one character that looks alike."""
    return (plate[:place] + _ALIKE[one] + plate[place + 1 :] for place, one in enumerate(plate) if one in _ALIKE)


def trial(seed: int, count: int, second_reader: Path | None) -> Counter[str]:
    """Counts what goes right in one clip. The list has only the plates' twins, so any match of it is wrong."""
    scene, frames, truth = traffic(seed, count)
    pictures = compressed(film(scene, Camera(), frames, np.random.default_rng(seed)), quality=23)
    camera = CameraConfig(url="-", plates=list(LAYOUTS), zones=ZONES)
    events = analyzed((Frame(one, index, index / FPS) for index, one in enumerate(pictures)), camera, second_reader)
    with tempfile.TemporaryDirectory() as folder:
        (listed := Path(folder, "twins.csv")).write_text("\n".join(twin for plate in truth for twin in twins(plate)))
        engine = Engine()
        engine.set_rules([Rule("twins", RuleConfig(watchlist=listed), {"gate": camera})])
        events = engine.process("gate", events, {}, Now(0.0, datetime.now().astimezone()))
    passages = [event for event in events if isinstance(event, Passage)]
    counts = Counter(vehicles=len(truth), listed=sum(isinstance(event, Alert) for event in events))
    in_view = {plate: placed.frames for plate, placed in zip(truth, scene.signs, strict=True)}
    owners = [_owner(passage, in_view) for passage in passages]
    for plate, zones in truth.items():
        own = [passage for passage, owner in zip(passages, owners, strict=True) if owner == plate]
        right = any(_is_plate(passage, plate) for passage in own)
        counts.update(once=len(own) == 1, right=right, way=any(passage.zones == zones for passage in own))
        if len(own) != 1 or (own[0].plate, own[0].zones) != (plate, zones):
            shown = [(one.plate, [line["text"] for line in one.lines], one.zones, one.first_seen) for one in own]
            print(f"seed {seed}: {plate} from {in_view[plate].start / FPS:.1f} s gave {shown}", flush=True)
    return counts


def _is_plate(passage: Passage, plate: str) -> bool:
    """A plate is right if a list would take it: a gap may be unseen, but not misplaced. Those are still printed."""
    read = passage.plate or ""
    return normalized_text(read) == normalized_text(plate) and not differ_by_a_gap(read, passage.country, plate)


def _owner(passage: Passage, in_view: dict[str, range]) -> str:
    """Returns the vehicle that has the passage's plate, or else whose time in view is the most like its own."""

    def unlikeness(plate: str) -> float:
        frames = in_view[plate]
        return abs(frames.start / FPS - passage.first_seen) + abs(frames.stop / FPS - passage.last_seen)

    return next((plate for plate in in_view if _is_plate(passage, plate)), min(in_view, key=unlikeness))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--vehicles", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    arguments, counts = parser.parse_args(), Counter[str]()
    for first in range(0, arguments.vehicles, PER_CLIP):
        counts += trial(arguments.seed + first, min(PER_CLIP, arguments.vehicles - first), download.find(None))
    print(
        f"{counts['vehicles']} vehicles: {counts['once']} gave exactly one passage, {counts['right']} the right plate"
        f" and {counts['way']} the right direction; {counts['listed']} wrong plates matched the list"
    )


if __name__ == "__main__":
    main()
