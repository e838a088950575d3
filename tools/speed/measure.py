"""Measures speed, and rewrites the results in docs/performance.md: python -m tools.speed.measure BENCH [NAME...]

BENCH is the accuracy benchmark's folder. With names, only those results are made again. Run it on an idle machine.
"""

import argparse
import multiprocessing
import os
import secrets
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import cycle
from pathlib import Path

from streamsr.inference import download
from tools.pages import DOCS, fill
from tools.speed import files, finding, footage, history, inner, live, recordings
from tools.speed.clips import Clips
from tools.speed.usage import CORES

PAGE = DOCS / "performance.md"
RESULTS = {
    "real": footage.real,
    "cameras": live.cameras,
    "page": live.live_page,
    "start": live.start,
    "simulated": footage.simulated,
    "latency": live.latency,
    "interfaces": files.interfaces,
    "recordings": recordings.in_brief,
    "history": history.pages,
    "finding": finding.lists_and_search,
    "scaling": files.scaling,
    "budgets": inner.budgets,
    "solve": inner.one_solve,
}
DRAWN = "latency", "scaling", "budgets"
"""These use clips that are drawn anew from a seed."""
LANES = ("history", "finding", "budgets"), ("interfaces", "scaling", "solve")
"""These need only one core, so the two lanes run side by side."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bench", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(RESULTS))
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="of the clips; by default a new one")
    parser.add_argument("--work", type=Path, default=Path("build/speed"), help="where the clips are kept")
    args = parser.parse_args()
    if unknown := set(args.names) - set(RESULTS):
        parser.error(f"no such result: {', '.join(unknown)}")
    if not download.find():
        parser.error("the figures are with the second reader: set STREAMSR_PPOCR")
    if {"real", "simulated"} & set(args.names or RESULTS) and (missing := footage.peers_missing_modules()):
        parser.error(f"the peer needs: pip install {' '.join(missing)}")
    args.work.mkdir(parents=True, exist_ok=True)
    clips = Clips(args.work.absolute(), args.seed, args.bench.absolute())
    for command in (["compileall", "-q", DOCS.parent / "streamsr"], ["streamsr.worker.compiling"]):
        subprocess.run([sys.executable, "-m", *command], check=True)  # An install has done the first, and a run both.
    if not args.names:
        clips.draw_all()
    wanted = [name for name in RESULTS if name in (args.names or RESULTS)]
    for name in wanted:
        if not any(name in lane for lane in LANES):
            fill(PAGE, name, _result(name, clips))
    fresh = multiprocessing.get_context("spawn")  # By now this process has FFmpeg's threads, and is not safe to fork.
    with ProcessPoolExecutor(min(len(LANES), len(CORES)), fresh) as pool:
        lanes = ([name for name in lane if name in wanted] for lane in LANES)
        for results in pool.map(partial(_on_one_core, clips), lanes, cycle(CORES)):
            for name, result in results.items():
                fill(PAGE, name, result)


def _on_one_core(clips: Clips, names: list[str], core: int) -> dict[str, str]:
    os.sched_setaffinity(0, {core})
    return {name: _result(name, clips) for name in names}


def _result(name: str, clips: Clips) -> str:
    started_s = time.monotonic()
    result = RESULTS[name](clips) + f"\n\nThe clips are from seed {clips.seed}." * (name in DRAWN)
    print(f"{name} took {time.monotonic() - started_s:.0f} s", file=sys.stderr)
    return result


if __name__ == "__main__":
    main()
