"""Tesseract on signs in six languages, end to end."""

from concurrent.futures import Executor
from functools import partial
from pathlib import Path

import numpy as np
from rapidfuzz.distance import Levenshtein

from streamsr.config.methods import Methods
from streamsr.pipeline import Pipeline
from tools.accuracy.truth import assign, simulated
from tools.methods import signs
from tools.pages import table

SEED, FRAMES = 500, 32
WAYS = {
    "12 px": (12, FRAMES, 0.0),
    "12 px, as published (wrong events)": (12, FRAMES, 0.9),
    "7 px": (7, FRAMES, 0.0),
    "7 px, one frame": (7, 1, 0.0),
    "5 px": (5, FRAMES, 0.0),
    "5 px, one frame": (5, 1, 0.0),
}
"""The height of the type's capitals, the frames that are given, and the least confidence."""


def accuracy(read: str, truth: str) -> float:
    """1 - edit distance / length, in code points. Only spaces are ignored."""
    read, truth = ("".join(text.split()) for text in (read, truth))
    return max(0.0, 1 - Levenshtein.distance(read, truth) / len(truth))


def _characters(language: str, way: tuple[float, int, float]) -> str:
    """A line counts by the last text published on it. With a least confidence, wrong texts are counted too."""
    (height_px, frames, min_confidence), shares = way, []
    methods, wrong = Methods(language=language), 0
    for seed, font in enumerate(signs.fonts(language), SEED):
        clip = simulated(*signs.sign_clip(signs.phrases(language, "measured"), font, height_px, seed, frames=frames))
        published = assign(list(Pipeline(min_confidence, methods=methods).run(clip.frames)), clip.lines)
        shares += [accuracy("".join(published[line][-1:]), line.text) for line in clip.lines]
        wrong += sum(not line or accuracy(text, line.text) < 1 for line, texts in published.items() for text in texts)
    return f"{100 * np.mean(shares):.1f}" + f" ({wrong})" * bool(min_confidence)


def six_languages(pool: Executor, bench: Path) -> str:
    running = {name: pool.map(partial(_characters, code), WAYS.values()) for code, name in signs.LANGUAGES.items()}
    return table(["", *WAYS], ([name, *shares] for name, shares in running.items()))
