"""Draws a table of the lines that were not read: python -m tools.accuracy.misses OUT.png CLIP...

A clip is a file of labels (see truth.py), or the name of one of the baseline's scenes. Each row has a frame's crop,
the reconstruction, the reading, the truth, and the stage that lost the line.
"""

import argparse
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from streamsr.config import defaults
from streamsr.core.frame import Frame
from streamsr.core.geometry import Box, Pixels
from streamsr.core.text import normalized_text
from streamsr.inference import download
from streamsr.inference.ppocr import PPOCR, load_ppocr
from streamsr.pipeline import Pipeline
from streamsr.recognize.crop import level
from streamsr.recognize.reading import NO_TEXT, Reading
from streamsr.reconstruct.result import Reconstruction
from streamsr.sightings.line import Line
from tools.accuracy.scenes import SCENES
from tools.accuracy.truth import Clip, TrueLine, assign, labelled

ROWS, CAP_ROWS, COLUMN, MAX_MISSES = 40, 18, 560, 400
FEW_FRAMES, POOR_FIT = 4, 0.15


@dataclass
class Attempt:
    """An attempt is the best that the pipeline did on one true line."""

    true: TrueLine
    crop: Pixels | None = None
    reading: Reading = NO_TEXT
    sharp: Pixels | None = None
    stage: str = "not found"
    published: list[str] = field(default_factory=list)
    _merit: tuple[bool, bool, float] = (False, False, 0)

    @property
    def read(self) -> bool:
        return [normalized_text(text) for text in self.published[-1:]] == [normalized_text(self.true.text)]

    def watch(self, frame: Frame, lines: list[Line]) -> None:
        if frame.index == self.true.frames[len(self.true.frames) // 2]:
            box = self.true.box(frame.index)
            self.crop = _shown(frame.luma, box.taller(0.8))
        for line in lines:
            if self.true.holds(line.track.box, line.track.seen_index):
                self._consider(line)

    def _consider(self, line: Line) -> None:
        image: Reconstruction | None = line.reader.image
        if image is None:
            self.stage = "lost by the tracker" if self.sharp is None else self.stage
            return
        right = normalized_text(line.reading.text) == normalized_text(self.true.text)
        merit = right, bool(line.reading.text), line.reading.confidence if right else len(line.track.window)
        if (line.reading is not self.reading and merit >= self._merit) or self.sharp is None:
            self._merit = merit
            self.reading, self.sharp, self.stage = line.reading, _shown(image.sharp, line.track.line), self._stage(line)

    def _stage(self, line: Line) -> str:
        track = line.track
        true = self.true.box(track.seen_index)
        if self._merit[0]:
            return "held back"
        if abs(track.box.length - true.length) > 1.2 * true.height or not line.reading.text:
            return "not found whole"
        if track.hits < FEW_FRAMES:
            return "lost by the tracker"
        return "blurred by the fusion" if track.window.noise > POOR_FIT else "misread"


def _shown(image: np.ndarray, box: Box) -> Pixels:
    crop = level(image.astype(np.float32), box, ROWS, CAP_ROWS, 1.2)
    fitted = cv2.resize(crop, (min(COLUMN - 8, crop.shape[1]), ROWS), interpolation=cv2.INTER_AREA)
    return cv2.normalize(fitted, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)


def attempts(clip: Clip, second_reader: PPOCR | None, min_confidence: float) -> list[Attempt]:
    pipeline, found, events = Pipeline(min_confidence, second_reader), [Attempt(line) for line in clip.lines], []
    for frame in clip.frames:
        events += pipeline.process(frame)
        for attempt in found:
            attempt.watch(frame, list(pipeline.lines))
    events += pipeline.finish()
    published = assign(events, clip.lines)
    for attempt in found:
        attempt.published = published[attempt.true]
    return found


def draw(misses: list[Attempt]) -> Image.Image:
    table = Image.new("L", (3 * COLUMN, max(1, len(misses)) * (ROWS + 2)), 255)
    pen, font = ImageDraw.Draw(table), ImageFont.load_default(14)
    for row, miss in enumerate(misses):
        top = row * (ROWS + 2)
        for column, picture in enumerate((miss.crop, miss.sharp)):
            if picture is not None:
                table.paste(Image.fromarray(picture), (column * COLUMN, top))
        said = " | ".join(miss.published) or miss.reading.text
        pen.text((2 * COLUMN, top + 2), f"{miss.stage}, {miss.reading.confidence:.2f}: {said}", 0, font)
        pen.text((2 * COLUMN, top + 20), f"truth: {miss.true.text}", 90, font)
    return table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("clips", nargs="+")
    parser.add_argument("--min-confidence", type=float, default=defaults.MIN_CONFIDENCE)
    args = parser.parse_args()
    model = download.find()
    second_reader = load_ppocr(model) if model else None
    clips = (SCENES[name]() if name in SCENES else labelled(Path(name)) for name in args.clips)
    found = [attempt for clip in clips for attempt in attempts(clip, second_reader, args.min_confidence)]
    misses = sorted((attempt for attempt in found if not attempt.read), key=lambda attempt: attempt.stage)
    draw(misses[:MAX_MISSES]).save(args.out)
    print(f"{len(found) - len(misses)} of {len(found)} read")
    for stage, count in Counter(miss.stage for miss in misses).most_common():
        print(f"{count:5} {stage}")


if __name__ == "__main__":
    main()
