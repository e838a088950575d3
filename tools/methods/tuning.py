"""The estimated blur and weights against fixed ones, on the same windows."""

from concurrent.futures import Executor
from itertools import product
from pathlib import Path

import numpy as np

from streamsr.baselines.estimators import ChosenEstimator
from streamsr.baselines.page import printed
from streamsr.baselines.tesseract import Tesseract
from streamsr.config.methods import Methods
from streamsr.pipeline import Pipeline
from streamsr.recognize.crop import Framing
from streamsr.recognize.net import ReaderNet
from streamsr.reconstruct.estimator import Estimator
from streamsr.reconstruct.tuning import Tuning, estimate_tuning
from streamsr.sightings.line import Line
from tools.accuracy.truth import labelled
from tools.methods.bench import ladders, scorer
from tools.pages import table

FIXED = [Tuning(*pair) for pair in product((0.3, 0.4, 0.5, 0.6, 0.75, 0.9), (0.003, 0.01, 0.03))]
HEIGHTS_PX = (2.8, 5.6)
WAYS = ("`map-b`, read by Tesseract", "The default, read by our net")


def _lines(labels: Path) -> list[tuple[str, Line]]:
    """Each true text of those heights that was found, and the longest line on it."""
    clip, found = labelled(labels), {}
    list(Pipeline(0, on_reading=found.__setitem__, thorough=True).run(clip.frames))
    pairs = []
    for true in clip.lines:
        there = [line for line in found.values() if true.holds(line.track.box, line.track.seen_index)]
        if there and HEIGHTS_PX[0] < true.height_px < HEIGHTS_PX[1]:
            pairs.append((true.text, max(there, key=lambda line: line.track.box.length)))
    return pairs


def _accuracies(labels: Path) -> np.ndarray:
    """[way, tuning]: the share of characters right. The first tuning is the estimated one."""
    (truths, lines), tesseract, net = zip(*_lines(labels), strict=True), Tesseract("eng"), ReaderNet()
    shares = []
    for tune in (estimate_tuning, *(lambda _, fixed=fixed: fixed for fixed in FIXED)):
        pages, ours = [], []
        for line in lines:
            window, box, dark = line.track.window, line.track.line, line.reader.framing.dark
            pages.append(
                printed(
                    ChosenEstimator(Methods(estimator="map-b")).reconstruct(window, None, tune).sharp, box, dark, 24
                )
            )
            ours.append(net.read(Estimator().reconstruct(window, tune=tune), Framing(box, dark)).text)
        ways = [transcript.text for transcript in tesseract.read(pages)], ours
        shares.append([np.mean(list(map(scorer(labels).accuracy, texts, truths))) for texts in ways])
    return np.transpose(shares)


def estimated_and_fixed(pool: Executor, bench: Path) -> str:
    by_way = 100 * np.stack(list(pool.map(_accuracies, ladders(bench))), axis=1)
    rows = []
    for way, shares in zip(WAYS, by_way, strict=True):
        fixed = shares[:, 1:].mean(axis=0)
        best = "{:.1f} ({} px, {})".format(fixed.max(), *FIXED[fixed.argmax()])
        rows.append([way, shares[:, 0].mean(), best, shares[:, 1:].max(axis=1).mean()])
    return table(["", "Estimated", "The best fixed pair (blur, variance)", "The best fixed pair for each clip"], rows)
