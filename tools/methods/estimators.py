"""How well each estimator's image reads, end to end."""

from concurrent.futures import Executor
from pathlib import Path

from matplotlib.figure import Figure

from streamsr.baselines.estimators import ESTIMATORS
from streamsr.config.methods import Methods
from streamsr.core.frame import Frame
from streamsr.reconstruct.tuning import estimate_tuning
from streamsr.render.comparison import LINE_RIM_CELLS, draw
from streamsr.render.sighting_windows import sightings
from streamsr.simulate.clips import sign_pictures
from streamsr.simulate.codec import compressed
from tools.methods.bench import HEIGHTS_PX, Run, characters, ladders, scored
from tools.pages import table

SMALL_PX = (3.75, 4.5, 5.25)
FRAMES = (1, 2, 4, 8, 16, 32)
PLOT = Path(__file__).parents[2] / "docs" / "frames.png"
SHEET = PLOT.with_name("estimators.png")


def sheet(pool: Executor, bench: Path) -> str:
    """The paper's figure 7."""
    pictures = compressed(sign_pictures(["LM27 VZA"], 3.5, frames=32), quality=16)
    ((_, window, _),) = sightings((Frame(p, k, k / 25) for k, p in enumerate(pictures)), 0.5, None, Methods())
    draw(window, LINE_RIM_CELLS, list(ESTIMATORS), Methods(), estimate_tuning).save(SHEET, optimize=True)
    return f"![A simulated line 3.5 pixels high, by each estimator]({SHEET.name})"


def default_on_dv(pool: Executor, bench: Path) -> str:
    labels = bench / "clips/ladder-dv.json"
    runs = {
        "The default, best guess": Run(labels, Methods()),
        "The same, alone": Run(labels, Methods(), alone=True),
        "The default, as published": Run(labels, Methods(), min_confidence=0.9),
    }
    scores = scored(pool, runs.values())
    rows = [[name, *(characters([scores[run]], [height]) for height in HEIGHTS_PX)] for name, run in runs.items()]
    return table(["", *(f"{height:g} px" for height in HEIGHTS_PX)], rows)


def by_tesseract(pool: Executor, bench: Path) -> str:
    ways = {f"`{name}`": Methods(estimator=name, reader="tesseract") for name in ESTIMATORS} | {
        "`map-b --binarize`": Methods(estimator="map-b", reader="tesseract", binarize=True),
        "`map-b --registration all-pairs`": Methods(estimator="map-b", reader="tesseract", registration="all-pairs"),
    }
    scores = scored(pool, (Run(labels, methods) for methods in ways.values() for labels in ladders(bench)))
    rows = []
    for name, methods in ways.items():
        everywhere = [scores[Run(labels, methods)] for labels in ladders(bench)]
        dv = [scores[Run(bench / "clips/ladder-dv.json", methods)]]
        by_height = [characters(everywhere, [height]) for height in SMALL_PX]
        rows.append([name, *by_height, characters(everywhere, SMALL_PX), characters(dv, SMALL_PX)])
    return table(["`--estimator`", *(f"{height:g} px" for height in SMALL_PX), "All three", "All three, DV only"], rows)


def by_builtin(pool: Executor, bench: Path) -> str:
    labels = bench / "clips/ladder-mjpeg.json"
    runs = {name: [Run(labels, Methods(estimator=name), None, least) for least in (0, 0.9)] for name in ESTIMATORS}
    scores = scored(pool, (run for pair in runs.values() for run in pair))
    rows = [
        [f"`{name}`", *(characters([scores[guess]], [h]) for h in HEIGHTS_PX), characters([scores[sure]], [6.75])]
        for name, (guess, sure) in runs.items()
    ]
    return table(["`--estimator`", *(f"{height:g} px" for height in HEIGHTS_PX), "6.75 px, as published"], rows)


def by_frames(pool: Executor, bench: Path) -> str:
    """The paper's figures 4 and 5, and the same for the default."""
    clips = {"DV": bench / "clips/ladder-dv.json", "MPEG-1": bench / "clips/ladder-mpeg1.json"}
    readers = {"map-b, read by Tesseract": ("map-b", "tesseract"), "the default": ("default", "builtin")}
    panels = {
        f"{codec}: {way}": {"bicubic, 1 frame": Run(labels, Methods(estimator="bicubic", reader=reader), 1)}
        | {f"{n} frame{'s' * (n > 1)}": Run(labels, Methods(estimator=estimator, reader=reader), n) for n in FRAMES}
        for way, (estimator, reader) in readers.items()
        for codec, labels in clips.items()
    }
    scores = scored(pool, (run for curves in panels.values() for run in curves.values()))
    figure = Figure((9, 6.4), layout="constrained")
    for axes, (title, curves) in zip(figure.subplots(2, 2).flat, panels.items(), strict=True):
        for number, (name, run) in enumerate(curves.items()):
            values = [characters([scores[run]], [height]) for height in HEIGHTS_PX]
            colour = (0.8 - 0.13 * number, 0.88 - 0.11 * number, 1 - 0.07 * number) if number else "tab:red"
            axes.plot(HEIGHTS_PX, values, "o-" if number else "x--", color=colour, label=name, markersize=4)
        axes.set(title=title, xlabel="Height of capitals, px", ylabel="Characters right, %", ylim=(-3, 103))
        axes.set_xticks(HEIGHTS_PX)
        axes.grid(alpha=0.3)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=7, fontsize="small")
    figure.savefig(PLOT, dpi=90)
    return f"![Characters right, by height and number of frames, in DV and MPEG-1]({PLOT.name})"
