"""Joins the pieces into which a wide space splits a line."""

from dataclasses import replace

import numpy as np

from streamsr.detect.net import Detection

MAX_GAP_CAPS, MAX_STEP_CAPS, MAX_HEIGHT_RATIO = 1.3, 0.3, 1.3
JOINED_FROM_SCORE = 0.7


def _continues(line: Detection, piece: Detection) -> bool:
    a, b = line.box, piece.box
    along, across = a.offset_of(b)
    alike = line.dark == piece.dark and max(a.height, b.height) < MAX_HEIGHT_RATIO * min(a.height, b.height)
    in_line = abs(across) < MAX_STEP_CAPS * a.height and a.is_parallel(b)
    return alike and in_line and abs(along) - (a.length + b.length) / 2 < MAX_GAP_CAPS * a.height


def joined(found: list[Detection]) -> list[Detection]:
    """Each line takes in its shorter neighbours, from the nearest outwards."""
    left = sorted((one for one in found if one.score >= JOINED_FROM_SCORE), key=lambda one: -one.box.length)
    centres, taken = np.reshape([(one.box.x, one.box.y) for one in left], (-1, 2)), set()
    lines = [one for one in found if one.score < JOINED_FROM_SCORE]
    for number, line in enumerate(left):
        if number in taken:
            continue
        box = line.box
        dx, dy = (centres - (box.x, box.y)).T
        near = np.flatnonzero(np.abs(dy * np.cos(box.angle) - dx * np.sin(box.angle)) < box.height)
        for other in near[np.argsort(np.hypot(dx, dy)[near])].tolist():
            if other > number and other not in taken and _continues(line, left[other]):
                line = replace(line, box=line.box.joined(left[other].box))
                taken.add(other)
        lines.append(line)
    return lines
