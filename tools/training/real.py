"""Real pictures from the folder of training data, which docs/models.md describes."""

import json
import math
import random
import tarfile
import zlib
from collections import defaultdict
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from streamsr.core.geometry import Box, Image, Pixels
from streamsr.recognize.alphabet import ALPHABET
from streamsr.recognize.crop import level
from streamsr.simulate.sign import CAP, Line, Sign
from tools.training.displays import cased
from tools.training.mounting import Stock, framed, mounted

CAPITAL_SHARE, DESCENDING_SHARE = 0.7, 0.6
"""Capitals fill this much of the height of a word's polygon, without and with letters that descend."""
METER_SHARE, SEGMENT_SHARE = 0.62, 0.9
"""A digit fills this much of the height of its picture, in each of the two sets of digits."""

Labelled = tuple[Pixels, dict[str, Any]]


def _is_held_out(label: dict[str, Any]) -> bool:
    """ICDAR's own test split is held out. Of the other sets, it is one meter, receipt or picture in eight."""
    source = label.get("group") or label["image"].split("_")[0]
    return source == "test" or (source != "train" and zlib.crc32(source.encode()) % 8 == 0)


@cache
def labelled(folder: Path, held_out: bool) -> list[Labelled]:
    """Returns one set's pictures in grey, each with its labels."""
    labels = map(json.loads, (folder / "labels.jsonl").read_text(encoding="utf-8").splitlines())
    with tarfile.open(folder / "images.tar") as archive:
        files = {member.name: archive.extractfile(member).read() for member in archive if member.isfile()}
    return [
        (cv2.imdecode(np.frombuffer(files[label["image"]], np.uint8), cv2.IMREAD_GRAYSCALE), label)
        for label in labels
        if _is_held_out(label) == held_out
    ]


def _erased(picture: Pixels, label: dict[str, Any]) -> Pixels:
    words = np.zeros_like(picture)
    for word in label["lines"]:
        cv2.fillPoly(words, [np.int32(word["polygon"])], 1)
    return cv2.copyTo(cv2.blur(picture, (31, 31)), cv2.dilate(words, np.ones((7, 7), np.uint8)), picture.copy())


@cache
def backgrounds(data: Path, held_out: bool) -> list[Pixels]:
    """Returns the pictures that have no text, and the street scenes with their words blurred away."""
    bare = [picture for name in ("malls", "plants") for picture, _ in labelled(data / f"backgrounds-{name}", held_out)]
    return bare + [_erased(*scene) for scene in labelled(data / "icdar2015", held_out)]


def _word(picture: Pixels, text: str | None, polygon: list[list[float]]) -> Line:
    """Estimates the box of a word's capitals, and its polarity, from a polygon that was drawn loosely around it."""
    corners = np.array(polygon, float)
    dx, dy = (corners[1] - corners[0] + corners[2] - corners[3]) / 2
    length = max(1.0, math.hypot(dx, dy))
    height = max(1.0, cv2.contourArea(corners.astype(np.float32)) / length)
    box = Box(*corners.mean(axis=0).tolist(), length, height, math.atan2(dy, dx))
    if not text or not set(text) <= set(ALPHABET) or length < 0.25 * height * len(text):
        return Line("", box, True, incidental=True)
    if set(text) & set("gjpqy"):
        box = replace(box, y=box.y - 0.04 * height, height=DESCENDING_SHARE * height)
    else:
        box = replace(box, height=CAPITAL_SHARE * height)
    box = replace(box, length=length - 0.1 * height)
    rows = level(picture, box, 14, 10, 0).mean(axis=1)
    return Line(text, box, bool(rows[4:10].mean() < rows[[0, 1, -2, -1]].mean()))


def _continues(line: Line, word: Line) -> bool:
    along, across = line.box.offset_of(word.box)
    height, gap = line.box.height, along - (line.box.length + word.box.length) / 2
    alike = line.dark == word.dark and 0.75 < word.box.height / height < 1.33 and not line.incidental + word.incidental
    return alike and abs(across) < 0.3 * height and -0.5 * height < gap < height


@cache
def street_scenes(data: Path, held_out: bool) -> list[tuple[Pixels, list[Line]]]:
    """Returns ICDAR's pictures, with their words joined into lines. What has no transcript is incidental."""
    scenes = []
    for picture, label in labelled(data / "icdar2015", held_out):
        lines: list[Line] = []
        for word in sorted((_word(picture, **word) for word in label["lines"]), key=lambda word: word.box.x):
            if before := next((line for line in lines if _continues(line, word)), None):
                lines.remove(before)
                word = Line(f"{before.text} {word.text}", before.box.joined(word.box), word.dark)
            lines.append(word)
        scenes.append((picture, lines))
    return scenes


def receipt_number(data: Path, rng: random.Random, stock: Stock) -> Sign:
    picture, label = rng.choice(labelled(data / "sroie-numbers", stock.held_out))
    _, ink = cv2.threshold(picture, 0, 1, cv2.THRESH_BINARY_INV | cv2.THRESH_OTSU)
    rows, columns = np.flatnonzero(ink.sum(axis=1) > 0.25 * ink.sum(axis=1).max()), np.flatnonzero(ink.any(axis=0))
    scale = CAP / max(np.ptp(rows) + 1, len(picture) / 2)
    box = Box(scale * columns[[0, -1]].mean(), scale * rows[[0, -1]].mean(), scale * (np.ptp(columns) + 1), CAP)
    face = cv2.resize(picture, None, fx=scale, fy=scale).astype(np.float32)
    face, lines = framed(face, [Line(label["text"], box, True)], [rng.randint(2, 16)] * 4, float(np.median(face)))
    return mounted(rng, stock, face, lines, rng.uniform(0, 255))


@cache
def _meters(data: Path, held_out: bool) -> list[list[tuple[Image, str]]]:
    """Returns each meter's digits that are within a tenth of centred, scaled so that they are CAP high."""
    meters = defaultdict(list)
    for picture, label in labelled(data / "meter-digits", held_out):
        if label["text"][-1] in "901":
            scale = CAP / METER_SHARE / len(picture)
            size = round(picture.shape[1] * scale), round(CAP / METER_SHARE)
            meters[label["group"]].append((cv2.resize(picture, size), str(round(float(label["text"])) % 10)))
    return [digits for digits in meters.values() if len({digit for _, digit in digits}) > 4]


def meter_number(data: Path, rng: random.Random, stock: Stock) -> Sign:
    """Returns real digits of one drum meter, or of liquid crystals, set side by side in the same light."""
    if rng.random() < 0.7:
        meters = _meters(data, stock.held_out)
        cells = rng.choices(rng.choices(meters, [len(meter) ** 0.5 for meter in meters])[0], k=rng.randint(3, 7))
        wall = rng.choice((0, rng.randint(0, 8)))
    else:
        size, wall = (round(rng.uniform(0.6, 0.85) * CAP), round(CAP / SEGMENT_SHARE)), 0
        digits = [one for one in rng.choices(labelled(data / "seven-segment", stock.held_out), k=12) if one[1]["text"]]
        cells = [(cv2.resize(picture, size), label["text"]) for picture, label in digits[: rng.randint(2, 5)]]
    grey, contrast = rng.uniform(80, 170), rng.uniform(20, 45)
    evened = [(cell - np.median(cell)) * contrast / (cell.std() + 3) + grey for cell, _ in cells]
    panel = np.hstack([np.pad(cell, ((0, 0), (0, wall)), constant_values=grey / 2) for cell in evened])
    middle = np.hstack([cell[8:-8, 3:-3] for cell in evened])
    length = panel.shape[1] - wall - 0.25 * evened[0].shape[1]
    box = Box((panel.shape[1] - wall - 1) / 2, (len(panel) - 1) / 2, length, CAP)
    line = Line("".join(digit for _, digit in cells), box, bool(middle.mean() < np.median(middle)))
    return cased(rng, stock, *framed(panel.astype(np.float32), [line], [rng.randint(0, 6)] * 4, grey))
