"""Draws the README's picture from the pipeline's own output: python -m tools.figure docs/figure.png"""

import sys

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from streamsr.core.frame import Frame
from streamsr.pipeline import Pipeline
from streamsr.recognize.crop import level
from streamsr.simulate.clips import sign_pictures
from streamsr.simulate.codec import compressed

TEXTS, HEIGHT_PX = ["HARBOUR LANE", "LM27 VZA", "Goods entrance"], 3.25
CELL, GAP, ZOOM = (400, 60), 16, 9


def main() -> None:
    pipeline, pictures = Pipeline(), compressed(sign_pictures(TEXTS, HEIGHT_PX, frames=48), quality=16)
    for index, picture in enumerate(pictures):
        pipeline.process(Frame(picture, index, index / 25))
    lines = sorted(
        (line for line in pipeline.lines if line.reading.confidence >= 0.9), key=lambda line: line.track.box.y
    )

    sheet = Image.new("L", (3 * (CELL[0] + GAP) - 100, 40 + len(lines) * (CELL[1] + GAP)), 255)
    draw = ImageDraw.Draw(sheet)
    for column, title in enumerate((f"One frame: capitals {HEIGHT_PX} pixels high", "Reconstruction", "Text")):
        draw.text((GAP + column * (CELL[0] + GAP), 10), title, 0, ImageFont.load_default(17))
    for row, line in enumerate(lines):
        box, top = line.track.box, 40 + row * (CELL[1] + GAP)
        pixels = cv2.resize(pictures[line.track.seen_index], None, fx=ZOOM, fy=ZOOM, interpolation=cv2.INTER_NEAREST)
        raw = cv2.getRectSubPix(pixels, CELL, ((box.x + 0.5) * ZOOM, (box.y + 0.5) * ZOOM))
        sharp = level(line.reader.image.sharp, line.track.line, CELL[1], box.height * ZOOM, 0.6)
        sheet.paste(Image.fromarray(raw), (GAP, top))
        left = CELL[0] + 2 * GAP + (CELL[0] - sharp.shape[1]) // 2
        sheet.paste(Image.fromarray(np.clip(sharp, 0, 255).astype(np.uint8)), (left, top))
        draw.text((2 * CELL[0] + 3 * GAP, top + 16), line.reading.text, 0, ImageFont.load_default(28))
    sheet.save(sys.argv[1], optimize=True)


if __name__ == "__main__":
    main()
