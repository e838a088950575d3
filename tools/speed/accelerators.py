"""Compares accelerators with the CPU: python -m tools.speed.accelerators BENCH ACCELERATOR...

Run it where the accelerator's extra is installed. It rewrites its table in docs/performance.md.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np

from streamsr.inference import download
from streamsr.inference.net import MODELS
from streamsr.inference.session import Session, onnxruntime
from tools.pages import DOCS, fill, table
from tools.speed.clips import Clips
from tools.speed.usage import STREAMSR, usage

CLIPS = "watch-motorway-uk", "road-gantry-us", "shop-corner-ma", "fleet-tourbus-uk"


def _run_ms(path: Path, shape: tuple[int, ...], accelerator: str) -> float:
    session, images, times_s = Session(path, accelerator), np.random.default_rng(0).random(shape, np.float32), []
    for _ in range(12):
        started_s = time.perf_counter()
        session.run(images)
        times_s.append(time.perf_counter() - started_s)
    return 1000 * min(times_s)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bench", type=Path)
    parser.add_argument("accelerators", nargs="+", metavar="ACCELERATOR")
    parser.add_argument("--work", type=Path, default=Path("build/speed"), help="where the clips are kept")
    args = parser.parse_args()
    if not ((reader := download.find()) and reader.is_file() and (detector := download.detector_beside(reader))):
        parser.error("set STREAMSR_PPOCR to the second reader's .onnx file, with its detector beside it")
    nets = {
        "Our detector, 256 x 96 px, ms": (MODELS / "detector.onnx", (1, 1, 96, 256)),
        "The second detector, 640 x 384 px, ms": (detector, (1, 3, 384, 640)),
        "The second reader, 320 x 48 px, ms": (reader, (1, 3, 48, 320)),
    }
    args.work.mkdir(parents=True, exist_ok=True)
    tiny = Clips(args.work, 0, args.bench).path("tiny")
    columns, videos, on_cpu = [], [args.bench / "field" / f"{name}.mp4" for name in CLIPS], None
    for accelerator in (names := ["cpu", *args.accelerators]):
        times_ms = [_run_ms(*net, accelerator) for net in nets.values()]
        command = *STREAMSR, "read", "--json", "--accelerator", accelerator
        up_s, run = usage(*command, tiny).cpu_s, usage(*command, *videos)
        events = map(json.loads, run.output.splitlines())
        texts = {(event["file"], event["text"]) for event in events if event["type"] == "text.end"}
        on_cpu = on_cpu or texts
        columns.append([*times_ms, up_s, run.cpu_s - up_s, f"{len(texts)}, {len(texts & on_cpu)}"])
    titles = [*nets, "`read`'s start-up, CPU s", "Four real clips beyond that, CPU s"]
    titles += ["Texts read, and how many of those the CPU read"]
    header = [f"onnxruntime {onnxruntime.__version__}", *(f"`{name}`" for name in names)]
    fill(DOCS / "performance.md", "accelerators", table(header, zip(titles, *columns, strict=True)))


if __name__ == "__main__":
    main()
