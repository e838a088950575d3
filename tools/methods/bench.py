"""Runs the pipeline on the benchmark's ladders, and has the benchmark's own scorer judge it."""

import json
import runpy
from collections import Counter, defaultdict
from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import asdict, dataclass
from functools import cache
from itertools import takewhile
from pathlib import Path
from types import SimpleNamespace

from streamsr.config.methods import Methods
from streamsr.inference import download
from streamsr.inference.ppocr import load_ppocr
from streamsr.pipeline import Pipeline
from tools.accuracy.truth import labelled

HEIGHTS_PX = (2.5, 3.0, 3.75, 4.5, 5.25, 6.75)

Scores = dict[float, Counter]
"""The scorer's counts for each height."""


@dataclass(frozen=True)
class Run:
    labels: Path
    methods: Methods
    frames: int | None = None
    """Only so many from the start."""
    min_confidence: float = 0.0
    alone: bool = False
    """Without the second reader."""


@cache
def scorer(labels: Path) -> SimpleNamespace:
    return SimpleNamespace(**runpy.run_path(str(labels.parents[1] / "score.py")))


def ladders(bench: Path) -> list[Path]:
    return sorted(bench.glob("clips/ladder-*.json"))


def _score(run: Run) -> Scores:
    model, score = None if run.alone else download.find(), scorer(run.labels)
    pipeline = Pipeline(run.min_confidence, load_ppocr(model) if model else None, methods=run.methods)
    frames = takewhile(lambda frame: run.frames is None or frame.index < run.frames, labelled(run.labels).frames)
    output = "\n".join(json.dumps(asdict(event)) for event in pipeline.run(frames))
    return score.judge(json.loads(run.labels.read_text()), score.sightings(output))[1]


def scored(pool: Executor, runs: Iterable[Run]) -> dict[Run, Scores]:
    runs = list(runs)
    return dict(zip(runs, pool.map(_score, runs), strict=True))


def characters(scores: Iterable[Scores], heights_px: Iterable[float]) -> float:
    """In %, over all the lines of those heights."""
    total: dict[float, Counter] = defaultdict(Counter)
    for by_height in scores:
        for height_px, counts in by_height.items():
            total[height_px].update(counts)
    chosen = [total[height_px] for height_px in heights_px]
    return 100 * sum(counts["chars"] for counts in chosen) / sum(counts["lines"] for counts in chosen)
